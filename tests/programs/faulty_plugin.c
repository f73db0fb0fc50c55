/* Objectives that go wrong in each of the ways that one can. */
#include <copse_plugin.h>
#include <signal.h>
#include <unistd.h>

COPSE_OBJECTIVE(refusing) {
    gradients[0] = hessians[0] = 1;
    return rows->fail(rows, "not these %zu rows", rows->count);
}

COPSE_OBJECTIVE(lazy) {
    for (size_t row = 0; row < rows->count; row++)
        gradients[row] = 1;
    hessians[0] = 1;
    return 0;
}

COPSE_OBJECTIVE(crashing) {
    gradients[0] = hessians[0] = (float)rows->count;
    return raise(SIGSEGV);
}

COPSE_OBJECTIVE(hanging) {
    gradients[0] = hessians[0] = (float)rows->count;
    return pause();
}
