/* What happens to a job's tasks and workers is posted to it, and read later, so that its callbacks
 * never run inside the graph. */
#include "scheduler/jobs/record.h"

#include "common/storage_usage.h"

static void post(struct jobs *jobs, struct letter letter, const struct error *error) {
    letter.error = error ? xmemdup(error, sizeof(*error)) : NULL;
    array_push(&jobs->letters, letter);
}

void jobs_on_trouble(struct jobs *jobs, uint64_t job, task_id task, const struct error *error) {
    post(jobs, (struct letter){LETTER_FAILED, job, task}, error);
}

void jobs_on_finished(struct job *job, const struct outcome *outcome) {
    struct error error;
    if (job->adding_blob || outcome->is_consequence || outcome->code == ERROR_CANCELLED)
        return;
    if (outcome->code != ERROR_NONE) {
        error_set(&error, outcome->code, "%.*s", BYTES_ARG(outcome->bytes));
        jobs_on_trouble(job->jobs, job->id, outcome->task, &error);
        return;
    }
    json_t *report = outcome->report.size > 0 ? json_from_bytes(outcome->report, &error) : NULL;
    storage_usage_add(&job->storage, json_object_get(report, "storage"));
    post(job->jobs, (struct letter){LETTER_DONE, job->id, outcome->task, report}, NULL);
}

void jobs_on_note(struct jobs *jobs, uint64_t job, task_id task, struct bytes json,
                  blob_id attachment) {
    struct error ignored;
    post(jobs, (struct letter){LETTER_NOTE, job, task, json_from_bytes(json, &ignored), attachment},
         NULL);
}

void jobs_on_peak_memory(struct job *job, worker_id worker, uint64_t bytes) {
    for (size_t i = 0; i < job->workers.count; i++)
        if (job->workers.items[i].id == worker && job->peak_bytes.items[i] < bytes)
            job->peak_bytes.items[i] = bytes;
}

void jobs_remove_worker(struct jobs *jobs, worker_id id, const char *why) {
    member_record_free(id_map_take(&jobs->members, id));
    struct error error;
    error_set(&error, ERROR_WORKER_LOST, "%s", why);
    list_each (job, &jobs->unfinished, struct job, link)
        post(jobs, (struct letter){LETTER_WORKER_LOST, job->id, id}, &error);
}

void jobs_on_full_scratch(struct job *job, worker_id id, struct bytes why) {
    if (id_map_get(&job->shunned, id) == NULL)
        id_map_put(&job->shunned, id, job);
    bool has_other = false;
    id_map_each (member, &job->jobs->members, struct member_record)
        has_other |= job_may_hire(job, member);
    const struct member_record *full = id_map_get(&job->jobs->members, id);
    struct error error;
    error_set(&error, ERROR_FAILED,
              "worker %s has no room left in its scratch (see --scratch): %.*s", full->worker.name,
              BYTES_ARG(why));
    if (!has_other || job->kind->worker_lost == NULL) {
        job_fail(job, &error);
        return;
    }
    error.code = ERROR_WORKER_LOST;
    post(job->jobs, (struct letter){LETTER_WORKER_LOST, job->id, id}, &error);
}

void jobs_drain_worker(struct jobs *jobs, worker_id id) {
    struct member_record *member = id_map_get(&jobs->members, id);
    member->is_draining = true;
    list_each (job, &jobs->unfinished, struct job, link)
        post(jobs, (struct letter){LETTER_DRAINING, job->id, id}, NULL);
}

static void hear_note(struct job *job, const struct letter *letter) {
    const char *text;
    if ((text = json_get_text(letter->json, "say")) != NULL)
        job_say(job, "%s", text);
    if ((text = json_get_text(letter->json, "warn")) != NULL)
        job_warn(job, "%s", text);
    if (job->kind->task_noted != NULL)
        job->kind->task_noted(job, letter->subject, letter->json, letter->attachment);
}

void job_after_callback(struct job *job) {
    if (job->mistake.code != ERROR_NONE)
        job_fail(job, &job->mistake);
}

static void deliver(struct job *job, const struct letter *letter) {
    const struct job_kind *kind = job->kind;
    bool is_about_worker = letter->kind == LETTER_WORKER_LOST || letter->kind == LETTER_DRAINING;
    if (inventory_hears(job, letter) || reach_check_hears(job, letter) ||
        job->stage != JOB_RUNNING ||
        (is_about_worker && !job_has_worker(job, (worker_id)letter->subject)))
        return;
    if (letter->kind == LETTER_WORKER_LOST) {
        free(job->loss);
        job->loss = xstrdup(letter->error->message);
    }
    if (letter->kind == LETTER_DONE)
        kind->task_done(job, letter->subject, letter->json);
    else if (letter->kind == LETTER_NOTE)
        hear_note(job, letter);
    else if (letter->kind == LETTER_FAILED && kind->task_failed != NULL)
        kind->task_failed(job, letter->subject, letter->error);
    else if (letter->kind == LETTER_WORKER_LOST && kind->worker_lost != NULL)
        kind->worker_lost(job, (worker_id)letter->subject, letter->error);
    else if (letter->kind != LETTER_DRAINING)
        job_fail(job, letter->error);
    else if (kind->worker_draining != NULL)
        kind->worker_draining(job, (worker_id)letter->subject);
    job_after_callback(job);
}

void jobs_deliver_letters(struct jobs *jobs) {
    /* Callbacks post more. */
    for (size_t i = 0; i < jobs->letters.count; i++) {
        struct letter letter = jobs->letters.items[i];
        struct job *job = id_map_get(&jobs->by_id, letter.job);
        if (job != NULL && !job_has_ended(job))
            deliver(job, &letter);
        if (letter.attachment != 0)
            jobs->host.release(jobs->host.context, letter.attachment);
        json_decref(letter.json);
        free(letter.error);
    }
    jobs->letters.count = 0;
}
