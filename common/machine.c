#include "common/machine.h"

#include "common/alloc.h"
#include "common/files.h"
#include "common/hash.h"

#include <libgen.h>
#include <sched.h>
#include <uv.h>

uint64_t machine_threads(void) {
    return uv_available_parallelism();
}

uint64_t machine_memory_bytes(void) {
    uint64_t total = uv_get_total_memory(), limit = uv_get_constrained_memory();
    return limit > 0 && limit < total ? limit : total;
}

uint64_t machine_cpus_id(void) {
    /* Containers on one machine share its boot id, but each has a host name and a quota. */
    static const char *const sources[] = {"/proc/sys/kernel/random/boot_id",
                                          "/proc/sys/kernel/hostname"};
    struct buffer facts = {0};
    struct error ignored;
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        file_read(sources[i], 4096, &facts, &ignored);
    cpu_set_t allowed = {0};
    sched_getaffinity(0, sizeof(allowed), &allowed);
    buffer_append(&facts, &allowed, sizeof(allowed));
    if (machine_threads() < (uint64_t)CPU_COUNT(&allowed))
        file_read("/proc/self/cgroup", 1 << 16, &facts, &ignored);
    uint64_t id = hash_bytes(buffer_bytes(&facts)) >> 1 | 1;
    buffer_free(&facts);
    return id;
}

uint32_t machine_random(void) {
    uint32_t value = 0;
    uv_random(NULL, NULL, &value, sizeof(value), 0, NULL);
    return value;
}

char *sibling_program(const char *name) {
    char self[PATH_MAX] = "";
    uv_exepath(self, &(size_t){sizeof(self)});
    return xasprintf("%s/%s", dirname(self), name);
}
