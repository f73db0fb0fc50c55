#include "worker/worker.h"

#include "common/clock.h"
#include "common/files.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    GENERATIONS_MAX = 8,
    /* A scratch folder of very many files is walked for at most 1% of the time. */
    WALK_SPACING = 100,
};

/* Empty if the file is not there. */
static const char *read_proc(struct buffer *text, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
static const char *read_proc(struct buffer *text, const char *format, ...) {
    struct buffer path = {0};
    struct error ignored;
    BUFFER_FORMAT(&path, format);
    text->size = 0;
    file_read(buffer_text(&path), MIB, text, &ignored);
    buffer_free(&path);
    return buffer_text(text);
}

/* A child that has ended counts in its parent, so the sum over a family only grows. */
static uint64_t family_ticks(int pid, int generations) {
    struct buffer text = {0};
    uint64_t own[2] = {0}, reaped[2] = {0};
    const char *fields = strrchr(read_proc(&text, "/proc/%d/stat", pid), ')');
    if (fields != NULL)
        sscanf(fields,
               ") %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64 " %" SCNu64
               " %" SCNu64,
               &own[0], &own[1], &reaped[0], &reaped[1]);
    uint64_t total = own[0] + own[1] + reaped[0] + reaped[1];
    char *next = generations ? (char *)read_proc(&text, "/proc/%d/task/%d/children", pid, pid) : "";
    for (long child; (child = strtol(next, &next, 10)) > 0;)
        total += family_ticks((int)child, generations - 1);
    buffer_free(&text);
    return total;
}

static uint64_t processor_ms(const struct worker *worker) {
    uint64_t ticks = family_ticks(getpid(), 0);
    list_each (executor, &worker->executors, struct executor, link)
        ticks += family_ticks(executor->process.pid, GENERATIONS_MAX);
    return ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

/* Linux counts traffic for a machine or container, not for a process. */
static void count_traffic(const struct worker *worker, struct gauges *out) {
    bool uses_loopback = host_is_loopback(worker->address.host);
    struct buffer text = {0};
    out->received_bytes = out->sent_bytes = 0;
    for (const char *line = read_proc(&text, "/proc/net/dev"); (line = strchr(line, '\n'));) {
        char name[32];
        uint64_t received, sent;
        if (sscanf(++line, " %31[^:]: %" SCNu64 " %*s %*s %*s %*s %*s %*s %*s %" SCNu64, name,
                   &received, &sent) == 3 &&
            (strcmp(name, "lo") == 0) == uses_loopback) {
            out->received_bytes += received;
            out->sent_bytes += sent;
        }
    }
    buffer_free(&text);
}

/* A rank's first thread sleeps only while it waits for the other ranks. Time spent queueing for a
 * processor counts as awake, so that a starved rank shows as the one that the others wait for. */
static struct rank_clock read_rank_clock(const struct worker *worker) {
    struct rank_clock clock = {0};
    struct buffer text = {0};
    list_each (executor, &worker->executors, struct executor, link) {
        const struct run *run = LIST_ITEM(executor->runs.first, struct run, link);
        uint64_t running_ns, queueing_ns;
        if (clock.pid == 0 && run != NULL && run->terms.gang_size > 0 &&
            sscanf(read_proc(&text, "/proc/%d/schedstat", executor->process.pid),
                   "%" SCNu64 " %" SCNu64, &running_ns, &queueing_ns) == 2)
            clock = (struct rank_clock){executor->process.pid, running_ns + queueing_ns};
    }
    buffer_free(&text);
    return clock;
}

struct scratch_walk {
    uv_work_t work;
    struct worker *worker;
    uint64_t bytes, free_bytes, took_ms;
};

static void walk_scratch(uv_work_t *work) {
    struct scratch_walk *walk = work->data;
    char *path = walk->worker->scratch.path;
    uint64_t began_ms = clock_ms();
    struct statvfs disk;
    if (statvfs(path, &disk) == 0)
        walk->free_bytes = MIN((uint64_t)disk.f_bavail * disk.f_frsize, INT64_MAX);
    walk->bytes = folder_bytes(path);
    walk->free_bytes = scratch_left_of_limit(walk->bytes, walk->free_bytes);
    walk->took_ms = clock_ms() - began_ms;
}

static void after_walk(uv_work_t *work, int status) {
    (void)status;
    struct scratch_walk *walk = work->data;
    struct gauges *gauges = &walk->worker->gauges;
    gauges->scratch_bytes = walk->bytes;
    gauges->scratch_free_bytes = walk->free_bytes;
    gauges->scratch_due_ms = clock_ms() + walk->took_ms * WALK_SPACING;
    free(walk);
}

static void start_walk(struct worker *worker) {
    struct scratch_walk *walk = NEW(struct scratch_walk);
    *walk = (struct scratch_walk){.work.data = walk, .worker = worker};
    worker->gauges.scratch_due_ms = UINT64_MAX;
    uv_queue_work(&worker->loop.uv, &walk->work, walk_scratch, after_walk);
}

/* `per_ms` is 1000 for a rate by the second. */
static uint64_t rate(uint64_t before, uint64_t now, uint64_t elapsed_ms, uint64_t per_ms) {
    return now > before && elapsed_ms > 0 ? (now - before) * per_ms / elapsed_ms : 0;
}

struct msg_pulse gauges_read(struct worker *worker) {
    struct gauges *now = &worker->gauges, before = *now;
    now->taken_ms = clock_ms();
    now->processor_ms = processor_ms(worker);
    now->rank = read_rank_clock(worker);
    count_traffic(worker, now);
    if (now->taken_ms >= now->scratch_due_ms)
        start_walk(worker);
    uint64_t elapsed_ms = before.taken_ms ? now->taken_ms - before.taken_ms : 0;
    uint64_t awake = rate(before.rank.awake_ns / 1000, now->rank.awake_ns / 1000, elapsed_ms, 1);
    return (struct msg_pulse){
        .memory_bytes = tenants_measure(worker),
        .stored_bytes = worker->store.memory_bytes + worker->store.file_bytes,
        .millicores = rate(before.processor_ms, now->processor_ms, elapsed_ms, 1000),
        .scratch_bytes = now->scratch_bytes,
        .scratch_free_bytes = now->scratch_free_bytes,
        .received_per_second = rate(before.received_bytes, now->received_bytes, elapsed_ms, 1000),
        .sent_per_second = rate(before.sent_bytes, now->sent_bytes, elapsed_ms, 1000),
        .gpus_used = (uint64_t)__builtin_popcountll(worker->gpus_used),
        .rank_awake_permille =
            now->rank.pid != 0 && now->rank.pid == before.rank.pid ? MAX(MIN(awake, 1000), 1) : 0};
}
