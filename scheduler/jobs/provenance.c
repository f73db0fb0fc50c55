/* A job's record, as users get it: who ran what, on which files, and what came of it.
 * docs/records.md describes its members. */
#include "scheduler/jobs/internal.h"

#include "common/version.h"
#include "proto/job_record.h"
#include "proto/job_spec.h"
#include "scheduler/jobs/details.h"

#include <time.h>

void job_note_facts(struct job *job, json_t *facts) {
    job = job_leader(job);
    json_object_update_new(job->facts, facts);
    job_note_change(job);
}

void job_set_inputs(struct job *job, blob_id inputs, json_t *facts) {
    job = job_leader(job);
    job_swap_blobs(job, job->inputs, inputs);
    job->inputs = inputs;
    job_note_facts(job, facts);
}

blob_id job_inputs(const struct job *job) {
    return job->inputs;
}

static json_t *name_or_none(const char *name) {
    return name
               ? json_readable((struct bytes){(const uint8_t *)name, strnlen(name, NAME_BYTES_MAX)})
               : NULL;
}

void job_note_submission(struct job *job, const struct submission *submission) {
    job_note_facts(job, json_pack("{so* so* ss}", "user", name_or_none(submission->user), "host",
                                  name_or_none(submission->host), "copse", COPSE_RELEASE));
}

void job_note_dataset(struct job *job, const struct job *origin) {
    json_t *options = job_spec_shown(job_spec(job));
    json_object_del(options, "name");
    job_set_inputs(job, origin->inputs,
                   json_pack("{so sO* sO*}", "options", options, "read",
                             json_object_get(origin->facts, "read"), "xgboost",
                             json_object_get(origin->facts, "xgboost")));
}

void job_note_end(struct job *job) {
    json_t *workers = json_array();
    for (size_t i = 0; job->stage != JOB_DONE && i < job->workers.count; i++)
        json_array_append_new(workers,
                              json_pack("{so si}", "name", name_or_none(job->workers.items[i].name),
                                        "threads", (int)job->workers.items[i].threads));
    job_note_facts(job, json_pack("{so}", "workers", workers));
}

json_t *job_describe_origin(const struct job *job) {
    return json_pack(
        "{s{sO* sO*} sO* sI}", "versions", "copse", json_object_get(job->facts, "copse"), "xgboost",
        json_object_get(job->facts, "xgboost"), "read", json_object_get(job->facts, "read"),
        "attempts", (json_int_t)json_get_int(job->log.course.end, "attempts", job_attempts(job)));
}

static json_t *describe_time(uint64_t ms) {
    char text[32];
    struct tm parts;
    strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S",
             gmtime_r(&(time_t){(time_t)(ms / 1000)}, &parts));
    return json_sprintf("%s.%03dZ", text, (int)(ms % 1000));
}

/* The options of the `copse train` that makes the job's model, or NULL. */
static json_t *describe_recipe(const struct job *job, const json_t *options) {
    static const char *const left_out[] = {"model", "checkpoint", "name", "from-record"};
    const json_t *noted = json_object_get(job->facts, "recipe");
    if (noted == NULL && strcmp(job->kind->name, "train") != 0)
        return NULL;
    json_t *recipe = job_spec_work(noted ? noted : options);
    for (size_t i = 0; i < COUNT_OF(left_out); i++)
        json_object_del(recipe, left_out[i]);
    json_object_set(recipe, "workers", json_object_get(noted, "workers"));
    return recipe;
}

static void copy_members(json_t *to, const json_t *from, const char *const *names) {
    for (; *names != NULL; names++)
        json_object_set(to, *names, json_object_get(from, *names));
}

static void add_outcome(const struct job *job, const json_t *entry, json_t *record) {
    const struct course *course = &job->log.course;
    json_t *trials = course_trials(course, job_has_ended(job));
    json_object_set(record, "workers", (json_t *)job_workers_of_record(job));
    copy_members(record, entry,
                 (const char *[]){"recoveries", "handovers", "rows", "features", "rounds",
                                  "best_round", "stopped_early", "metrics", "trial_count", NULL});
    copy_members(record, course->end,
                 (const char *[]){"spread", "objective", "valid_rows", "dropped_rows", "folds",
                                  "importance", "models", "segments", "difference", "requirements",
                                  "passed", "out", "phases", "storage", NULL});
    if (json_array_size(trials) > 0)
        json_object_set(record, "trials", trials);
    json_decref(trials);
    if (json_object_get(entry, "model_sha256") != NULL)
        json_object_set_new(record, "model",
                            json_pack("{sO ss}", "sha256", json_object_get(entry, "model_sha256"),
                                      "format", spec_wants_json_model(job->spec) ? "json" : "ubj"));
}

json_t *job_describe_record(const struct job *job) {
    json_t *entry = job_describe(job),
           *record = json_pack("{si}", RECORD_FORMAT_KEY, RECORD_FORMAT);
    json_t *full = json_object_get(job->facts, "options");
    json_t *options = full ? json_incref(full) : job_spec_shown(job->spec);
    json_t *recipe = describe_recipe(job, options);
    copy_members(record, entry,
                 (const char *[]){"job", "kind", "state", "message", "user", "host", "tags", "key",
                                  "seconds", NULL});
    json_object_update_new(
        record,
        json_pack("{so so* so ss* so* so* sO*}", "submitted", describe_time(job->submitted_ms),
                  "ended", job_has_ended(job) ? describe_time(job->ended_ms) : NULL, "options",
                  options, "dataset", spec_dataset(job->spec), "command",
                  recipe ? job_spec_command("train", recipe) : NULL, "recipe", recipe,
                  "init_sha256", json_object_get(job->facts, "init_sha256")));
    json_object_update_new(record, job_describe_origin(job));
    add_outcome(job, entry, record);
    json_decref(entry);
    return record;
}
