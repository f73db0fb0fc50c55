/* Before a job takes on workers that must talk to each other, they try it, and show that they
 * have the same release of XGBoost, whose ranks would otherwise hang. */
#include "scheduler/jobs/internal.h"

#include "common/text.h"
#include "proto/address.h"

#include <sys/param.h>

enum {
    /* A worker that has died is noticed in the second round, since it cannot take part. */
    REACH_ROUNDS_MAX = 2,
    PEERS_CHECKED = 8,
};

static bool check_addresses(const struct job *job, struct error *error) {
    const struct job_worker *local = NULL, *remote = NULL;
    array_each (worker, &job->selection.candidates)
        *(host_is_loopback(worker->host) ? &local : &remote) = worker;
    if (local == NULL || remote == NULL)
        return true;
    return fail(
        error,
        "worker %s is known by the loopback address %s, where worker %s at %s may not find it: "
        "give it the scheduler's network address in --scheduler, or its own in --advertise",
        local->name, local->host, remote->name, remote->host);
}

static void end_checks(struct job *job) {
    for (size_t i = 0; i < job->selection.candidates.count; i++)
        job_release_task(job, &(task_id){job->selection.first_check + i});
    job->selection.checks_left = 0;
    job->jobs->may_start = true;
}

/* A job that has begun goes on without the newcomers that differ from its own workers. */
static void compare_releases(struct job *job) {
    struct selection *selection = &job->selection;
    const struct job_worker *workers = selection->candidates.items;
    const struct short_text *releases = selection->releases.items;
    size_t model = 0;
    for (size_t i = selection->candidates.count; i-- > 0;)
        model = job_has_worker(job, workers[i].id) ? i : model;
    for (size_t i = 0; i < selection->candidates.count; i++) {
        if (strcmp(releases[i].text, releases[model].text) == 0)
            continue;
        error_set(&selection->trouble, ERROR_REFUSED,
                  "worker %s has XGBoost %s and worker %s has %s, so they cannot train together: "
                  "give all workers the same build or image",
                  workers[i].name, releases[i].text, workers[model].name, releases[model].text);
        if (!job_has_worker(job, workers[model].id))
            return;
        job_warn(job, "going on without a worker: %s", selection->trouble.message);
        id_map_put(&job->shunned, workers[i].id, job);
    }
}

static void count_check(struct job *job) {
    if (--job->selection.checks_left > 0)
        return;
    if (job->selection.trouble.code == ERROR_NONE)
        compare_releases(job);
    end_checks(job);
}

static void take_release(struct job *job, struct step_result *result) {
    struct short_text *release =
        &job->selection.releases.items[result->task - job->selection.first_check];
    const char *text = REPORT_OF(REACH, result)->xgboost;
    snprintf(release->text, sizeof(release->text), "%s", text ? text : "");
    count_check(job);
}

static bool count_failure(struct job *job, void *context, const struct error *error) {
    (void)context;
    if (job->selection.trouble.code == ERROR_NONE)
        job->selection.trouble = *error;
    count_check(job);
    return true;
}

/* Each dials the next few, and so each is dialled by a few. */
static void start_checks(struct job *job) {
    static const struct step_hooks hooks = {take_release, .failed = count_failure};
    struct selection *selection = &job->selection;
    const struct job_worker *workers = selection->candidates.items;
    size_t count = selection->candidates.count, peer_count = MIN(count - 1, PEERS_CHECKED);
    selection->first_check = job->last_task + 1;
    selection->checks_left = count;
    array_reserve(&selection->releases, count);
    selection->trouble.code = ERROR_NONE;
    for (size_t i = 0; i < count; i++) {
        struct peer_address peers[PEERS_CHECKED];
        for (size_t step = 0; step < peer_count; step++) {
            const struct job_worker *peer = &workers[(i + step + 1) % count];
            peers[step] = (struct peer_address){peer->name, peer->address};
        }
        job_add_step(job, &(struct job_step){STEP_CALL(REACH, {peers, peer_count}), workers[i].id,
                                             &hooks, .lifetime = LIFETIME_JOB});
    }
}

void reach_check_cancel(struct job *job) {
    if (job->selection.checks_left > 0)
        end_checks(job);
}

static void start_over(struct job *job) {
    reach_check_cancel(job);
    job_drop_candidates(job);
    job->jobs->may_start = true;
}

void reach_check_lose_worker(struct job *job, worker_id worker) {
    bool is_candidate = false;
    array_each (candidate, &job->selection.candidates)
        is_candidate |= candidate->id == worker;
    if (is_candidate) {
        /* Workers are often lost many at a time, so the next check waits for the next tick. */
        bool may_start = job->jobs->may_start;
        start_over(job);
        job->jobs->may_start = may_start;
        job->selection.since_ms = job->jobs->now_ms;
    }
}

bool reach_check_begin(struct job *job) {
    struct error error;
    if (!job->kind->needs_peers || job->selection.candidates.count < 2)
        return false;
    if (check_addresses(job, &error))
        start_checks(job);
    else
        job_fail(job, &error);
    return true;
}

static bool leave_out_or_refuse(struct job *job) {
    array_each (worker, &job->selection.candidates) {
        if (!job_may_use_worker(job, worker->id)) {
            start_over(job);
            return true;
        }
    }
    job->selection.trouble.code = ERROR_FAILED;
    job_fail(job, &job->selection.trouble);
    return false;
}

bool reach_check_has_ended(struct job *job) {
    struct selection *selection = &job->selection;
    if (selection->checks_left > 0 || selection->trouble.code == ERROR_NONE)
        return selection->checks_left == 0;
    if (selection->trouble.code == ERROR_REFUSED)
        return leave_out_or_refuse(job);
    bool is_unreachable = selection->trouble.code == ERROR_FAILED;
    /* The check itself may crash as often as a job may by default, or as --attempts allows. */
    int64_t broken_max = MAX(json_get_int(job->spec, "attempts", 0), ATTEMPTS_DEFAULT);
    if (is_unreachable ? ++selection->failed_rounds < REACH_ROUNDS_MAX
                       : ++selection->broken_rounds < broken_max) {
        start_over(job);
        return true;
    }
    job_fail(job, &selection->trouble);
    return false;
}
