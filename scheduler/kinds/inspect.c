/* An inspection: list -> summarise each share -> merge. As in training, text files may have to be
 * read once more when the types of all columns are known. */
#include "scheduler/data/merge.h"
#include "scheduler/data/scan.h"
#include "scheduler/kinds/kinds.h"

struct inspect {
    struct scan scan;
    struct merge summaries;
    task_id types;
    json_t *problems, *warnings;
};

static void start(struct job *job) {
    *(struct inspect *)job_state(job) = (struct inspect){{.may_cut = true, .forgives_losses = true},
                                                         .problems = json_array(),
                                                         .warnings = json_array()};
}

/* A second pass finds much of what the first did. */
static void add_new(json_t *texts, const json_t *more) {
    size_t index;
    json_t *text;
    json_array_foreach (more, index, text)
        if (json_is_string(text) && !json_has_text(texts, json_string_value(text)))
            json_array_append(texts, text);
}

static void take_report(struct job *job, struct step_result *result) {
    const struct inspection_report *report = REPORT_OF(MERGE_INSPECTIONS, result);
    struct inspect *state = job_state(job);
    add_new(state->problems, report->problems);
    add_new(state->warnings, report->warnings);
    merge_clear(job, &state->summaries);
    if (result->product != 0) {
        job_release_task(job, &state->types);
        state->types = job_add_blob(job, result->product, LIFETIME_JOB);
        scan_unread_all(job, &state->scan);
        return;
    }
    json_t *summary = report->details ? json_deep_copy(report->details) : json_object();
    json_object_update_new(summary,
                           json_pack("{sO sO sI sI}", "problems", state->problems, "warnings",
                                     state->warnings, "files", (json_int_t)state->scan.files,
                                     "bytes", (json_int_t)state->scan.bytes));
    job_finish(job, summary);
}

static void merge_summaries(struct job *job, struct inspect *state) {
    static const struct step_hooks hooks = {take_report};
    struct merge *summaries = &state->summaries;
    if (summaries->parts.count == 0)
        array_each (share, &state->scan.shares)
            merge_add(summaries, (*share)->task, (*share)->worker);
    if (merge_reduce(job, summaries, STEP_MERGE_SUMMARIES, 0, NULL))
        job_add_step(
            job, &(struct job_step){STEP_CALL(MERGE_INSPECTIONS,
                                              {summaries->inputs.items, summaries->inputs.count},
                                              state->types != 0),
                                    .hooks = &hooks});
}

static void advance(struct job *job) {
    struct inspect *state = job_state(job);
    if (!state->scan.is_listed) {
        scan_list(job, &state->scan);
        return;
    }
    job_phase(job, "read");
    array_each (share, &state->scan.shares)
        if (share_is_due(job, *share))
            share_read(job, *share, STEP_CALL(INSPECT, share_order(job, *share), {state->types}),
                       NULL);
    if (scan_is_read(&state->scan))
        merge_summaries(job, state);
}

static void resume(struct job *job) {
    struct inspect *state = job_state(job);
    merge_clear(job, &state->summaries);
    scan_reassign(job, &state->scan);
}

static void close_state(struct job *job) {
    struct inspect *state = job_state(job);
    scan_free(&state->scan);
    merge_free(&state->summaries);
    json_decref(state->problems);
    json_decref(state->warnings);
}

static const char *broken_invariant(struct job *job) {
    return scan_broken_invariant(&((struct inspect *)job_state(job))->scan);
}

const struct job_kind inspect_job = {"inspect",
                                     sizeof(struct inspect),
                                     start,
                                     advance,
                                     resume,
                                     .close = close_state,
                                     .broken_invariant = broken_invariant};
