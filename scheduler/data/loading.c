/* From LISTED to SCHEMA: spooling the shares, and agreeing on what their columns are. */
#include "scheduler/data/stages.h"

#include <stdio.h>

enum { TYPE_PASSES_MAX = 3 };

/* `worker_unread_bytes` is all that the share's worker has yet to spool. */
static void spool_share(struct job *job, const struct dataset *dataset, struct share *share,
                        double worker_unread_bytes) {
    const struct dataset_terms *terms = &dataset->work.terms;
    struct replica *replica = replicas_choose(share->replicas, job, share->worker);
    uint64_t earlier_number = share->number;
    share->number = ++share->scan->last_number;
    share->copied_run = replica ? replica->run : 0;
    if (replica != NULL) {
        replica->uses++;
        share_read(
            job, share,
            STEP_CALL(COPY, share->number, job_address_of(job, replica->worker), replica->run),
            terms->reading_spec);
        return;
    }
    task_id model = dataset->model_of_0_1 ? dataset->model_of_0_1 : terms->reading_model;
    share_read(job, share,
               STEP_CALL(LOAD, share_order(job, share), share->number, earlier_number, {model},
                         {dataset->types}, worker_unread_bytes),
               terms->reading_spec);
}

static void start_loads(struct job *job, struct dataset *dataset) {
    double *unread_bytes = xcalloc(job_worker_count(job), sizeof(double));
    array_each (share, &dataset->scan.shares)
        if (!share_is_read(*share) && !share_is_of_frame(*share))
            unread_bytes[job_worker_index(job, (*share)->worker)] += share_bytes(*share);
    array_each (share, &dataset->scan.shares)
        if (share_is_due(job, *share))
            spool_share(job, dataset, *share,
                        unread_bytes[job_worker_index(job, (*share)->worker)]);
    free(unread_bytes);
}

static bool has_shares_to_start(const struct dataset *dataset) {
    array_each (share, &dataset->scan.shares)
        if ((*share)->task == 0)
            return true;
    return false;
}

void stage_load(struct job *job, struct dataset *dataset) {
    job_phase(job, "load");
    if (has_shares_to_start(dataset))
        start_loads(job, dataset);
    if (scan_is_read(&dataset->scan))
        dataset_move_on(dataset, DATASET_LOADED);
}

/* Numbers the rows in the order of the listing, which is the same on any workers. */
static void assign_shares(const struct job *job, struct dataset *dataset) {
    ARRAY(struct row_count) before = {0};
    array_each (plan, &dataset->workers)
        worker_plan_forget_shares(plan);
    array_each (share, &dataset->scan.shares) {
        const struct load_report *report = (*share)->report.record;
        struct worker_plan *plan = &dataset->workers.items[job_worker_index(job, (*share)->worker)];
        while (before.count < report->sets.count)
            array_push(&before, (struct row_count){0});
        while (plan->spooled.count < report->sets.count)
            array_push(&plan->spooled, (struct row_count){0});
        struct row_count *copy = xmemdup(before.items, before.count * sizeof(*copy));
        array_push(&plan->shares, (struct spooled_share){(*share)->number, {copy, before.count}});
        for (size_t set = 0; set < report->sets.count; set++) {
            before.items[set].rows += report->sets.items[set].rows;
            plan->spooled.items[set].rows += report->sets.items[set].rows;
        }
        plan->spooled_bytes += report->spooled_bytes;
    }
    array_each (plan, &dataset->workers)
        while (plan->spooled.count < before.count)
            array_push(&plan->spooled, (struct row_count){0});
    array_free(&before);
}

static void read_again(struct job *job, struct dataset *dataset, blob_id types) {
    dataset->work.schema = 0;
    dataset_unload(job, dataset);
    job_release_task(job, &dataset->types);
    dataset->types = job_add_blob(job, types, LIFETIME_JOB);
    if (++dataset->type_passes >= TYPE_PASSES_MAX)
        job_fail(job, &(struct error){ERROR_FAILED, "the types of the columns do not settle"});
    else
        job_say(job, "reading again, now that the types of all columns are known");
}

/* The first member in which they differ, or NULL. */
static const char *difference(const json_t *before, const json_t *now) {
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)before, name, value)
        if (!json_equal(value, json_object_get(now, name)))
            return name;
    return NULL;
}

static bool has_moved_rows(const struct dataset *dataset) {
    array_each (plan, &dataset->workers)
        if (plan->moved != 0)
            return true;
    return false;
}

static void drop_what_does_not_fit(struct job *job, struct dataset *dataset,
                                   const struct schema_report *schema) {
    const char *changed = difference(dataset->binning, schema->binning);
    if (changed != NULL) {
        job_say(job, "rebuilding the bins from the spool, as %s is not what they were made for",
                changed);
        job_release_task(job, &dataset->cuts);
        dataset->bins = 0;
    }
    /* Rows that have moved carry their labels as class numbers. */
    bool has_stale_labels =
        has_moved_rows(dataset) && strcmp(schema->classes, dataset->classes.text) != 0;
    if (has_stale_labels && changed == NULL)
        job_say(job, "rebuilding from the spool, as rows have moved with other classes");
    if (changed != NULL || has_stale_labels)
        dataset_fall_back(job, dataset, DATASET_SCHEMA);
    json_decref(dataset->binning);
    dataset->binning = json_incref(schema->binning);
    snprintf(dataset->classes.text, sizeof(dataset->classes.text), "%s", schema->classes);
}

static void take_schema(struct job *job, struct step_result *result) {
    struct dataset *dataset = result->context;
    if (result->product != 0) {
        read_again(job, dataset, result->product);
        return;
    }
    dataset->type_passes = 0;
    if (dataset->state == DATASET_LOADED)
        dataset_move_on(dataset, DATASET_SCHEMA);
    if (!dataset->work.terms.keeps_bins)
        drop_what_does_not_fit(job, dataset, REPORT_OF(SCHEMA, result));
    dataset->work.schema_report = decoded_take(&result->report);
    assign_shares(job, dataset);
}

static bool take_refusal(struct job *job, void *context, const struct error *error) {
    const struct dataset *dataset = context;
    if (error_is_loss(error))
        return false;
    dataset->work.terms.refused(job, error);
    return true;
}

void stage_schema(struct job *job, struct dataset *dataset) {
    static const struct step_hooks hooks = {take_schema, .failed = take_refusal};
    const struct dataset_terms *terms = &dataset->work.terms;
    struct merge *summaries = &dataset->summaries;
    if (!terms->is_reused)
        job_phase(job, "load");
    if (summaries->parts.count == 0)
        array_each (share, &dataset->scan.shares)
            merge_add(summaries, (*share)->task, (*share)->worker);
    if (!merge_reduce(job, summaries, STEP_MERGE_SUMMARIES, 0, terms->spec))
        return;
    dataset->work.schema = job_add_step(
        job, &(struct job_step){STEP_CALL(SCHEMA, {terms->schema_model},
                                          {summaries->inputs.items, summaries->inputs.count},
                                          dataset->types != 0, terms->is_quiet),
                                .hooks = &hooks, .context = dataset, .spec = terms->spec});
}
