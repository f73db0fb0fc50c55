/* A job's life: submitted, started, cleared up, forgotten. */
#include "scheduler/jobs/internal.h"

#include "common/text.h"
#include "proto/job_spec.h"

#include <inttypes.h>

struct jobs *jobs_new(struct graph *graph, const struct jobs_host *host) {
    struct jobs *jobs = NEW(struct jobs);
    *jobs = (struct jobs){.graph = graph, .host = *host, .retention = {INT64_MAX, INT64_MAX}};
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
    job->is_stored = false;
    if (job->jobs->host.changed != NULL && job->card != NULL)
        job->jobs->host.changed(job->jobs->host.context, job->id);
}

uint64_t jobs_new_unlisted_id(struct jobs *jobs) {
    return OWNER_FIRST_UNLISTED + jobs->unlisted_begun++;
}

static bool texts_equal(const char *a, const char *b) {
    return a != NULL && b != NULL && strcmp(a, b) == 0;
}

static enum priority priority_of(const json_t *spec) {
    for (enum priority priority = PRIORITY_LOW; priority <= PRIORITY_HIGH; priority++)
        if (texts_equal(json_get_text(spec, "priority"), priority_names[priority]))
            return priority;
    return PRIORITY_NORMAL;
}

struct job *job_new(struct jobs *jobs, uint64_t id, const struct job_kind *kind, json_t *spec,
                    const json_t *uploads) {
    struct job *job = NEW(struct job);
    *job = (struct job){.id = id,
                        .card = jobs_find_card(jobs, id),
                        .jobs = jobs,
                        .kind = kind,
                        .priority = priority_of(spec),
                        .spec = json_incref(spec),
                        .uploads = json_deep_copy(uploads),
                        .facts = json_object(),
                        .kept = json_object(),
                        .submitted_ms = jobs->now_ms,
                        .steering.alone_since_ms = jobs->now_ms,
                        .phase_seconds = json_object(),
                        .state = kind->state_size ? xcalloc(1, kind->state_size) : NULL};
    if (job->card != NULL)
        job->card->job = job;
    job->owner = graph_add_owner(jobs->graph, id, true, job);
    count_uploads(job, true);
    id_map_put(&jobs->by_id, id, job);
    list_append(&jobs->unfinished, &job->link);
    job_draw_ticket(job);
    job_open_selection(job);
    job_note_change(job);
    return job;
}

/* A retry after a failure is meant to run again, so a failed job's key is free. So is that of a
 * load whose dataset is gone. */
static bool holds_key(const struct card *card, const char *key) {
    const struct job *job = card->job;
    return texts_equal(card->key, key) &&
           (job == NULL || (job->stage <= JOB_DONE &&
                            (job->kind->naming != NAMING_MAKES_DATASET || job->dataset != NULL)));
}

/* Of several with one key, the latest has run again for the others. */
static const struct card *find_repeated(const struct jobs *jobs, const char *token,
                                        const char *key) {
    const struct card *holder = NULL;
    array_each (card, &jobs->cards) {
        if (texts_equal((*card)->token, token))
            return *card;
        if (holds_key(*card, key))
            holder = *card;
    }
    return holder;
}

bool jobs_have_room(const struct jobs *jobs, struct error *error) {
    return jobs->by_id.count - jobs->finished_count - jobs->group_count < JOBS_UNFINISHED_MAX ||
           fail_as(error, ERROR_UNAVAILABLE, "the scheduler has its limit of %d unfinished jobs",
                   JOBS_UNFINISHED_MAX);
}

static bool admit(struct jobs *jobs, const struct submission *submission, json_t *spec,
                  struct admission *out, struct error *error) {
    const char *key = json_get_text(spec, "job-key");
    const struct job_kind *kind = jobs->host.find_kind(submission->kind);
    const struct card *card = find_repeated(jobs, submission->token, key);
    if (card != NULL && !jobs_have_at_hand(jobs, card->id)) {
        out->kind = ADMITTED_NOT_YET;
        return true;
    }
    struct job *job = card ? jobs_find(jobs, card->id, error) : NULL;
    if (card != NULL && job == NULL)
        return false;
    if (job != NULL && (job->kind != kind || !job_specs_agree(job->spec, spec)))
        return fail_usage(error,
                          "--job-key %s is taken by job %" PRIu64 ", which has other options",
                          key ? key : "", job->id);
    if (job != NULL && texts_equal(card->token, submission->token))
        *out = (struct admission){ADMITTED_REPEAT, job->id};
    else if (job != NULL && !key_admit(job, submission, spec, out, error))
        return false;
    if (out->kind != ADMITTED_NEW && out->kind != ADMITTED_AGAIN)
        return true;
    if (!jobs_have_room(jobs, error) || !datasets_admit(jobs, kind, spec, error))
        return false;
    card_add(jobs, out->job = ++jobs->last_id, submission->token, spec);
    job = job_new(jobs, out->job, kind, spec, submission->uploads);
    job_note_submission(job, submission);
    inventory_open(job);
    if (kind->naming == NAMING_MAKES_DATASET)
        datasets_add(job, NULL);
    if (kind->naming == NAMING_FREES_DATASET)
        datasets_unload(job);
    return true;
}

bool jobs_submit(struct jobs *jobs, const struct submission *submission, uint64_t now_ms,
                 struct admission *out, struct error *error) {
    const struct job_schema *schema = job_schema_find(submission->kind, error);
    json_t *spec =
        json_is_object(submission->spec) ? json_deep_copy(submission->spec) : json_object();
    jobs->now_ms = now_ms;
    *out = (struct admission){ADMITTED_NEW};
    bool ok = schema != NULL && job_spec_complete(schema, spec, error) &&
              admit(jobs, submission, spec, out, error);
    json_decref(spec);
    return ok;
}

void job_free(struct job *job) {
    id_map_take(&job->jobs->by_id, job->id);
    job_set_model(job, 0);
    job_swap_blobs(job, job->inputs, 0);
    inventory_free(job);
    free(job->model_loss);
    event_log_free(&job->log);
    json_decref(job->facts);
    json_decref(job->spec);
    json_decref(job->phase_seconds);
    json_decref(job->kept);
    json_decref(job->history);
    free(job->loss);
    free(job->remark);
    free(job->phase);
    free(job);
}

void job_clear_up(struct job *job) {
    struct jobs *jobs = job->jobs;
    list_remove(&jobs->unfinished, &job->link);
    job_end_groups(job);
    if (job->kind->close != NULL)
        job->kind->close(job);
    reach_check_cancel(job);
    inventory_close(job);
    job_close_steps(job);
    job_release_workers(job);
    id_map_each (member, &jobs->members, struct member_record)
        if (member->promised_to == job)
            member->promised_to = NULL;
    jobs->may_start = true;
    bool is_listed = job->id < OWNER_FIRST_UNLISTED;
    if (job->dataset != NULL) {
        job_leave_dataset(job);
    } else {
        graph_remove_owner(jobs->graph, job->owner);
        if (is_listed)
            job_file_away(job);
    }
    free(job->state);
    count_uploads(job, false);
    json_decref(job->uploads);
    json_decref(job->storage);
    json_decref(job->full_spec);
    job->uploads = job->storage = job->full_spec = NULL;
    job_drop_kept(job);
    job_free_workers(job);
    job_drop_candidates(job);
    id_map_free(&job->shunned);
    array_free(&job->steering.learning_rates);
    free(job->said_remark);
    if (!is_listed)
        job_free(job);
}

static void go_on_with_workers(struct job *job) {
    void (*begin)(struct job *) = job->stage == JOB_WAITING ? job->kind->start : job->kind->resume;
    job->stage = JOB_RUNNING;
    job_note_change(job);
    if (begin != NULL)
        begin(job);
    job_wake(job);
    job_after_callback(job);
}

/* To free all groups of a large search at once would hold up the loop. One that has no steps holds
 * no worker back, and can wait for a later tick. */
static bool puts_off_clearing(const struct job *job) {
    enum { GROUPS_PER_TICK = 8 };
    return job->was_group && job->steps.count == 0 &&
           job->jobs->groups_cleared++ >= GROUPS_PER_TICK;
}

bool jobs_are_clearing_up(const struct jobs *jobs) {
    return jobs->groups_cleared > 0;
}

bool jobs_step(struct jobs *jobs, uint64_t now_ms) {
    jobs->now_ms = now_ms;
    if (!jobs->may_start && !jobs->has_ended_jobs && jobs->inbox.count == 0)
        return false;
    jobs_deliver_inbox(jobs);
    /* The workers of a job that has ended are free for the next. */
    jobs->has_ended_jobs = false;
    list_each (job, &jobs->unfinished, struct job, link) {
        job_advance(job);
        if (job_has_ended(job) && !puts_off_clearing(job))
            job_clear_up(job);
    }
    if (!jobs->may_start || jobs->has_ended_jobs)
        return true;
    jobs->may_start = false;
    jobs_allocate(jobs);
    list_each (job, &jobs->unfinished, struct job, link) {
        if (!job_has_ended(job) && job_take_candidates(job))
            go_on_with_workers(job);
        job_advance(job);
    }
    return true;
}

const char *jobs_broken_invariant(const struct jobs *jobs) {
    list_each (job, &jobs->unfinished, struct job, link) {
        const char *broken = job->stage == JOB_RUNNING && job->kind->broken_invariant != NULL
                                 ? job->kind->broken_invariant(job)
                                 : NULL;
        if (broken != NULL)
            return broken;
    }
    return datasets_broken_invariant(jobs);
}

static void remark_on_queueing(struct job *job) {
    enum { SAID_AFTER_TICKS = 1000 / TICK_MS };
    bool is_queued = job->turn.held > 0 && graph_owner_is_queued(job->owner);
    if (!is_queued && job->queued_ticks >= SAID_AFTER_TICKS)
        job_set_remark(job_leader(job), NULL);
    job->queued_ticks = is_queued ? job->queued_ticks + 1 : 0;
    if (job->queued_ticks == SAID_AFTER_TICKS)
        job_explain_wait(job, "queued: tasks are using the threads or memory that it needs");
}

static void tick_job(struct job *job) {
    struct jobs *jobs = job->jobs;
    remark_on_queueing(job);
    job_tick_turn(job);
    job_tick_steering(job);
    jobs->may_start |= job->selection.is_open && !job->turn.is_resting;
    if (job->kind->tick != NULL && job->stage == JOB_RUNNING && !job->selection.is_open &&
        !job->turn.must_end)
        job->kind->tick(job);
    job->progress.shown_version = job->progress.version;
    uint64_t timeout_ms = (uint64_t)json_get_int(job->spec, "timeout", INT64_MAX);
    if (jobs->now_ms - job->submitted_ms >= timeout_ms) {
        struct error error;
        error_set(&error, ERROR_FAILED, "the job ran past its --timeout of %s%s%s",
                  format_duration((double)timeout_ms / 1000).text, job->remark ? "; " : "",
                  job->remark ? job->remark : "");
        job_fail(job, &error);
    }
}

void jobs_tick(struct jobs *jobs, uint64_t now_ms) {
    enum { RECHECK_PATIENCE_MS = 10000 };
    jobs->now_ms = now_ms;
    cards_tick(jobs);
    jobs->has_ended_jobs |= jobs_are_clearing_up(jobs);
    jobs->groups_cleared = 0;
    if (now_ms > RECHECK_PATIENCE_MS)
        rechecks_expire(jobs, now_ms - RECHECK_PATIENCE_MS);
    list_each (job, &jobs->unfinished, struct job, link)
        if (!job_has_ended(job))
            tick_job(job);
}

void jobs_free(struct jobs *jobs) {
    jobs->host.changed = NULL;
    rechecks_expire(jobs, UINT64_MAX);
    list_each (job, &jobs->unfinished, struct job, link) {
        job->stage = JOB_CANCELLED;
        job_clear_up(job);
    }
    datasets_free(jobs);
    jobs_deliver_inbox(jobs);
    cards_free(jobs);
    jobs_free_members(jobs);
    id_map_free(&jobs->by_id);
    id_map_free(&jobs->damaged);
    array_free(&jobs->inbox);
    free(jobs);
}
