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

void job_note_change(struct job *job) {
    job->is_changed = true;
    if (job->jobs->host.changed != NULL)
        job->jobs->host.changed(job->jobs->host.context, job->id);
}

struct job *job_new(struct jobs *jobs, uint64_t id, const struct job_kind *kind, json_t *spec,
                    const json_t *uploads) {
    struct job *job = NEW(struct job);
    *job = (struct job){.id = id,
                        .jobs = jobs,
                        .kind = kind,
                        .spec = json_incref(spec),
                        .uploads = json_deep_copy(uploads),
                        .kept = json_object(),
                        .submitted_ms = jobs->now_ms,
                        .phase_seconds = json_object(),
                        .state = xcalloc(1, kind->state_size)};
    job->owner = graph_add_owner(jobs->graph, id, true, job);
    count_uploads(job, true);
    id_map_put(&jobs->by_id, id, job);
    list_append(&jobs->unfinished, &job->link);
    job_restaff(job);
    job_note_change(job);
    return job;
}

static bool texts_equal(const char *a, const char *b) {
    return a != NULL && b != NULL && strcmp(a, b) == 0;
}

/* A retry after a failure is meant to run again, so a failed job's key is free. */
static struct job *find_repeated(const struct jobs *jobs, const char *token, const char *key) {
    struct job *found = NULL;
    id_map_each (job, &jobs->by_id, struct job)
        if (texts_equal(job->token, token) ||
            (job->stage <= JOB_DONE && texts_equal(json_get_text(job->spec, "job-key"), key)))
            found = job;
    return found;
}

static uint64_t admit(struct jobs *jobs, const struct submission *submission, json_t *spec,
                      struct error *error) {
    const char *key = json_get_text(spec, "job-key");
    const struct job_kind *kind = job_kind_find(submission->kind);
    struct job *job = find_repeated(jobs, submission->token, key);
    if (job != NULL && (job->kind != kind || !job_specs_agree(job->spec, spec))) {
        error_set(error, ERROR_USAGE,
                  "--job-key %s is taken by job %" PRIu64 ", which has other options",
                  key ? key : "", job->id);
        return 0;
    }
    if (job == NULL && jobs->by_id.count - jobs->finished_count >= JOBS_UNFINISHED_MAX) {
        error_set(error, ERROR_UNAVAILABLE, "the scheduler has its limit of %d unfinished jobs",
                  JOBS_UNFINISHED_MAX);
        return 0;
    }
    if (job == NULL) {
        job = job_new(jobs, ++jobs->last_id, kind, spec, submission->uploads);
        job->token = submission->token ? xstrndup(submission->token, NAME_BYTES_MAX) : NULL;
    }
    return job->id;
}

uint64_t jobs_submit(struct jobs *jobs, const struct submission *submission, uint64_t now_ms,
                     struct error *error) {
    const struct job_schema *schema = job_schema_find(submission->kind, error);
    json_t *spec =
        json_is_object(submission->spec) ? json_deep_copy(submission->spec) : json_object();
    jobs->now_ms = now_ms;
    uint64_t id = schema != NULL && job_spec_complete(schema, spec, error)
                      ? admit(jobs, submission, spec, error)
                      : 0;
    json_decref(spec);
    return id;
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

bool jobs_need_worker(const struct jobs *jobs, worker_id id) {
    list_each (job, &jobs->unfinished, struct job, link)
        if (!job->hiring.is_open && job_has_worker(job, id))
            return true;
    return false;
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
    bool is_about_worker = letter->kind == LETTER_WORKER_LOST || letter->kind == LETTER_DRAINING;
    if (job_hiring_hears(job, letter) || job->stage != JOB_RUNNING ||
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
    after_callback(job);
}

static void deliver_letters(struct jobs *jobs) {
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

static void forget(struct jobs *jobs, struct job *job) {
    list_remove(&jobs->finished, &job->link);
    jobs->finished_count--;
    id_map_take(&jobs->by_id, job->id);
    job_set_model(job, 0);
    job_free_events(job);
    json_decref(job->spec);
    json_decref(job->phase_seconds);
    json_decref(job->kept);
    free(job->token);
    free(job->loss);
    free(job->remark);
    free(job->phase);
    free(job);
}

void job_clear_up(struct job *job) {
    struct jobs *jobs = job->jobs;
    graph_remove_owner(jobs->graph, job->owner);
    if (job->kind->free_state != NULL)
        job->kind->free_state(job->state);
    free(job->state);
    count_uploads(job, false);
    json_decref(job->uploads);
    json_decref(job->storage);
    job->uploads = job->storage = NULL;
    job_drop_kept(job);
    job_free_workers(job);
    id_map_free(&job->checks);
    id_map_free(&job->shunned);
    list_remove(&jobs->unfinished, &job->link);
    list_append(&jobs->finished, &job->link);
    if (++jobs->finished_count > JOBS_REMEMBERED)
        forget(jobs, LIST_ITEM(jobs->finished.first, struct job, link));
}

static void go_on_with_workers(struct job *job) {
    bool is_first = job->stage == JOB_WAITING;
    job->stage = JOB_RUNNING;
    job_note_change(job);
    (is_first ? job->kind->start : job->kind->restaffed)(job);
    after_callback(job);
}

bool jobs_step(struct jobs *jobs, uint64_t now_ms) {
    jobs->now_ms = now_ms;
    if (!jobs->may_start && !jobs->has_ended_jobs && jobs->letters.count == 0)
        return false;
    deliver_letters(jobs);
    bool may_start = jobs->may_start;
    jobs->may_start = false;
    list_each (job, &jobs->unfinished, struct job, link) {
        if (may_start && !job_has_ended(job) && job->hiring.is_open && job_hire(job))
            go_on_with_workers(job);
        if (job_has_ended(job))
            job_clear_up(job);
    }
    jobs->has_ended_jobs = false;
    return true;
}

static void remark_on_queueing(struct job *job) {
    enum { SAID_AFTER_TICKS = 1000 / TICK_MS };
    static const char remark[] =
        "queued: other jobs or tasks are using the threads or memory that it needs";
    bool is_queued = graph_owner_is_queued(job->owner);
    if (!is_queued && job->queued_ticks >= SAID_AFTER_TICKS)
        job_set_remark(job, NULL);
    job->queued_ticks = is_queued ? job->queued_ticks + 1 : 0;
    if (job->queued_ticks == SAID_AFTER_TICKS) {
        job_set_remark(job, remark);
        job_say(job, "%s", remark);
    }
}

void jobs_tick(struct jobs *jobs, uint64_t now_ms) {
    jobs->now_ms = now_ms;
    list_each (job, &jobs->unfinished, struct job, link) {
        if (job_has_ended(job))
            continue;
        remark_on_queueing(job);
        jobs->may_start |= job->hiring.is_open;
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
    jobs->host.changed = NULL;
    list_each (job, &jobs->unfinished, struct job, link) {
        job->stage = JOB_CANCELLED;
        job_clear_up(job);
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
