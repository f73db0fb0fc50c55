/* Which workers a job gets. */
#include "scheduler/jobs/record.h"

#include "common/text.h"
#include "proto/job_options.h"

#include <sys/param.h>

enum {
    /* After a restart, workers that were there before are back within this long. */
    RETURN_MS = 3000,
};

struct job_worker job_worker_copy(const struct job_worker *worker) {
    struct job_worker copy = *worker;
    copy.name = xstrdup(worker->name);
    copy.host = xstrdup(worker->host);
    copy.address = xstrdup(worker->address);
    return copy;
}

void job_worker_free(struct job_worker *worker) {
    free((char *)worker->name);
    free((char *)worker->host);
    free((char *)worker->address);
}

void jobs_add_worker(struct jobs *jobs, const struct job_worker *worker, uint64_t processors) {
    struct member_record *member = NEW(struct member_record);
    *member = (struct member_record){job_worker_copy(worker), processors};
    id_map_put(&jobs->members, worker->id, member);
    jobs->may_start = true;
}

void member_record_free(struct member_record *member) {
    job_worker_free(&member->worker);
    free(member);
}

void job_drop_candidates(struct job *job) {
    array_each (worker, &job->selection.candidates)
        job_worker_free(worker);
    array_free(&job->selection.candidates);
}

static void free_workers(struct job *job) {
    array_each (worker, &job->workers)
        job_worker_free(worker);
    array_free(&job->workers);
    array_free(&job->peak_bytes);
    id_map_free(&job->workers_by_id);
}

void job_free_workers(struct job *job) {
    free_workers(job);
    job_drop_candidates(job);
}

void job_set_workers(struct job *job, const struct job_worker *workers, size_t count) {
    uint64_t *peaks = xcalloc(count, sizeof(*peaks));
    for (size_t i = 0; i < count; i++) {
        size_t before = job_worker_index(job, workers[i].id);
        peaks[i] = before == SIZE_MAX ? 0 : job->peak_bytes.items[before];
    }
    free_workers(job);
    for (size_t i = 0; i < count; i++) {
        array_push(&job->workers, job_worker_copy(&workers[i]));
        array_push(&job->peak_bytes, peaks[i]);
    }
    array_each (worker, &job->workers)
        id_map_put(&job->workers_by_id, worker->id, worker);
    free(peaks);
}

bool jobs_need_worker(const struct jobs *jobs, worker_id id) {
    list_each (job, &jobs->unfinished, struct job, link)
        if (!job->selection.is_open && job_has_worker(job, id))
            return true;
    return false;
}

bool job_may_select(const struct job *job, const struct member_record *member) {
    return !member->is_draining && id_map_get(&job->shunned, member->worker.id) == NULL &&
           (member->worker.gpus > 0 || !spec_wants_gpus(job_spec(job)));
}

bool job_has_worker(const struct job *job, worker_id id) {
    return job_worker_index(job, id) != SIZE_MAX;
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
    uint32_t *counts = xcalloc(job->selection.candidates.count, sizeof(*counts));
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < job->selection.candidates.count; i++) {
            struct job_worker *worker = &job->selection.candidates.items[i];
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

static void wait_for_workers(struct job *job, size_t wanted, size_t present) {
    uint64_t wait_ms = (uint64_t)json_get_int(job->spec, "wait", 0);
    char *state = xasprintf("for %zu worker%s%s; %zu %s joined", wanted, plural(wanted),
                            spec_wants_gpus(job_spec(job)) ? " with GPUs (--gpus)" : "", present,
                            present == 1 ? "has" : "have");
    char *remark = xasprintf("waiting %s", state);
    uint64_t waited_ms = job->jobs->now_ms - job->selection.since_ms;
    if (waited_ms >= wait_ms && (job->selection.expected == 0 || waited_ms >= RETURN_MS)) {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE,
                  "gave up after waiting %s %s. Start copse-worker, or allow longer with --wait",
                  format_duration((double)wait_ms / 1000).text, state);
        if (job->loss != NULL && wait_ms == 0)
            error_set(&error, ERROR_UNAVAILABLE, "%s, and no other is left", job->loss);
        else if (job->loss != NULL)
            error_prefix(&error, "%s", job->loss);
        job_fail(job, &error);
    } else if (waited_ms >= TICK_MS && (job->remark == NULL || strcmp(job->remark, remark) != 0)) {
        job_set_remark(job, remark);
        job_say(job, "%s", remark);
    }
    free(remark);
    free(state);
}

/* Those it had stay, since they hold its data. */
static void trim_candidates(struct job *job, size_t count_max) {
    struct job_worker *candidates = job->selection.candidates.items;
    for (size_t i = job->selection.candidates.count;
         i-- > 0 && job->selection.candidates.count > count_max;) {
        if (job_has_worker(job, candidates[i].id))
            continue;
        job_worker_free(&candidates[i]);
        array_remove_unordered(&job->selection.candidates, i);
    }
}

/* A job on a dataset has no use for other workers while it has all that hold the rows. */
static bool has_all_it_had(const struct job *job) {
    size_t present = 0;
    array_each (worker, &job->selection.candidates)
        present += job_has_worker(job, worker->id);
    return job->dataset != NULL && present > 0 && present == job->workers.count;
}

static bool find_candidates(struct job *job) {
    struct selection *selection = &job->selection;
    size_t asked = (size_t)json_get_int(job->spec, "workers", 0);
    /* A job that has begun goes on with whoever is left. */
    size_t wanted = job->stage == JOB_RUNNING || selection->expected > 0 ? 1 : MAX(asked, 1);
    if (job->jobs->now_ms - selection->since_ms < RETURN_MS)
        wanted = MAX(wanted, selection->expected);
    id_map_each (member, &job->jobs->members, struct member_record)
        if (job_may_select(job, member))
            array_push(&selection->candidates, job_worker_copy(&member->worker));
    if (selection->candidates.count < wanted) {
        wait_for_workers(job, wanted, selection->candidates.count);
        job_drop_candidates(job);
        return false;
    }
    array_sort(&selection->candidates, largest_first);
    trim_candidates(job, asked ? asked : has_all_it_had(job) ? job->workers.count : GANG_SIZE_MAX);
    share_threads(job);
    array_sort(&selection->candidates, largest_first);
    job_set_remark(job, NULL);
    return true;
}

static void take_candidates(struct job *job) {
    job_set_workers(job, job->selection.candidates.items, job->selection.candidates.count);
    job_drop_candidates(job);
    job->selection = (struct selection){0};
}

void job_open_selection(struct job *job) {
    if (!job->selection.is_open)
        job->selection = (struct selection){.is_open = true, .since_ms = job->jobs->now_ms};
    job->jobs->may_start = true;
}

bool job_select_workers(struct job *job) {
    if (!job_borrow_dataset(job))
        return false;
    if (job->selection.candidates.count > 0 && !reach_check_has_ended(job))
        return false;
    if (job->selection.candidates.count == 0) {
        if (!find_candidates(job))
            return false;
        if (!inventory_has_inputs(job)) {
            job_drop_candidates(job);
            return false;
        }
        if (reach_check_begin(job))
            return false;
    }
    take_candidates(job);
    return true;
}
