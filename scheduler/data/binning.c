/* From SCHEMA to BINNED: weighing, counting and sampling the rows, and choosing the bin edges. */
#include "proto/limits.h"
#include "scheduler/data/stages.h"

#include <sys/param.h>

static void count_rows(struct job *job, struct dataset *dataset) {
    merge_clear(job, &dataset->work.results);
    dataset->rows = dataset->valid_rows = dataset->left_out_rows = 0;
    array_each (plan, &dataset->workers) {
        dataset->rows += plan->rows;
        dataset->valid_rows += plan->valid_rows;
        dataset->left_out_rows += plan->left_out_rows;
    }
    if (dataset->rows == 0)
        job_fail(job, &(struct error){
                          ERROR_FAILED,
                          "--valid-fraction or --sample-negatives leaves no row to train on"});
    else
        dataset_move_on(dataset, DATASET_BINNED);
}

static void take_cuts(struct job *job, struct step_result *result) {
    struct dataset *dataset = result->context;
    dataset->cuts = job_add_blob(job, result->product, LIFETIME_JOB);
    dataset->bins = dataset->cuts ? REPORT_OF(CUTS, result)->bins : 0;
}

/* A thread is not worth its buffers for less. */
static uint32_t threads_for_spools(const struct job *job, const struct worker_plan *plan) {
    enum { BYTES_PER_THREAD_MIN = MIB };
    uint32_t threads = job_worker_at(job, job_worker_index(job, plan->worker))->threads;
    return (uint32_t)MIN(threads, plan->spooled_bytes / BYTES_PER_THREAD_MIN + 1);
}

static void choose_edges(struct job *job, struct dataset *dataset) {
    static const struct step_hooks hooks = {take_cuts};
    if (!dataset_reduce(job, dataset, STEP_MERGE_SAMPLES, choose_edges))
        return;
    struct merge_arguments samples = dataset_reduced(dataset);
    job_add_step(job,
                 &(struct job_step){{STEP_CUTS, &samples},
                                    .worker = dataset->workers.items[0].worker,
                                    .hooks = &hooks,
                                    .context = dataset,
                                    .spec = dataset->work.terms.spec,
                                    .threads = threads_for_spools(job, dataset->workers.items)});
    dataset->work.next = count_rows;
}

static void take_counts(struct job *job, struct step_result *result) {
    (void)job;
    const struct sample_report *report = REPORT_OF(SAMPLE, result);
    struct worker_plan *plan = result->context;
    plan->rows = report->rows;
    plan->valid_rows = report->valid_rows;
    plan->left_out_rows = report->left_out_rows;
    plan->scratch_free = report->scratch_free_bytes;
    plan->scratch_in_memory = report->scratch_is_memory ? plan->spooled_bytes : 0;
}

static void sample(struct job *job, struct dataset *dataset) {
    static const struct step_hooks hooks = {take_counts};
    bool only_counts = dataset->cuts != 0;
    merge_clear(job, &dataset->work.results);
    array_each (plan, &dataset->workers) {
        task_id task = dataset_add_worker_step(
            job, dataset, plan,
            (struct job_step){STEP_CALL(SAMPLE, dataset_rows_of(dataset, plan),
                                        {dataset->work.scales}, only_counts),
                              .hooks = &hooks, .lifetime = LIFETIME_RESULT_KEPT,
                              .threads = threads_for_spools(job, plan)});
        merge_give(&dataset->work.results, task, plan->worker);
    }
    dataset->work.next = only_counts ? count_rows : choose_edges;
}

static void find_scales(struct job *job, struct dataset *dataset) {
    if (!dataset_reduce(job, dataset, STEP_MERGE_WEIGHTS, find_scales))
        return;
    struct merge_arguments sums = dataset_reduced(dataset);
    dataset->work.scales = job_add_step(
        job, &(struct job_step){{STEP_SCALES, &sums}, .spec = dataset->work.terms.spec});
    dataset->work.next = sample;
}

static void weigh(struct job *job, struct dataset *dataset) {
    array_each (plan, &dataset->workers) {
        struct worker_rows rows = dataset_rows_of(dataset, plan);
        task_id task =
            dataset_add_worker_step(job, dataset, plan, (struct job_step){{STEP_WEIGH, &rows}});
        merge_add(&dataset->work.results, task, plan->worker);
    }
    dataset->work.next = find_scales;
}

void stage_bins(struct job *job, struct dataset *dataset) {
    job_phase(job, "cuts");
    if (dataset->cuts == 0 && dataset_schema(dataset)->weighs_rows)
        weigh(job, dataset);
    else
        sample(job, dataset);
}
