#include "scheduler/kinds/scoring.h"

#include "proto/job_options.h"
#include "proto/steps/score_report.h"

static void take_model(struct job *job, struct step_result *result) {
    struct scoring *scoring = job_state(job);
    struct step_input *model = result->context;
    if (model->task == 0)
        model->task = job_add_blob(job, result->product, LIFETIME_JOB);
    scoring->checked_models++;
}

static void check_models(struct job *job, struct scoring *scoring, size_t count, bool owns_folder) {
    static const struct step_hooks hooks = {take_model};
    for (size_t i = scoring->models.count; i < count; i++)
        array_push(&scoring->models, (struct step_input){job_add_blob(
                                         job, job_upload(job, "model", i), LIFETIME_JOB)});
    scoring->checked_models = 0;
    for (size_t i = 0; i < count; i++)
        job_add_step(job,
                     &(struct job_step){STEP_CALL(MODEL, i, scoring->models.items[i], owns_folder),
                                        job_worker_at(job, i % job_worker_count(job))->id, &hooks,
                                        &scoring->models.items[i]});
}

static void tell_warnings(struct job *job, const struct score_report *total) {
    const char *text;
    const json_t *value;
    json_object_foreach (total->warnings, text, value)
        if (json_object_get(total->withdrawn, text) == NULL)
            job_warn(job, "%s", text);
    json_object_foreach (total->unseen, text, value)
        job_warn(job,
                 "column \"%s\": %s value%s not among the model's categories, and taken as missing",
                 text, format_count(json_integer_value(value)).text,
                 json_integer_value(value) == 1 ? " is" : "s are");
}

/* A report may have a count for every column. Adding up a thousand at the end, or even freeing
 * them, would hold up the scheduler. */
static void count_share(struct scoring *scoring, struct share *share) {
    const struct score_report *report = share->report.record;
    if (scoring->total.unseen == NULL)
        scoring->total = score_report_empty();
    score_report_add(&scoring->total, report);
    json_object_clear(report->unseen);
    share->is_counted = true;
}

static void summarise(struct job *job, struct scoring *scoring) {
    const struct score_report *total = &scoring->total;
    if (total->rows == 0) {
        job_fail(job, &(struct error){ERROR_FAILED, "there are no rows to score"});
        return;
    }
    scoring->summary =
        json_pack("{sO sI sI}", "unseen", total->unseen, "rows", (json_int_t)total->rows,
                  "dropped_rows", (json_int_t)total->dropped_rows);
    tell_warnings(job, total);
}

bool scoring_advance(struct job *job, enum step step, size_t model_count, bool owns_folder) {
    struct scoring *scoring = job_state(job);
    struct scan *scan = &scoring->scan;
    /* A share that is scored again after all have been is no headway. */
    scan->forgives_losses = scoring->summary == NULL;
    scan->wants_gpus = spec_wants_gpus(job_spec(job));
    if (scoring->checked_models < model_count)
        check_models(job, scoring, model_count, owns_folder);
    if (!scan->is_listed)
        scan_list(job, scan);
    if (job_must_wait(job))
        return false;
    scoring->scores.count = 0;
    array_each (item, &scan->shares) {
        struct share *share = *item;
        if (share_is_due(job, share)) {
            struct score_arguments arguments = {share_order(job, share),
                                                {scoring->models.items, model_count}};
            share_read(job, share, (struct step_call){step, &arguments}, NULL);
        }
        if (share_is_read(share) && !share->is_counted)
            count_share(scoring, share);
        array_push(&scoring->scores, (struct step_input){share->task});
    }
    if (!scan_is_read(scan)) {
        job_phase(job, "predict");
        return false;
    }
    if (scoring->summary == NULL)
        summarise(job, scoring);
    return !job_must_wait(job);
}

void scoring_resume(struct job *job) {
    scan_reassign(job, &((struct scoring *)job_state(job))->scan);
}

void scoring_close(struct job *job) {
    struct scoring *scoring = job_state(job);
    scan_free(&scoring->scan);
    array_free(&scoring->models);
    array_free(&scoring->scores);
    json_decref(scoring->summary);
    score_report_free(&scoring->total);
}

const char *scoring_broken_invariant(struct job *job) {
    return scan_broken_invariant(&((struct scoring *)job_state(job))->scan);
}
