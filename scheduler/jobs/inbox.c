/* What happens to a job's tasks and workers is posted to it, and read later, so that its callbacks
 * never run inside the graph. */
#include "scheduler/jobs/internal.h"

#include "common/storage_usage.h"

void jobs_post(struct jobs *jobs, struct inbox_event event, const struct error *error) {
    event.error = error ? xmemdup(error, sizeof(*error)) : NULL;
    array_push(&jobs->inbox, event);
}

void jobs_on_trouble(struct jobs *jobs, uint64_t job, task_id task, const struct error *error) {
    jobs_post(jobs, (struct inbox_event){INBOX_FAILED, job, task}, error);
}

void jobs_on_finished(struct job *job, const struct outcome *outcome) {
    struct inbox_event event = {INBOX_DONE, job->id, outcome->task};
    struct error error;
    if (id_map_get(&job->steps, outcome->task) == NULL || outcome->code == ERROR_CANCELLED)
        return;
    if (outcome->code != ERROR_NONE) {
        error_set(&error, outcome->code, "%.*s", BYTES_ARG(outcome->bytes));
    } else if (step_answer_read(outcome->report, &event.decoded, &error)) {
        storage_usage_add(&job_leader(job)->storage,
                          ((struct step_answer *)event.decoded.record)->storage);
        jobs_post(job->jobs, event, NULL);
        return;
    }
    decoded_free(&event.decoded);
    jobs_on_trouble(job->jobs, job->id, outcome->task, &error);
}

void jobs_on_note(struct jobs *jobs, uint64_t job, task_id task, struct bytes json,
                  blob_id attachment) {
    struct inbox_event event = {INBOX_NOTE, job, task, .attachment = attachment};
    struct error error;
    if (!note_read(json, &event.decoded, &error))
        event.kind = INBOX_FAILED;
    jobs_post(jobs, event, event.kind == INBOX_FAILED ? &error : NULL);
}

void jobs_on_peak_memory(struct job *job, worker_id worker, uint64_t bytes) {
    size_t index = job_worker_index(job, worker);
    if (index != SIZE_MAX && job->peak_bytes.items[index] < bytes)
        job->peak_bytes.items[index] = bytes;
}

static bool has_or_awaits(const struct job *job, worker_id worker) {
    array_each (candidate, &job->selection.candidates)
        if (candidate->id == worker)
            return true;
    return job_has_worker(job, worker);
}

/* A thousand workers may go at once, so the other jobs get no event for each of them. */
static void post_to_holders(struct jobs *jobs, struct inbox_event event,
                            const struct error *error) {
    list_each (job, &jobs->unfinished, struct job, link) {
        event.job = job->id;
        if (has_or_awaits(job, (worker_id)event.subject))
            jobs_post(jobs, event, error);
        else
            job_wake(job);
    }
}

void jobs_remove_worker(struct jobs *jobs, worker_id id, const char *why) {
    jobs_forget_member(jobs, id);
    struct error error;
    error_set(&error, ERROR_WORKER_LOST, "%s", why);
    post_to_holders(jobs, (struct inbox_event){INBOX_WORKER_LOST, .subject = id}, &error);
}

void jobs_on_full_scratch(struct job *job, worker_id id, struct bytes why) {
    if (id_map_get(&job->shunned, id) == NULL)
        id_map_put(&job->shunned, id, job);
    const struct member_record *full = id_map_get(&job->jobs->members, id);
    struct error error;
    error_set(&error, ERROR_FAILED,
              "worker %s has no room left in its scratch (see --scratch): %.*s", full->worker.name,
              BYTES_ARG(why));
    if (job_count_fit_workers(job) == 0) {
        job_fail(job, &error);
        return;
    }
    error.code = ERROR_WORKER_LOST;
    jobs_post(job->jobs, (struct inbox_event){INBOX_WORKER_LOST, job->id, id}, &error);
}

void jobs_drain_worker(struct jobs *jobs, worker_id id) {
    struct member_record *member = id_map_get(&jobs->members, id);
    member->is_draining = true;
    post_to_holders(jobs, (struct inbox_event){INBOX_DRAINING, .subject = id}, NULL);
}

static void hear_note(struct job *job, const struct inbox_event *event) {
    const struct note *note = event->decoded.record;
    if (note->kind == NOTE_SAY)
        job_say(job, "%s", note->say.text);
    else if (note->kind == NOTE_WARN)
        job_warn(job, "%s", note->warn.text);
    else
        step_on_note(job, event->subject, note, event->attachment);
}

void job_after_callback(struct job *job) {
    if (job->mistake.code != ERROR_NONE)
        job_fail(job, &job->mistake);
}

static void hear_of_worker(struct job *job, const struct inbox_event *event) {
    const struct job_kind *kind = job->kind;
    worker_id worker = (worker_id)event->subject;
    reach_check_lose_worker(job, worker);
    if (job->stage != JOB_RUNNING || job->inventory.summary != NULL || !job_has_worker(job, worker))
        return;
    if (event->kind == INBOX_DRAINING) {
        if (kind->worker_draining != NULL && !job->selection.is_open)
            kind->worker_draining(job, worker);
        return;
    }
    free(job->loss);
    job->loss = xstrdup(event->error->message);
    /* A job that is selecting finds out for itself which workers are left. */
    if (job->selection.is_open)
        job->selection.follows_loss = true;
    else if (kind->worker_lost != NULL)
        kind->worker_lost(job, worker, event->error);
    else
        job_recover(job, event->error);
}

static void deliver(struct job *job, struct inbox_event *event) {
    switch (event->kind) {
    case INBOX_DONE: step_on_answer(job, event->subject, &event->decoded); break;
    case INBOX_FAILED: step_on_failure(job, event->subject, event->error); break;
    case INBOX_NOTE: hear_note(job, event); break;
    case INBOX_PARTITION: step_on_partition(job, event->subject); break;
    case INBOX_STEERED:
        if (job->stage == JOB_RUNNING && job->kind->steered != NULL)
            job->kind->steered(job);
        break;
    case INBOX_WORKER_LOST:
    case INBOX_DRAINING: hear_of_worker(job, event); break;
    }
    /* A mere note of progress leaves nothing new to do. */
    if (event->kind != INBOX_NOTE || event->attachment != 0)
        job_wake(job);
    job_after_callback(job);
}

void jobs_deliver_inbox(struct jobs *jobs) {
    /* Callbacks post more. */
    for (size_t i = 0; i < jobs->inbox.count; i++) {
        struct inbox_event event = jobs->inbox.items[i];
        struct job *job = id_map_get(&jobs->by_id, event.job);
        if (job != NULL && !job_has_ended(job))
            deliver(job, &event);
        if (event.attachment != 0)
            jobs->host.release(jobs->host.context, event.attachment);
        decoded_free(&event.decoded);
        free(event.error);
    }
    jobs->inbox.count = 0;
}
