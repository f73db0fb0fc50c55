/* Jobs from their records in the journal. Damage costs only what was damaged. */
#include "scheduler/jobs/internal.h"

#include "proto/job_spec.h"
#include "proto/release.h"

#include <math.h>
#include <sys/param.h>

void jobs_skip_ids(struct jobs *jobs, uint64_t last) {
    jobs->last_id = MAX(jobs->last_id, last);
}

void jobs_skip_damaged(struct jobs *jobs, uint64_t id) {
    id_map_put(&jobs->damaged, id, jobs);
}

bool job_snapshot_is_sound(const json_t *record) {
    const char *kind = json_get_text(record, "kind");
    return kind != NULL && job_schema_find(kind, &(struct error){0}) != NULL &&
           json_get_text(record, "state") != NULL &&
           json_is_object(json_object_get(record, "spec"));
}

/* NULL if the blob that the member names is whole, or if it names none. */
static const char *damage_of(const struct job_damage *damage, const json_t *object,
                             const char *member) {
    return id_map_get(damage->blobs, (blob_id)json_get_int(object, member, 0));
}

static void restore_blobs(struct job *job, const json_t *record, const struct job_damage *damage) {
    const char *name, *loss = damage_of(damage, record, "model");
    const json_t *entry;
    if (loss == NULL) {
        job_set_model(job, (blob_id)json_get_int(record, "model", 0));
        loss = json_get_text(record, "model_loss");
    }
    job->model_loss = loss && job_has_ended(job) ? xstrdup(loss) : NULL;
    if (damage_of(damage, record, "inventory") == NULL)
        inventory_set_files(job, (blob_id)json_get_int(record, "inventory", 0));
    if (damage_of(damage, record, "input_list") == NULL)
        job_set_inputs(job, (blob_id)json_get_int(record, "input_list", 0), json_object());
    json_object_foreach (json_object_get(record, "kept"), name, entry)
        if (damage_of(damage, entry, "blob") == NULL)
            job_keep(job, name, (blob_id)json_get_int(entry, "blob", 0),
                     json_incref(json_object_get(entry, "facts")));
}

static void restore_history(struct job *job, const struct job_news *saved) {
    const json_t *record = saved->record;
    /* A job of release 0.1 has none, so its age counts from the upgrade. */
    job->card->kept_from_ms = (uint64_t)json_get_int(record, "kept_from_ms", 0);
    job->recoveries = json_get_int(record, "recoveries", 0);
    json_object_update(job->facts, json_object_get(record, "facts"));
    job->submitted_ms = MIN((uint64_t)json_get_int(record, "submitted_ms", 0), job->jobs->now_ms);
    job->ended_ms = MAX((uint64_t)json_get_int(record, "ended_ms", 0), job->submitted_ms);
    job->is_paused = json_get_bool(record, "is_paused");
    job->selection.expected = (size_t)json_get_int(record, "workers", 0);
    json_object_update(job->phase_seconds, json_object_get(record, "phases"));
    job->inventory.facts = json_deep_copy(json_object_get(record, "inputs"));
    job->history = json_deep_copy(json_object_get(record, "history"));
    event_log_restore(&job->log, saved->events);
    job->events_saved = job->log.next;
    job->stage = job_stage_named(json_get_text(record, "state"));
}

/* All are written again, in place of the damaged ones. A follower needs the last. */
static void mend_events(struct job *job) {
    json_t *last = json_incref(job->log.course.end);
    const char *end = job->stage == JOB_DONE ? "done" : "failed";
    if (last != NULL)
        event_log_retract(&job->log);
    job->events_saved = 0;
    job->log.was_thinned = true;
    job_warn(job, "some of the job's events were damaged in the journal, and are left out");
    json_t *fields = last ? last : json_object();
    if (job->stage > JOB_DONE && json_object_size(fields) == 0)
        json_object_update_new(fields,
                               json_pack("{si ss}", "status",
                                         job->stage == JOB_FAILED ? ERROR_FAILED : ERROR_CANCELLED,
                                         "message", job->remark ? job->remark : ""));
    if (job_has_ended(job))
        job_emit(job, end, json_incref(fields));
    json_decref(fields);
}

/* Fails if a file that the client uploaded is lost. Anything else can be made again. */
static bool check_damage(const json_t *record, const struct job_damage *damage,
                         struct error *error) {
    json_t *blobs = job_snapshot_blobs(record);
    *error = (struct error){ERROR_NONE};
    const char *option = NULL;
    for (size_t i = 0; option == NULL && i < json_array_size(blobs); i++) {
        blob_id blob = (blob_id)json_integer_value(json_array_get(blobs, i));
        const char *why = id_map_get(damage->blobs, blob);
        if (why == NULL)
            continue;
        error_set(error, ERROR_FAILED, "%s", why);
        option = uploaded_for(json_object_get(record, "uploads"), blob);
    }
    json_decref(blobs);
    return option == NULL ||
           fail_in(error, "the scheduler's copy of --%s is lost, so submit the job again", option);
}

/* The mark is no option, so the checks must not see it. */
static bool complete_spec(const struct job_schema *schema, json_t *spec, struct error *error) {
    bool is_marked = spec_is_of_0_1(spec);
    json_object_del(spec, SPEC_RELEASE);
    bool ok = job_spec_complete(schema, spec, error);
    if (is_marked)
        spec_mark_as_of_0_1(spec);
    return ok;
}

static void resume(struct job *job, const struct job_news *saved, const struct error *loss) {
    struct error error;
    const struct job_schema *schema = job_schema_find(job->kind->name, &error);
    if (json_get_bool(saved->record, "has_secrets") && saved->secret_spec == NULL) {
        error_set(&error, ERROR_FAILED,
                  "the job's signed URLs or code were sealed with another cluster key: submit it "
                  "again");
        job_fail(job, &error);
    } else if (!complete_spec(schema, job->spec, &error)) {
        job_fail(job, &error);
    } else {
        double down_since =
            fmax(job->log.course.latest_seconds, json_get_number(job->history, "seconds", 0));
        job_emit(job, "warning",
                 json_pack("{ss sf}", "message", "the scheduler was restarted", "down_since",
                           fmin(down_since, job_seconds(job))));
        if (loss->code != ERROR_NONE)
            job_warn(job, "%s; the work that it held is done again", loss->message);
    }
}

void jobs_restore(struct jobs *jobs, uint64_t id, const struct job_news *saved,
                  const struct job_damage *damage, uint64_t now_ms) {
    const json_t *record = saved->record, *facts = json_object_get(record, "dataset");
    const struct job_kind *kind = jobs->host.find_kind(json_get_text(record, "kind"));
    json_t *spec = saved->secret_spec ? saved->secret_spec : json_object_get(record, "spec");
    struct error loss;
    bool has_uploads = check_damage(record, damage, &loss);
    jobs->now_ms = now_ms;
    jobs_skip_ids(jobs, id);
    if (jobs_find_card(jobs, id) == NULL)
        card_add(jobs, id, json_get_text(record, "token"), spec);
    struct job *job =
        job_new(jobs, id, kind, spec, has_uploads ? json_object_get(record, "uploads") : NULL);
    if (json_object_get(record, "version") == NULL)
        spec_mark_as_of_0_1(job->spec);
    restore_history(job, saved);
    restore_blobs(job, record, damage);
    if (job_has_ended(job))
        job_set_remark(job, json_get_text(record, "remark"));
    if (damage->lacks_events)
        mend_events(job);
    if (kind->naming == NAMING_MAKES_DATASET && (facts != NULL || !job_has_ended(job)))
        datasets_add(job, facts);
    if (job_has_ended(job))
        job_clear_up(job);
    else if (has_uploads)
        resume(job, saved, &loss);
    else
        job_fail(job, &loss);
}
