/* Jobs as the journal keeps them. A record's members are part of the journal's format. */
#include "scheduler/jobs/record.h"

#include "proto/job_spec.h"
#include "proto/release.h"
#include "scheduler/jobs/kinds.h"

#include <inttypes.h>
#include <sys/param.h>

/* A record without a version is of release 0.1. */
#define RECORD_VERSION 2

static void add_blob(json_t *blobs, int64_t blob) {
    if (blob != 0)
        json_array_append_new(blobs, json_integer(blob));
}

static json_t *list_blobs(const struct job *job) {
    json_t *blobs = json_array(), *value;
    const char *name;
    add_blob(blobs, (int64_t)job->model);
    json_object_foreach (job->kept, name, value)
        add_blob(blobs, json_get_int(value, "blob", 0));
    json_object_foreach (job->uploads, name, value)
        for (size_t i = 0; i < json_array_size(value); i++)
            add_blob(blobs, json_integer_value(json_array_get(value, i)));
    return blobs;
}

static void write_record(const struct job *job, struct job_news *out) {
    json_t *shown = job_spec_shown(job->spec);
    bool has_secrets =
        (!job_has_ended(job) || job_dataset_facts(job) != NULL) && !json_equal(shown, job->spec);
    out->secret_spec = has_secrets ? json_deep_copy(job->spec) : NULL;
    out->record = json_pack(
        "{ss so sb ss ss* ss* sI sI sI sI so* so so so}", "kind", job->kind->name, "spec", shown,
        "has_secrets", has_secrets, "state", job_stage_names[job->stage], "token", job->token,
        "remark", job->remark, "submitted_ms", (json_int_t)job->submitted_ms, "ended_ms",
        (json_int_t)job->ended_ms, "workers",
        (json_int_t)MAX(job->workers.count, job->hiring.expected), "model", (json_int_t)job->model,
        "uploads", json_deep_copy(job->uploads), "kept", json_deep_copy(job->kept), "phases",
        json_deep_copy(job->phase_seconds), "blobs", list_blobs(job));
    json_object_set_new(out->record, "version", json_integer(RECORD_VERSION));
    json_object_set_new(out->record, "dataset", json_deep_copy(job_dataset_facts(job)));
    if (job->history != NULL)
        json_object_set_new(out->record, "history", json_deep_copy(job->history));
}

bool jobs_take_news(struct jobs *jobs, uint64_t id, struct job_news *out) {
    struct job *job = id_map_get(&jobs->by_id, id);
    *out = (struct job_news){0};
    if (job == NULL)
        return false;
    if (job->is_changed)
        write_record(job, out);
    job->is_changed = false;
    out->oldest_event = job->events_dropped;
    out->first_event = MAX(job->events_saved, job->events_dropped);
    out->events = json_array();
    for (size_t i = out->first_event - job->events_dropped; i < job->events.count; i++)
        json_array_append_new(out->events, json_string(job->events.items[i]));
    return true;
}

void jobs_mark_saved(struct jobs *jobs, uint64_t id, uint64_t next_event) {
    struct job *job = id_map_get(&jobs->by_id, id);
    if (job != NULL)
        job->events_saved = next_event;
}

void jobs_skip_ids(struct jobs *jobs, uint64_t last) {
    jobs->last_id = MAX(jobs->last_id, last);
}

static void restore_history(struct job *job, const struct job_news *saved) {
    const json_t *record = saved->record, *entry;
    const char *name, *token = json_get_text(record, "token");
    job->token = token ? xstrdup(token) : NULL;
    job->submitted_ms = MIN((uint64_t)json_get_int(record, "submitted_ms", 0), job->jobs->now_ms);
    job->ended_ms = MAX((uint64_t)json_get_int(record, "ended_ms", 0), job->submitted_ms);
    job->hiring.expected = (size_t)json_get_int(record, "workers", 0);
    json_object_update(job->phase_seconds, json_object_get(record, "phases"));
    job_set_model(job, (blob_id)json_get_int(record, "model", 0));
    json_object_foreach (json_object_get(record, "kept"), name, entry)
        job_keep(job, name, (blob_id)json_get_int(entry, "blob", 0),
                 json_incref(json_object_get(entry, "facts")));
    job->history = json_deep_copy(json_object_get(record, "history"));
    job->events_dropped = saved->first_event;
    for (size_t i = 0; i < json_array_size(saved->events); i++)
        job_add_event(job, xstrdup(json_string_value(json_array_get(saved->events, i))));
    job->events_saved = job->events_dropped + job->events.count;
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

static void resume(struct job *job, const struct job_news *saved) {
    struct error error;
    const struct job_schema *schema = job_schema_find(job->kind->name, &error);
    if (json_get_bool(saved->record, "has_secrets") && saved->secret_spec == NULL) {
        error_set(&error, ERROR_FAILED,
                  "the job's signed URLs were sealed with another cluster key: submit it again");
        job_fail(job, &error);
    } else if (!complete_spec(schema, job->spec, &error)) {
        job_fail(job, &error);
    } else {
        job_warn(job, "the scheduler was restarted");
    }
}

bool jobs_restore(struct jobs *jobs, uint64_t id, const struct job_news *saved, uint64_t now_ms,
                  struct error *error) {
    const char *kind_name = json_get_text(saved->record, "kind"),
               *state = json_get_text(saved->record, "state");
    const struct job_kind *kind = kind_name ? job_kind_find(kind_name) : NULL;
    json_t *spec = saved->secret_spec ? saved->secret_spec : json_object_get(saved->record, "spec");
    if (kind == NULL || state == NULL || !json_is_object(spec))
        return fail(error, "the record of job %" PRIu64 " is damaged", id);
    jobs->now_ms = now_ms;
    jobs_skip_ids(jobs, id);
    struct job *job = job_new(jobs, id, kind, spec, json_object_get(saved->record, "uploads"));
    if (json_object_get(saved->record, "version") == NULL)
        spec_mark_as_of_0_1(job->spec);
    restore_history(job, saved);
    for (int stage = JOB_DONE; stage <= JOB_CANCELLED; stage++)
        if (strcmp(state, job_stage_names[stage]) == 0)
            job->stage = (enum job_stage)stage;
    const json_t *facts = json_object_get(saved->record, "dataset");
    if (kind == &load_job && (facts != NULL || !job_has_ended(job)))
        datasets_add(job, facts);
    if (job_has_ended(job)) {
        job_set_remark(job, json_get_text(saved->record, "remark"));
        job_clear_up(job);
    } else {
        resume(job, saved);
    }
    return true;
}
