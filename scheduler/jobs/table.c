/* A job's life: submitted, started, told what happens, cleared up, forgotten. */
#include "scheduler/jobs/record.h"

#include "common/storage_usage.h"
#include "common/text.h"
#include "proto/job_spec.h"

#include <inttypes.h>

struct jobs *jobs_new(struct graph *graph, const struct jobs_host *host) {
    struct jobs *jobs = NEW(struct jobs);
    *jobs = (struct jobs){.graph = graph, .host = *host};
    return jobs;
}

static void count_uploads(struct job *job, bool retain) {
    const struct jobs_host *host = &job->jobs->host;
    const char *option;
    json_t *blobs;
    json_object_foreach (job->uploads, option, blobs) {
        for (size_t i = 0; i < json_array_size(blobs); i++) {
            blob_id blob = job_upload(job, option, i);
            if (blob != 0 && retain)
                host->retain(host->context, blob);
            else if (blob != 0)
                host->release(host->context, blob);
        }
    }
}

uint64_t jobs_submit(struct jobs *jobs, const char *kind_name, const json_t *spec,
                     const json_t *uploads, uint64_t now_ms, struct error *error) {
    const struct job_schema *schema = job_schema_find(kind_name, error);
    if (schema == NULL)
        return 0;
    json_t *complete = json_is_object(spec) ? json_deep_copy(spec) : json_object();
    bool has_room = jobs->by_id.count - jobs->finished_count < JOBS_UNFINISHED_MAX;
    if (!has_room)
        error_set(error, ERROR_UNAVAILABLE, "the scheduler has its limit of %d unfinished jobs",
                  JOBS_UNFINISHED_MAX);
    if (!has_room || !job_spec_complete(schema, complete, error)) {
        json_decref(complete);
        return 0;
    }
    struct job *job = NEW(struct job);
    *job = (struct job){.id = ++jobs->last_id,
                        .jobs = jobs,
                        .kind = job_kind_find(kind_name),
                        .spec = complete,
                        .uploads = json_deep_copy(uploads),
                        .submitted_ms = jobs->now_ms = now_ms,
                        .phase_seconds = json_object()};
    job->state = xcalloc(1, job->kind->state_size);
    job->owner = graph_add_owner(jobs->graph, job->id, true, job);
    count_uploads(job, true);
    id_map_put(&jobs->by_id, job->id, job);
    list_append(&jobs->unfinished, &job->link);
    jobs->may_start = true;
    return job->id;
}

struct job *jobs_find(const struct jobs *jobs, uint64_t id, struct error *error) {
    struct job *job = id_map_get(&jobs->by_id, id);
    if (job == NULL && id > 0 && id <= jobs->last_id)
        error_set(error, ERROR_FAILED,
                  "job %" PRIu64 " is forgotten: the scheduler remembers the last %d", id,
                  JOBS_REMEMBERED);
    else if (job == NULL)
        error_set(error, ERROR_FAILED, "there is no job %" PRIu64, id);
    return job;
}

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
        array_each (worker, &job->workers)
            if (worker->id == id)
                post(jobs, (struct letter){LETTER_WORKER_LOST, job->id, id}, &error);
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

static void after_callback(struct job *job) {
    if (job->mistake.code != ERROR_NONE)
        job_fail(job, &job->mistake);
}

static void deliver(struct job *job, const struct letter *letter) {
    const struct job_kind *kind = job->kind;
    if (letter->kind == LETTER_DONE)
        kind->task_done(job, letter->subject, letter->json);
    else if (letter->kind == LETTER_NOTE)
        hear_note(job, letter);
    else if (letter->kind == LETTER_FAILED && kind->task_failed != NULL)
        kind->task_failed(job, letter->subject, letter->error);
    else if (letter->kind == LETTER_WORKER_LOST && kind->worker_lost != NULL)
        kind->worker_lost(job, (worker_id)letter->subject, letter->error);
    else
        job_fail(job, letter->error);
    after_callback(job);
}

static void deliver_letters(struct jobs *jobs) {
    /* Callbacks post more. */
    for (size_t i = 0; i < jobs->letters.count; i++) {
        struct letter letter = jobs->letters.items[i];
        struct job *job = id_map_get(&jobs->by_id, letter.job);
        if (job != NULL && job->stage == JOB_RUNNING)
            deliver(job, &letter);
        if (letter.attachment != 0)
            jobs->host.release(jobs->host.context, letter.attachment);
        json_decref(letter.json);
        free(letter.error);
    }
    jobs->letters.count = 0;
}

static void forget(struct jobs *jobs, struct job *job) {
    list_remove(&jobs->finished, &job->link);
    jobs->finished_count--;
    id_map_take(&jobs->by_id, job->id);
    job_set_model(job, 0);
    job_free_events(job);
    json_decref(job->spec);
    json_decref(job->phase_seconds);
    free(job->remark);
    free(job->phase);
    free(job);
}

static void clear_up(struct jobs *jobs, struct job *job) {
    graph_remove_owner(jobs->graph, job->owner);
    if (job->kind->free_state != NULL)
        job->kind->free_state(job->state);
    free(job->state);
    count_uploads(job, false);
    json_decref(job->uploads);
    json_decref(job->storage);
    job_free_workers(job);
    list_remove(&jobs->unfinished, &job->link);
    list_append(&jobs->finished, &job->link);
    if (++jobs->finished_count > JOBS_REMEMBERED)
        forget(jobs, LIST_ITEM(jobs->finished.first, struct job, link));
}

bool jobs_step(struct jobs *jobs, uint64_t now_ms) {
    jobs->now_ms = now_ms;
    if (!jobs->may_start && !jobs->has_ended_jobs && jobs->letters.count == 0)
        return false;
    deliver_letters(jobs);
    list_each (job, &jobs->unfinished, struct job, link) {
        if (jobs->may_start && job->stage == JOB_WAITING && job_staff(job)) {
            job->stage = JOB_RUNNING;
            job->kind->start(job);
            after_callback(job);
        }
        if (job_has_ended(job))
            clear_up(jobs, job);
    }
    jobs->may_start = jobs->has_ended_jobs = false;
    return true;
}

void jobs_tick(struct jobs *jobs, uint64_t now_ms) {
    jobs->now_ms = now_ms;
    list_each (job, &jobs->unfinished, struct job, link) {
        jobs->may_start |= job->stage == JOB_WAITING;
        job->progress.shown_version = job->progress.version;
        uint64_t timeout_ms = (uint64_t)json_get_int(job->spec, "timeout", INT64_MAX);
        if (now_ms - job->submitted_ms >= timeout_ms) {
            struct error error;
            error_set(&error, ERROR_FAILED, "the job ran past its --timeout of %s",
                      format_duration((double)timeout_ms / 1000).text);
            job_fail(job, &error);
        }
    }
}

void jobs_free(struct jobs *jobs) {
    list_each (job, &jobs->unfinished, struct job, link) {
        job->stage = JOB_CANCELLED;
        clear_up(jobs, job);
    }
    deliver_letters(jobs);
    list_each (job, &jobs->finished, struct job, link)
        forget(jobs, job);
    id_map_each (member, &jobs->members, struct member_record)
        member_record_free(member);
    id_map_free(&jobs->members);
    id_map_free(&jobs->by_id);
    array_free(&jobs->letters);
    free(jobs);
}
