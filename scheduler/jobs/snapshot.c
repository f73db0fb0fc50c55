/* Jobs as the journal keeps them. A record's members are part of the journal's format. */
#include "scheduler/jobs/internal.h"

#include "proto/job_spec.h"
#include "scheduler/jobs/details.h"

#include <sys/param.h>

/* A record without a version is of release 0.1. */
#define SNAPSHOT_VERSION 2

static void add_blob(json_t *blobs, int64_t blob) {
    if (blob != 0)
        json_array_append_new(blobs, json_integer(blob));
}

json_t *job_snapshot_blobs(const json_t *record) {
    json_t *blobs = json_array(), *value;
    const char *name;
    add_blob(blobs, json_get_int(record, "model", 0));
    add_blob(blobs, json_get_int(record, "inventory", 0));
    add_blob(blobs, json_get_int(record, "input_list", 0));
    json_object_foreach (json_object_get(record, "kept"), name, value)
        add_blob(blobs, json_get_int(value, "blob", 0));
    json_object_foreach (json_object_get(record, "uploads"), name, value)
        for (size_t i = 0; i < json_array_size(value); i++)
            add_blob(blobs, json_integer_value(json_array_get(value, i)));
    return blobs;
}

/* With these, a scheduler that starts need not read the job's events. */
static json_t *describe_card(const struct job *job) {
    json_t *entry = job_describe(job);
    json_t *members =
        json_pack("{so sI sI}", "entry", json_deep_copy(entry), "kept_from_ms",
                  (json_int_t)job->card->kept_from_ms, "kept_bytes", (json_int_t)job->card->bytes);
    json_decref(entry);
    return members;
}

/* A message may quote bytes that are not UTF-8, for which jansson would refuse the whole record. */
static json_t *readable_or_none(const char *message) {
    return message ? json_readable(bytes_of_text(message)) : NULL;
}

static void write_record(const struct job *job, struct job_news *out) {
    json_t *shown = job_spec_shown(job->spec);
    bool has_secrets =
        (!job_has_ended(job) || job_dataset_facts(job) != NULL) && !json_equal(shown, job->spec);
    out->secret_spec = has_secrets ? json_deep_copy(job->spec) : NULL;
    out->record =
        json_pack("{ss so sb ss ss* so* sI sI sI sI so* so so}", "kind", job->kind->name, "spec",
                  shown, "has_secrets", has_secrets, "state", job_stage_names[job->stage], "token",
                  job->card->token, "remark", readable_or_none(job->remark), "submitted_ms",
                  (json_int_t)job->submitted_ms, "ended_ms", (json_int_t)job->ended_ms, "workers",
                  (json_int_t)MAX(job->workers.count, job->selection.expected), "model",
                  (json_int_t)job->model, "uploads", json_deep_copy(job->uploads), "kept",
                  json_deep_copy(job->kept), "phases", json_deep_copy(job->phase_seconds));
    json_object_update_new(out->record,
                           json_pack("{so* sI so*}", "inputs", json_deep_copy(job->inventory.facts),
                                     "inventory", (json_int_t)job->inventory.files, "model_loss",
                                     readable_or_none(job->model_loss)));
    json_object_update_new(out->record, json_pack("{so sI sI}", "facts", json_deep_copy(job->facts),
                                                  "input_list", (json_int_t)job->inputs,
                                                  "recoveries", (json_int_t)job->recoveries));
    if (job->card->is_filed)
        json_object_update_new(out->record, describe_card(job));
    json_object_set_new(out->record, "blobs", job_snapshot_blobs(out->record));
    json_object_set_new(out->record, "version", json_integer(SNAPSHOT_VERSION));
    json_object_set_new(out->record, "is_paused", json_boolean(job->is_paused));
    json_object_set_new(out->record, "dataset", json_deep_copy(job_dataset_facts(job)));
    if (job->history != NULL)
        json_object_set_new(out->record, "history", json_deep_copy(job->history));
}

bool jobs_take_news(struct jobs *jobs, uint64_t id, struct job_news *out) {
    const struct card *card = jobs_find_card(jobs, id);
    struct job *job = card ? card->job : NULL;
    *out = (struct job_news){.events = card && !job ? json_array() : NULL};
    if (job == NULL)
        return card != NULL;
    if (job->is_changed)
        write_record(job, out);
    out->replaces_events = job->log.was_thinned;
    out->events = event_log_since(&job->log, out->replaces_events ? 0 : job->events_saved);
    out->next_event = job->log.next;
    job->is_changed = job->log.was_thinned = false;
    return true;
}

void jobs_mark_saved(struct jobs *jobs, uint64_t id, uint64_t next_event) {
    struct job *job = id_map_get(&jobs->by_id, id);
    if (job == NULL)
        return;
    job->events_saved = MAX(job->events_saved, next_event);
    job->is_stored = !job->is_changed && job->events_saved == job->log.next;
}

void jobs_mark_unsaved(struct jobs *jobs, uint64_t id, bool replaced_events) {
    struct job *job = id_map_get(&jobs->by_id, id);
    if (job == NULL)
        return;
    job->log.was_thinned |= replaced_events;
    job_note_change(job);
}

const char *uploaded_for(const json_t *uploads, blob_id blob) {
    const char *option;
    const json_t *blobs;
    json_object_foreach ((json_t *)uploads, option, blobs)
        for (size_t i = 0; i < json_array_size(blobs); i++)
            if ((blob_id)json_integer_value(json_array_get(blobs, i)) == blob)
                return option;
    return NULL;
}

bool job_needs_blob(const struct jobs *jobs, uint64_t id, blob_id blob) {
    const struct job *job = id_map_get(&jobs->by_id, id);
    if (job_has_ended(job))
        return job->stage == JOB_DONE && job->model == blob;
    return uploaded_for(job->uploads, blob) != NULL;
}

void jobs_on_unsaved(struct jobs *jobs, uint64_t id, const struct error *error) {
    struct job *job = id_map_get(&jobs->by_id, id);
    if (job == NULL)
        return;
    struct error cause = *error;
    error_prefix(&cause, "the scheduler cannot keep %s",
                 job->stage == JOB_DONE ? "the model" : "an uploaded file");
    if (job->stage == JOB_DONE) {
        event_log_retract(&job->log);
        job->stage = JOB_RUNNING;
    }
    job_fail(job, &cause);
}

void jobs_on_unkept(struct jobs *jobs, uint64_t id, const struct error *error) {
    struct job *job = id_map_get(&jobs->by_id, id);
    if (job == NULL || job_has_ended(job) || job->was_warned_unkept)
        return;
    job->was_warned_unkept = true;
    job_warn(job, "the scheduler cannot keep a checkpoint, so a fault would cost more: %s",
             error->message);
}
