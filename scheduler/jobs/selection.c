/* A job's way from asking for workers to having them. allocation.c says which they are. */
#include "scheduler/jobs/internal.h"

#include "common/text.h"

#include <sys/param.h>

void job_open_selection(struct job *job) {
    if (!job->selection.is_open)
        job->selection = (struct selection){.is_open = true, .since_ms = job->jobs->now_ms};
    job->jobs->may_start = true;
}

static void give_up(struct job *job, uint64_t wait_ms, const char *state) {
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE,
              "gave up after waiting %s %s. Start copse-worker, or allow longer with --wait",
              format_duration((double)wait_ms / 1000).text, state);
    if (job->loss != NULL && wait_ms == 0)
        error_set(&error, ERROR_UNAVAILABLE, "%s, and no other is left", job->loss);
    else if (job->loss != NULL)
        error_prefix(&error, "%s", job->loss);
    job_fail(job, &error);
}

void job_await_workers(struct job *job, const struct demand *demand) {
    /* A group that has none can leave its work to the others. */
    if (job_leader(job)->turn.held_with_groups > job->turn.held)
        job->selection.since_ms = job->jobs->now_ms;
    uint64_t wait_ms = (uint64_t)json_get_int(job->spec, "wait", 0);
    uint64_t waited_ms = job->jobs->now_ms - job->selection.since_ms;
    char *state =
        xasprintf("for %zu worker%s%s; %zu %s joined", demand->awaited, plural(demand->awaited),
                  demand->wants_gpus ? " with GPUs (--gpus)" : "", demand->fit,
                  demand->fit == 1 ? "has" : "have");
    if (waited_ms >= wait_ms && (job->selection.expected == 0 || waited_ms >= RETURN_MS))
        give_up(job, wait_ms, state);
    else if (waited_ms >= TICK_MS)
        job_explain_wait(job, "waiting %s", state);
    free(state);
}

/* Workers that share CPUs, and were not told how many to use, divide them. */
static void share_threads(struct job *job) {
    struct id_map sharing = {0};
    uint32_t *counts = xcalloc(job->jobs->members.count, sizeof(*counts)), *unused = counts;
    id_map_each (member, &job->jobs->members, struct member_record) {
        if (member->holder == NULL || member->cpus_id == 0)
            continue;
        uint32_t *count = id_map_get(&sharing, member->cpus_id);
        if (count == NULL)
            id_map_put(&sharing, member->cpus_id, count = unused++);
        ++*count;
    }
    array_each (worker, &job->selection.candidates) {
        const struct member_record *member = id_map_get(&job->jobs->members, worker->id);
        const uint32_t *count = id_map_get(&sharing, member->cpus_id);
        if (count != NULL)
            worker->threads = MAX(worker->threads / *count, 1);
    }
    free(counts);
    id_map_free(&sharing);
}

void job_set_candidates(struct job *job, struct member_record *const *chosen, size_t count) {
    if (job->turn.held == 0) {
        job->turn.began_ms = job->jobs->now_ms;
        job->turn.ends_ms = 0;
    }
    job_release_workers(job);
    for (size_t i = 0; i < count; i++) {
        member_set_holder(chosen[i], job);
        array_push(&job->selection.candidates, job_worker_copy(&chosen[i]->worker));
    }
    share_threads(job);
    array_sort(&job->selection.candidates, job_workers_compare);
    job_borrow_dataset(job);
    job_set_remark(job_leader(job), NULL);
}

void job_drop_candidates(struct job *job) {
    array_each (worker, &job->selection.candidates)
        job_worker_free(worker);
    array_free(&job->selection.candidates);
    array_free(&job->selection.releases);
    job->selection.has_begun_checks = false;
}

/* They have just worked together, for this job or its leader. */
static bool knows_candidates(const struct job *job) {
    const struct selection *selection = &job->selection;
    bool knows_all = (job->stage == JOB_RUNNING || job->leader != NULL) && !selection->follows_loss;
    array_each (worker, &selection->candidates)
        knows_all &= job_has_worker(job, worker->id);
    return knows_all;
}

bool job_take_candidates(struct job *job) {
    struct selection *selection = &job->selection;
    if (selection->candidates.count == 0 || !inventory_has_inputs(job))
        return false;
    if (!selection->has_begun_checks) {
        selection->has_begun_checks = true;
        if (!knows_candidates(job) && reach_check_begin(job))
            return false;
    } else if (!reach_check_has_ended(job) || selection->candidates.count == 0) {
        return false;
    }
    job_set_workers(job, selection->candidates.items, selection->candidates.count);
    job_drop_candidates(job);
    *selection = (struct selection){0};
    return true;
}
