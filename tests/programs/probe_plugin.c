/* Functions that let tests see where, when and how often they run. Arguments are text. */
#include <copse_plugin.h>

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int answer(copse_call *call, const char *text) {
    call->write(call, text, strlen(text));
    return 0;
}

/* Adds a byte to the file, and returns how many it then has. */
static long mark(const char *path) {
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    long count = write(fd, "x", 1) == 1 ? lseek(fd, 0, SEEK_CUR) : -1;
    close(fd);
    return count;
}

static long marks(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

static int await_marks(copse_call *call, const char *path, long count) {
    for (int tries = 0; marks(path) < count; usleep(2000))
        if (++tries > 30000)
            return call->fail(call, "%s never had %ld marks", path, count);
    return 0;
}

/* Its inputs, then its argument. */
COPSE_FUNCTION(join) {
    for (size_t i = 0; i < call->input_count; i++)
        call->write(call, call->inputs[i].data, call->inputs[i].size);
    call->write(call, call->argument.data, call->argument.size);
    return 0;
}

COPSE_FUNCTION(where) {
    return answer(call, call->worker);
}

COPSE_FUNCTION(worker_pid) {
    char text[16];
    snprintf(text, sizeof(text), "%d", getppid());
    return answer(call, text);
}

COPSE_FUNCTION(gpus) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return answer(call, visible ? visible : "") || mark("gpu-users") < 0 ||
           await_marks(call, "gpu-users", 2);
}

/* "SIZE FILE": bytes that depend on their place, after a mark in FILE. */
COPSE_FUNCTION(bulk) {
    char *path;
    size_t size = strtoul(call->argument.data, &path, 10);
    mark(path + 1);
    unsigned char page[4096];
    for (size_t at = 0; at < size; at += sizeof(page)) {
        for (size_t i = 0; i < sizeof(page); i++)
            page[i] = (unsigned char)((at + i) % 251);
        call->write(call, page, size - at < sizeof(page) ? size - at : sizeof(page));
    }
    return 0;
}

/* Fails unless its inputs are bulk's; gives its worker's name. */
COPSE_FUNCTION(check_bulk) {
    for (size_t input = 0; input < call->input_count; input++)
        for (size_t i = 0; i < call->inputs[input].size; i++)
            if (((const unsigned char *)call->inputs[input].data)[i] != i % 251)
                return call->fail(call, "byte %zu of input %zu is wrong", i, input);
    return answer(call, call->worker);
}

/* Gives how many more marks "made" has than "used", then adds one to "used". */
COPSE_FUNCTION(consume) {
    usleep(3000);
    char text[24];
    snprintf(text, sizeof(text), "%ld", marks("made") - mark("used"));
    return answer(call, text);
}

/* Gives its place among those that marked the file. */
COPSE_FUNCTION(count) {
    char text[24];
    snprintf(text, sizeof(text), "%ld", mark(call->argument.data));
    return answer(call, text);
}

/* "COUNT FILE": marks FILE, then waits until it has COUNT marks. With no argument, returns at once.
 */
COPSE_FUNCTION(meet) {
    char *path;
    long count = call->argument.size > 0 ? strtol(call->argument.data, &path, 10) : 0;
    return count > 0 && (mark(path + 1) < 0 || await_marks(call, path + 1, count));
}

COPSE_FUNCTION(nap) {
    usleep(1000 * (useconds_t)strtoul(call->argument.data, NULL, 10));
    return answer(call, call->worker);
}

/* Fails, by a crash and by an error in turn, until the file has three marks. */
COPSE_FUNCTION(flaky) {
    long tries = mark(call->argument.data);
    if (tries == 1)
        abort();
    return tries < 3 ? call->fail(call, "try %ld went wrong", tries) : 0;
}

/* Crashes if its argument is "now". */
COPSE_FUNCTION(crash) {
    if (strcmp(call->argument.data, "now") == 0)
        raise(SIGSEGV);
    return answer(call, call->argument.data);
}

/* Waits for all members, then gives "RANK/SIZE HOST...". With an argument, rank 1 fails instead. */
COPSE_FUNCTION(member) {
    if (call->argument.size > 0)
        return call->rank == 1 ? call->fail(call, "rank 1 gives up")
                               : await_marks(call, "never", 1);
    if (mark("members") < 0 || await_marks(call, "members", call->gang_size))
        return 1;
    char text[32];
    snprintf(text, sizeof(text), "%u/%u", call->rank, call->gang_size);
    answer(call, text);
    for (uint32_t i = 0; i < call->gang_size; i++)
        answer(call, " "), answer(call, call->hosts[i]);
    return 0;
}
