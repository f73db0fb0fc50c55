/* When a job advances, and how it gets over a loss. */
#include "scheduler/jobs/internal.h"

bool job_is_selecting(const struct job *job) {
    return job->selection.is_open;
}

bool job_must_wait(const struct job *job) {
    return job->stage != JOB_RUNNING || job->awaited > 0 || job_is_selecting(job) ||
           job->inventory.summary != NULL || job->mistake.code != ERROR_NONE;
}

void job_wake(struct job *job) {
    job->may_advance = true;
}

void job_advance(struct job *job) {
    while (job->may_advance && !job_must_wait(job)) {
        job->may_advance = false;
        job->kind->advance(job);
        job_after_callback(job);
    }
    /* A fault in a kind must not become a job that hangs. */
    if (job_rests_for_good(job) || (!job_must_wait(job) && job->steps.count == 0))
        job_fail(job, &(struct error){ERROR_FAILED, "the job has nothing left to wait for, but is "
                                                    "not done; this is a fault in Copse"});
}

bool error_is_loss(const struct error *error) {
    return error->code == ERROR_WORKER_LOST || error->code == ERROR_CRASHED ||
           error->code == ERROR_KILLED;
}

void job_reselect(struct job *job) {
    job_end_attempt(job);
    if (job->turn.must_end)
        job_give_way(job);
    else
        job_open_selection(job);
}

void job_retry(struct job *job) {
    job_phase(job, "recover");
    job_leader(job)->recoveries += !job_is_selecting(job);
    job_reselect(job);
    job->selection.follows_loss = true;
}

bool job_try_recovering(struct job *job, const struct error *cause, struct error *error) {
    int64_t allowed = json_get_int(job_spec(job), "attempts", ATTEMPTS_DEFAULT);
    if (job_is_selecting(job))
        return true;
    if (++job->losses < allowed) {
        job_emit_marked(job, "warning", "is_loss", "%s; going on with the workers that are there",
                        cause->message);
        job_retry(job);
        return true;
    }
    *error = *cause;
    if (allowed > 1)
        error_prefix(error, "gave up after %d attempts in a row%s; the last", (int)allowed,
                     json_object_get(job_spec(job), "attempts") ? " (see --attempts)" : "");
    return false;
}

void job_recover(struct job *job, const struct error *cause) {
    struct error error;
    if (!job_try_recovering(job, cause, &error))
        job_fail(job, &error);
}

int64_t job_attempts(const struct job *job) {
    return 1 + job_leader(job)->recoveries;
}

void job_forgive_losses(struct job *job) {
    job->losses = 0;
}
