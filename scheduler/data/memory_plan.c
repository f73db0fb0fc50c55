#include "scheduler/data/memory_plan.h"

#include "proto/job_options.h"

#include <math.h>
#include <sys/param.h>

/* A rank on a GPU must have rows to train on, even after --valid-fraction has taken its share. */
#define RANK_ROWS_MIN 256
/* What is planned for, of a worker's memory: estimates can be this much too low. */
#define USABLE_SHARE 0.9
/* A page of external memory is built in memory, at about this many bytes for each of its cells.
 * Larger pages make quicker rounds. */
#define PAGE_CELL_BYTES 20
#define PAGE_CELLS_MIN (1 << 20)
#define PAGE_CELLS_MAX (16 << 20)
/* With its cache of histograms cut to a half of this, XGBoost holds no more. */
#define FEW_HISTOGRAMS 1024
/* XGBoost's own limit on a GPU. */
#define GPU_HISTOGRAMS_MAX 4096
/* Allowances, not measurements, for CUDA's and NCCL's own memory in each rank. */
#define CUDA_GPU_BYTES (1 << 30)
#define CUDA_HOST_BYTES (1 << 29)

struct rank_needs {
    double resident; /* in memory either way */
    double matrix;
    double usable;
    double kept; /* of `resident`, what belongs to the matrices */
    double rows, bins;
};

double memory_usable(uint64_t memory_bytes) {
    return (double)memory_bytes * USABLE_SHARE;
}

double memory_besides_rows(const struct memory_needs *needs, double bins, double histograms,
                           uint32_t threads) {
    /* Each further thread sums into a histogram of its own. */
    return needs->fixed + bins * (needs->bin + needs->histogram_bin * (histograms + threads - 1));
}

static struct rank_needs needs_of(const struct job *job, const struct dataset *dataset,
                                  size_t index, double histograms) {
    const struct memory_needs *needs = &dataset_schema(dataset)->needs;
    const struct worker_plan *plan = &dataset->workers.items[index];
    const struct job_worker *worker = job_worker_at(job, index);
    double rows = (double)plan->rows, valid_rows = (double)plan->valid_rows;
    double bins = dataset->bins ? (double)dataset->bins : needs->bins;
    return (struct rank_needs){
        .resident = memory_besides_rows(needs, bins, histograms, worker->threads) +
                    rows * needs->train_row + valid_rows * needs->valid_row +
                    (double)plan->scratch_in_memory,
        .matrix = (rows + valid_rows) * needs->matrix_row,
        .usable = memory_usable(worker->memory_bytes),
        .kept = (rows + valid_rows) * needs->info_row + (double)dataset->bins * needs->bin,
        .rows = rows + valid_rows,
        .bins = bins};
}

static bool plan_in_memory(const struct job *job, struct dataset *dataset, double histograms) {
    bool fits = true;
    for (size_t i = 0; i < dataset->workers.count; i++) {
        struct worker_plan *plan = &dataset->workers.items[i];
        struct rank_needs needs = needs_of(job, dataset, i, histograms);
        plan->memory_bytes = (uint64_t)(needs.resident + needs.matrix);
        plan->matrix_bytes = (uint64_t)(needs.kept + needs.matrix);
        plan->cached_bytes = (uint64_t)dataset_schema(dataset)->needs.fixed +
                             plan->scratch_in_memory + plan->matrix_bytes;
        plan->page_cells = plan->planned_gpu_bytes = 0;
        fits &= plan->rows == 0 || needs.resident + needs.matrix <= needs.usable;
    }
    return fits;
}

static bool plan_external(const struct job *job, struct dataset *dataset, size_t index,
                          double histograms, struct error *error) {
    struct worker_plan *plan = &dataset->workers.items[index];
    const struct job_worker *worker = job_worker_at(job, index);
    struct rank_needs needs = needs_of(job, dataset, index, histograms);
    bool on_tmpfs = plan->scratch_in_memory > 0;
    double least = needs.resident + (on_tmpfs ? needs.matrix : PAGE_CELLS_MIN * PAGE_CELL_BYTES);
    if (least > needs.usable)
        return fail(error,
                    "worker %s needs about %s of memory for %s rows%s, and has %s. Add workers or "
                    "--memory, or use fewer rows, columns or levels",
                    worker->name, format_bytes((uint64_t)(least / USABLE_SHARE)).text,
                    format_count(plan->rows).text,
                    on_tmpfs ? " and its scratch folder, which is in memory (see --scratch)"
                             : ", even with external memory",
                    format_bytes(worker->memory_bytes).text);
    if (needs.matrix > (double)plan->scratch_free)
        return fail(error,
                    "worker %s needs about %s more in its scratch folder for external memory, and "
                    "has %s (see --scratch)",
                    worker->name, format_bytes((uint64_t)needs.matrix).text,
                    format_bytes(plan->scratch_free).text);
    double cells = (needs.usable - needs.resident) / 2 / PAGE_CELL_BYTES;
    plan->page_cells = (uint64_t)fmax(PAGE_CELLS_MIN, fmin(PAGE_CELLS_MAX, cells));
    plan->memory_bytes = (uint64_t)needs.resident + plan->page_cells * PAGE_CELL_BYTES;
    plan->cached_bytes -= on_tmpfs ? 0 : (uint64_t)needs.matrix;
    return true;
}

static bool plan_gpus(const struct job *job, struct dataset *dataset, size_t index,
                      struct error *error) {
    struct worker_plan *plan = &dataset->workers.items[index];
    const struct job_worker *worker = job_worker_at(job, index);
    struct rank_needs needs = needs_of(job, dataset, index, 0);
    double histograms = fmin(dataset_schema(dataset)->needs.histograms, GPU_HISTOGRAMS_MAX);
    double bytes = CUDA_GPU_BYTES +
                   needs.rows / plan->ranks * dataset_schema(dataset)->needs.gpu_row +
                   needs.bins * dataset_schema(dataset)->needs.histogram_bin * histograms;
    plan->planned_gpu_bytes = (uint64_t)bytes;
    plan->memory_bytes += (uint64_t)plan->ranks * CUDA_HOST_BYTES;
    plan->cached_bytes += (uint64_t)plan->ranks * CUDA_HOST_BYTES;
    if ((double)plan->memory_bytes > needs.usable)
        return fail(error,
                    "worker %s needs about %s of memory for %s rows, and has %s. GPUs cannot train "
                    "from external memory: add workers or --memory",
                    worker->name,
                    format_bytes((uint64_t)((double)plan->memory_bytes / USABLE_SHARE)).text,
                    format_count(plan->rows).text, format_bytes(worker->memory_bytes).text);
    return bytes <= (double)plan->gpu_bytes * USABLE_SHARE ||
           fail(error,
                "worker %s needs about %s on each of its %u GPU%s, and they have %s. Add GPUs, or "
                "use fewer rows, columns or levels",
                worker->name, format_bytes((uint64_t)(bytes / USABLE_SHARE)).text, plan->ranks,
                plural(plan->ranks), format_bytes(plan->gpu_bytes).text);
}

/* The matrices are built in the worker's memory, and stay there besides their copies on the GPUs.
 */
static bool plan_on_gpus(const struct job *job, struct dataset *dataset, struct error *error) {
    bool ok = true;
    plan_in_memory(job, dataset, 0);
    for (size_t i = 0; ok && i < dataset->workers.count; i++)
        ok = dataset->workers.items[i].rows == 0 || plan_gpus(job, dataset, i, error);
    return ok;
}

/* A worker has one rank, or one for each GPU that its rows call for, and none without rows. */
static void count_ranks(const struct job *job, struct dataset *dataset) {
    bool wants_gpus = spec_wants_gpus(job_spec(job));
    for (size_t i = 0; i < dataset->workers.count; i++) {
        struct worker_plan *plan = &dataset->workers.items[i];
        const struct job_worker *worker = job_worker_at(job, i);
        uint32_t most = wants_gpus ? MIN(worker->gpus, worker->threads) : 1;
        plan->ranks = plan->rows == 0 ? 0 : MIN(most, MAX(plan->rows / RANK_ROWS_MIN, 1));
    }
}

bool memory_plan_make(struct job *job, struct dataset *dataset, struct memory_plan *plan,
                      struct error *error) {
    double histograms = dataset_schema(dataset)->needs.histograms;
    count_ranks(job, dataset);
    if (spec_wants_gpus(job_spec(job)))
        return plan_on_gpus(job, dataset, error);
    if (!plan->was_killed && plan_in_memory(job, dataset, histograms))
        return true;
    if (histograms > FEW_HISTOGRAMS) {
        histograms = FEW_HISTOGRAMS;
        plan->cached_histograms = FEW_HISTOGRAMS / 2;
    }
    bool fits = plan_in_memory(job, dataset, histograms);
    if (fits && !plan->was_killed)
        return true;
    plan->is_external = true;
    for (size_t i = 0; plan->is_external && i < dataset->workers.count; i++)
        plan->is_external = dataset->workers.items[i].rows == 0 ||
                            plan_external(job, dataset, i, histograms, error);
    if (plan->is_external && !plan->is_quiet)
        job_say(job, "training in external memory, as %s",
                fits ? "a rank was killed, perhaps for lack of memory"
                     : "the matrix would not fit in the workers' own");
    return plan->is_external || plan_in_memory(job, dataset, histograms);
}
