/* Which workers a job gets. */
#include "scheduler/jobs/record.h"

#include "common/text.h"

#include <sys/param.h>

static struct job_worker worker_copy(const struct job_worker *worker) {
    struct job_worker copy = *worker;
    copy.name = xstrdup(worker->name);
    copy.host = xstrdup(worker->host);
    return copy;
}

static void worker_free(struct job_worker *worker) {
    free((char *)worker->name);
    free((char *)worker->host);
}

void jobs_add_worker(struct jobs *jobs, const struct job_worker *worker, uint64_t processors) {
    struct member_record *member = NEW(struct member_record);
    *member = (struct member_record){worker_copy(worker), processors};
    id_map_put(&jobs->members, worker->id, member);
    jobs->may_start = true;
}

void member_record_free(struct member_record *member) {
    worker_free(&member->worker);
    free(member);
}

void job_free_workers(struct job *job) {
    array_each (worker, &job->workers)
        worker_free(worker);
    array_free(&job->workers);
    array_free(&job->peak_bytes);
}

static int largest_first(const void *left, const void *right) {
    const struct job_worker *a = left, *b = right;
    if (a->threads != b->threads)
        return a->threads > b->threads ? -1 : 1;
    return strverscmp(a->name, b->name);
}

/* Workers that share processors, and were not told how many to use, divide them. */
static void share_threads(struct job *job) {
    struct id_map sharing = {0};
    uint32_t *counts = xcalloc(job->workers.count, sizeof(*counts));
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < job->workers.count; i++) {
            struct job_worker *worker = &job->workers.items[i];
            const struct member_record *member = id_map_get(&job->jobs->members, worker->id);
            uint32_t *count = id_map_get(&sharing, member->processors);
            if (count == NULL)
                id_map_put(&sharing, member->processors, count = &counts[i]);
            if (pass == 0)
                ++*count;
            else if (member->processors != 0)
                worker->threads = MAX(worker->threads / MAX(*count, 1), 1);
        }
    }
    free(counts);
    id_map_free(&sharing);
}

static bool is_loopback(const char *host) {
    return text_starts_with(host, "127.") || strcmp(host, "::1") == 0;
}

static bool check_addresses(const struct job *job, struct error *error) {
    const struct job_worker *local = NULL, *remote = NULL;
    array_each (worker, &job->workers)
        *(is_loopback(worker->host) ? &local : &remote) = worker;
    if (local == NULL || remote == NULL)
        return true;
    return fail(
        error,
        "worker %s is known by the loopback address %s, where worker %s at %s may not find it: "
        "give it the scheduler's network address in --scheduler, or its own in --advertise",
        local->name, local->host, remote->name, remote->host);
}

static void wait_for_workers(struct job *job, size_t wanted) {
    size_t present = job->jobs->members.count;
    uint64_t wait_ms = (uint64_t)json_get_int(job->spec, "wait", 0);
    char *state = xasprintf("for %zu worker%s; %zu %s joined", wanted, plural(wanted), present,
                            present == 1 ? "has" : "have");
    char *remark = xasprintf("waiting %s", state);
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE,
              "gave up after waiting %s %s. Start copse-worker, or allow longer with --wait",
              format_duration((double)wait_ms / 1000).text, state);
    uint64_t waited_ms = job->jobs->now_ms - job->submitted_ms;
    if (waited_ms >= wait_ms) {
        job_fail(job, &error);
    } else if (waited_ms >= TICK_MS && (job->remark == NULL || strcmp(job->remark, remark) != 0)) {
        job_set_remark(job, remark);
        job_say(job, "%s", remark);
    }
    free(remark);
    free(state);
}

bool job_staff(struct job *job) {
    size_t wanted = (size_t)json_get_int(job->spec, "workers", 0);
    if (job->jobs->members.count < MAX(wanted, 1)) {
        wait_for_workers(job, MAX(wanted, 1));
        return false;
    }
    id_map_each (member, &job->jobs->members, struct member_record)
        array_push(&job->workers, worker_copy(&member->worker));
    array_sort(&job->workers, largest_first);
    while (job->workers.count > (wanted ? wanted : GANG_SIZE_MAX))
        worker_free(&array_pop(&job->workers));
    share_threads(job);
    array_sort(&job->workers, largest_first);
    while (job->peak_bytes.count < job->workers.count)
        array_push(&job->peak_bytes, 0);
    job_set_remark(job, NULL);
    struct error error;
    if (check_addresses(job, &error))
        return true;
    job_fail(job, &error);
    return false;
}
