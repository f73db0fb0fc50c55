#include "bench/rig.h"

#include "common/clock.h"
#include "common/files.h"
#include "common/json.h"
#include "common/machine.h"

#include <stdio.h>
#include <unistd.h>

copse_error rig_error;

void check_that(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "benchmark failed: %s\n", what);
    exit(1);
}

void check(copse_status status) {
    check_that(status == COPSE_OK, rig_error.message);
}

double seconds_now(void) {
    return (double)clock_ns() / 1e9;
}

void rig_await_workers(struct rig *rig, size_t count) {
    double deadline = seconds_now() + 60;
    for (size_t joined = SIZE_MAX; joined != count; usleep(20000)) {
        const char *text;
        check(copse_cluster_status(rig->client, &text, &rig_error));
        json_t *status = json_loads(text, 0, NULL);
        joined = json_array_size(json_object_get(status, "workers"));
        json_decref(status);
        check_that(seconds_now() < deadline, "the workers did not join");
    }
}

void rig_start(struct rig *rig, uint64_t workers) {
    struct error error;
    *rig = (struct rig){.add.function = "add"};
    struct local_cluster_shape shape = {workers, 1, (uint64_t)1 << 30, .program_folder = "../bin/"};
    check_that(local_cluster_start(&rig->cluster, &shape, &error), error.message);
    check(copse_connect(rig->cluster.address, rig->cluster.key_file, 10000, &rig->client,
                        &rig_error));
    char *plugin = sibling_program("add_plugin.so");
    check(copse_plugin_load(rig->client, plugin, &rig->add.plugin, &rig_error));
    free(plugin);
    rig_await_workers(rig, workers);
}

bool rig_hold(const struct rig *rig) {
    printf("%s %s\n", rig->cluster.address, rig->cluster.key_file);
    fflush(stdout);
    return getchar() == '\n';
}

void rig_stop(struct rig *rig) {
    copse_close(rig->client);
    local_cluster_stop(&rig->cluster);
}

copse_future *rig_submit_map(struct rig *rig, size_t count) {
    int64_t(*pairs)[2] = xcalloc(count, sizeof(*pairs));
    copse_bytes *arguments = xcalloc(count, sizeof(*arguments));
    copse_future *futures = xcalloc(count, sizeof(*futures));
    for (size_t i = 0; i < count; i++) {
        pairs[i][0] = (int64_t)i;
        pairs[i][1] = 1;
        arguments[i] = (copse_bytes){pairs[i], sizeof(pairs[i])};
    }
    check(copse_map(rig->client, &rig->add, arguments, count, futures, &rig_error));
    free(arguments);
    free(pairs);
    return futures;
}

void rig_gather_map(struct rig *rig, copse_future *futures, size_t count) {
    copse_bytes *sums = xcalloc(count, sizeof(*sums));
    check(copse_gather(rig->client, futures, count, 120000, sums, &rig_error));
    for (size_t i = 0; i < count; i++)
        check_that(*(const int64_t *)sums[i].data == (int64_t)i + 1, "a wrong sum in the map");
    check(copse_release(rig->client, futures, count, &rig_error));
    free(sums);
    free(futures);
}

double process_bytes(pid_t pid, const char *field) {
    struct buffer text = {0};
    struct error error;
    char *path = xasprintf("/proc/%d/status", pid);
    check_that(file_read(path, 1 << 16, &text, &error), error.message);
    const char *line = strstr(buffer_text(&text), field);
    double bytes = line ? 1024 * strtod(line + strlen(field), NULL) : 0;
    buffer_free(&text);
    free(path);
    return bytes;
}

double process_seconds(pid_t pid) {
    clockid_t clock;
    struct timespec spent = {0};
    check_that(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &spent) == 0,
               "cannot read a daemon's processor time");
    return (double)spent.tv_sec + (double)spent.tv_nsec / 1e9;
}
