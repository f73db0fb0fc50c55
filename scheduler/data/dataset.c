/* A dataset's states: the moves between them, and what each undoes. */
#include "scheduler/data/stages.h"

#include <assert.h>

#define TO(state) (1U << DATASET_##state)
/* It goes back to LISTED when a share has to be read again, and to SCHEMA when the workers, the
 * bins or the classes have changed, or the matrices are gone. */
static const unsigned legal_moves[DATASET_STATE_COUNT] = {
    [DATASET_EMPTY] = TO(LISTED),
    [DATASET_LISTED] = TO(LOADED),
    [DATASET_LOADED] = TO(SCHEMA) | TO(LISTED),
    [DATASET_SCHEMA] = TO(BINNED) | TO(LISTED),
    [DATASET_BINNED] = TO(PLACED) | TO(SCHEMA) | TO(LISTED),
    [DATASET_PLACED] = TO(BUILT) | TO(SCHEMA) | TO(LISTED),
    [DATASET_BUILT] = TO(PLACED) | TO(SCHEMA) | TO(LISTED),
};

void dataset_move_on(struct dataset *dataset, enum dataset_state state) {
    assert(legal_moves[dataset->state] & (1U << state));
    dataset->state = state;
}

struct dataset *dataset_new(void) {
    struct dataset *dataset = NEW(struct dataset);
    dataset->scan.may_cut = true;
    return dataset;
}

static task_id copy_value(struct job *job, const struct job *source_job, task_id value) {
    return job_add_blob(job, job_blob_of(source_job, value), LIFETIME_JOB);
}

struct dataset *dataset_copy(struct job *job, const struct job *source_job,
                             const struct dataset *source) {
    struct dataset *dataset = NEW(struct dataset);
    *dataset = (struct dataset){.state = DATASET_LISTED,
                                .stamp = source->stamp,
                                .types = copy_value(job, source_job, source->types),
                                .model_of_0_1 = copy_value(job, source_job, source->model_of_0_1),
                                .fold_column = json_incref(source->fold_column),
                                .binning = json_incref(source->binning),
                                .cuts = copy_value(job, source_job, source->cuts),
                                .bins = source->bins};
    scan_copy(job, &dataset->scan, source_job, &source->scan);
    return dataset;
}

void worker_plan_forget_shares(struct worker_plan *plan) {
    array_each (share, &plan->shares)
        free((struct row_count *)share->rows_before.items);
    array_free(&plan->shares);
    array_free(&plan->spooled);
    plan->spooled_bytes = 0;
}

static void free_worker_plans(struct dataset *dataset) {
    array_each (plan, &dataset->workers) {
        worker_plan_forget_shares(plan);
        array_free(&plan->kept);
    }
    array_free(&dataset->workers);
}

static void free_work(struct dataset_work *work) {
    decoded_free(&work->schema_report);
    merge_free(&work->results);
    shuffle_free(work->shuffle);
    *work = (struct dataset_work){0};
}

void dataset_destroy(struct dataset *dataset) {
    if (dataset == NULL)
        return;
    free_work(&dataset->work);
    free_worker_plans(dataset);
    scan_free(&dataset->scan);
    merge_free(&dataset->summaries);
    json_decref(dataset->fold_column);
    json_decref(dataset->binning);
    free(dataset);
}

void dataset_fall_back(struct job *job, struct dataset *dataset, enum dataset_state state) {
    if (dataset->matrices != 0 && state < DATASET_BUILT) {
        job_evict(job);
        dataset->matrices = 0;
    }
    if (dataset->state <= state)
        return;
    if (state < DATASET_PLACED)
        array_each (plan, &dataset->workers)
            job_release_task(job, &plan->moved);
    if (state < DATASET_LOADED)
        merge_clear(job, &dataset->summaries);
    dataset_move_on(dataset, state);
}

void dataset_unload(struct job *job, struct dataset *dataset) {
    dataset_fall_back(job, dataset, DATASET_LISTED);
    scan_unread_all(job, &dataset->scan);
}

bool dataset_needs_files(const struct job *job, const struct dataset *dataset) {
    array_each (share, &dataset->scan.shares)
        if ((*share)->task == 0 && !share_has_replica(job, *share))
            return true;
    return false;
}

static void end_work(struct job *job, struct dataset *dataset) {
    merge_clear(job, &dataset->work.results);
    free_work(&dataset->work);
    /* A shuffle that was cut short has left the counts of rows half changed. */
    if (dataset->state == DATASET_BINNED)
        dataset_fall_back(job, dataset, DATASET_SCHEMA);
}

void dataset_leave(struct job *job, struct dataset *dataset) {
    end_work(job, dataset);
    array_each (share, &dataset->scan.shares)
        if (!share_is_read(*share))
            share_unread(job, *share);
}

static bool has_same_workers(const struct job *job, const struct dataset *dataset) {
    bool is_same = dataset->workers.count == job_worker_count(job);
    for (size_t i = 0; is_same && i < dataset->workers.count; i++)
        is_same = dataset->workers.items[i].worker == job_worker_at(job, i)->id;
    return is_same;
}

static bool has_lost_moved_rows(const struct job *job, const struct dataset *dataset) {
    array_each (plan, &dataset->workers)
        if (plan->moved != 0 && !job_has_result(job, plan->moved, NULL))
            return true;
    return false;
}

void dataset_begin_attempt(struct job *job, struct dataset *dataset) {
    end_work(job, dataset);
    if (dataset->state > DATASET_EMPTY)
        scan_reassign(job, &dataset->scan);
    if (!scan_is_read(&dataset->scan))
        dataset_fall_back(job, dataset, DATASET_LISTED);
    if (!merge_is_whole(job, &dataset->summaries))
        merge_clear(job, &dataset->summaries);
    bool is_same = has_same_workers(job, dataset);
    if (!is_same || has_lost_moved_rows(job, dataset) ||
        (dataset->state == DATASET_BUILT && !job_has_cached_matrices(job)))
        dataset_fall_back(job, dataset, DATASET_SCHEMA);
    if (is_same)
        return;
    free_worker_plans(dataset);
    for (size_t i = 0; i < job_worker_count(job); i++)
        array_push(&dataset->workers, (struct worker_plan){job_worker_at(job, i)->id});
}

static dataset_stage *stage_towards(const struct dataset *dataset, enum dataset_state goal) {
    if (dataset->state == DATASET_LISTED)
        return stage_load;
    if (dataset->work.schema == 0)
        return stage_schema;
    if (dataset->state >= goal)
        return NULL;
    return dataset->state == DATASET_SCHEMA ? stage_bins : stage_shuffle;
}

bool dataset_reach(struct job *job, struct dataset *dataset, enum dataset_state goal,
                   const struct dataset_terms *terms) {
    dataset->work.terms = *terms;
    while (!job_must_wait(job)) {
        dataset_stage *stage = dataset->work.next;
        dataset->work.next = NULL;
        if (stage == NULL && (stage = stage_towards(dataset, goal)) == NULL)
            return true;
        stage(job, dataset);
        /* Loads outlast an attempt, so they alone are under way without making the job wait. */
        if (dataset->state == DATASET_LISTED)
            break;
    }
    return false;
}

const struct schema_report *dataset_schema(const struct dataset *dataset) {
    return dataset->work.schema_report.record;
}

struct worker_rows dataset_rows_of(const struct dataset *dataset, const struct worker_plan *plan) {
    return (struct worker_rows){{dataset->work.schema}, {plan->shares.items, plan->shares.count}};
}

task_id dataset_add_worker_step(struct job *job, const struct dataset *dataset,
                                struct worker_plan *plan, struct job_step step) {
    step.worker = plan->worker;
    step.context = plan;
    step.spec = dataset->work.terms.spec;
    return job_add_step(job, &step);
}

bool dataset_reduce(struct job *job, struct dataset *dataset, enum step step,
                    dataset_stage *again) {
    struct dataset_work *work = &dataset->work;
    bool is_reduced = merge_reduce(job, &work->results, step, work->schema, work->terms.spec);
    work->next = is_reduced ? NULL : again;
    return is_reduced;
}

struct merge_arguments dataset_reduced(const struct dataset *dataset) {
    const struct merge *results = &dataset->work.results;
    return (struct merge_arguments){{dataset->work.schema},
                                    {results->inputs.items, results->inputs.count}};
}

void dataset_keep_matrices(struct job *job, struct dataset *dataset) {
    if (dataset->state != DATASET_BUILT)
        dataset_move_on(dataset, DATASET_BUILT);
    job_forget_cached_matrices(job);
    array_each (plan, &dataset->workers)
        if (plan->rows > 0)
            job_keep_cached_matrix(job, plan->worker, plan->cached_bytes);
}
