#include "scheduler/data/gpu_plan.h"

#include <math.h>

/* XGBoost's own limit. Their array grows by doubling, so the old one and the new coexist. */
#define HISTOGRAMS_MAX 4096
#define HISTOGRAM_GROWTH 3
/* Allowances for CUDA's and NCCL's own memory in each rank. */
#define CUDA_GPU_BYTES (1 << 30)
#define CUDA_HOST_BYTES (1 << 29)
/* Each batch costs XGBoost several allocations and waits, so they are large. A cell is a float, and
 * on the GPU also the batch's own bins. */
#define BATCH_CELLS_MIN (1 << 20)
#define BATCH_CELLS_MAX (32 << 20)
#define BATCH_HOST_CELL_BYTES 4
#define BATCH_GPU_CELL_BYTES 8
#define BATCHES_PER_GPU 64
/* In external memory, a page is in use while others are fetched or joined. */
#define PAGES_PER_GPU 32
#define PAGES_MIN 16
#define PAGES_AT_ONCE 4

/* Bytes of one GPU. */
struct gpu_needs {
    double resident; /* either way */
    double matrix;
    double usable;
};

static bool feeds_device(const struct memory_plan *memory) {
    return !memory->has_feed_fault && !memory->schema->is_sparse;
}

static uint64_t batch_cells(const struct worker_plan *plan) {
    double cells = (double)plan->gpu_bytes / BATCHES_PER_GPU / BATCH_GPU_CELL_BYTES;
    return (uint64_t)fmax(BATCH_CELLS_MIN, fmin(BATCH_CELLS_MAX, cells));
}

static struct gpu_needs needs_of(const struct memory_plan *memory, const struct worker_plan *plan) {
    const struct memory_needs *needs = &memory->schema->needs;
    double rows = (double)plan->rows / plan->ranks;
    double valid_rows = (double)plan->valid_rows / plan->ranks;
    double bins = memory->bins ? (double)memory->bins : needs->bins;
    double feeding = feeds_device(memory) ? (double)batch_cells(plan) * BATCH_GPU_CELL_BYTES
                                          : fmax(rows, valid_rows) * needs->gpu_conversion_row;
    double histograms = HISTOGRAM_GROWTH * fmin(needs->histograms, HISTOGRAMS_MAX);
    return (struct gpu_needs){.resident = CUDA_GPU_BYTES + feeding + rows * needs->train_row +
                                          valid_rows * needs->valid_row +
                                          bins * needs->histogram_bin * histograms,
                              .matrix = (rows + valid_rows) * needs->gpu_row,
                              .usable = memory_usable(plan->gpu_bytes)};
}

static bool all_fit_on_gpus(const struct memory_plan *memory) {
    for (const struct worker_plan *plan = memory->plans; plan < memory->plans + memory->count;
         plan++) {
        if (plan->rows == 0)
            continue;
        struct gpu_needs needs = needs_of(memory, plan);
        if (needs.resident + needs.matrix > needs.usable)
            return false;
    }
    return true;
}

static const char *circumstance(const struct memory_plan *memory) {
    if (memory->why_external != NULL)
        return ", even with external memory";
    return feeds_device(memory) ? "" : ", as the matrix is built on the host first";
}

/* Each GPU keeps as much of its matrix as it has room for. */
static bool plan_device(const struct memory_plan *memory, const struct job_worker *worker,
                        struct worker_plan *plan, struct error *error) {
    struct gpu_needs needs = needs_of(memory, plan);
    if (feeds_device(memory))
        plan->device.batch_cells = batch_cells(plan);
    if (memory->why_external != NULL) {
        plan->device.page_bytes =
            (uint64_t)ceil(fmin((double)plan->gpu_bytes / PAGES_PER_GPU, needs.matrix / PAGES_MIN));
        needs.resident += (double)plan->device.page_bytes * PAGES_AT_ONCE;
        plan->device.host_share =
            fmin(fmax(1 - (needs.usable - needs.resident) / needs.matrix, 0), 1);
    }
    double least = needs.resident + (memory->why_external ? 0 : needs.matrix);
    plan->planned_gpu_bytes =
        (uint64_t)(needs.resident + needs.matrix * (1 - plan->device.host_share));
    return least <= needs.usable ||
           fail(
               error,
               "worker %s needs about %s on each of its %u GPU%s%s, and they have %s. Add GPUs, or "
               "use fewer rows, columns or levels",
               worker->name, memory_format_needed(least).text, plan->ranks, plural(plan->ranks),
               circumstance(memory), format_bytes(plan->gpu_bytes).text);
}

/* With the device's feed, the host has only a batch and the pages of external memory. */
static bool plan_host(const struct memory_plan *memory, const struct job_worker *worker,
                      struct worker_plan *plan, struct error *error) {
    const struct memory_needs *needs = &memory->schema->needs;
    double rows = (double)(plan->rows + plan->valid_rows);
    double change = (double)plan->ranks * CUDA_HOST_BYTES;
    if (feeds_device(memory))
        change += rows * (needs->gpu_row * plan->device.host_share - needs->matrix_row);
    plan->cached_bytes = (uint64_t)((double)plan->cached_bytes + change);
    plan->memory_bytes = (uint64_t)((double)plan->memory_bytes + change) +
                         plan->ranks * plan->device.batch_cells * BATCH_HOST_CELL_BYTES;
    if (feeds_device(memory))
        plan->matrix_bytes = (uint64_t)(rows * (needs->gpu_row + needs->info_row));
    return (double)plan->memory_bytes <= memory_usable(worker->memory_bytes) ||
           fail(error,
                "worker %s needs about %s of memory for %s rows%s, and has %s. Add workers or "
                "--memory",
                worker->name, memory_format_needed((double)plan->memory_bytes).text,
                format_count(plan->rows).text,
                memory->why_external ? " and the external memory of its GPUs"
                                     : circumstance(memory),
                format_bytes(worker->memory_bytes).text);
}

bool gpu_plan_make(struct memory_plan *memory, struct error *error) {
    if (feeds_device(memory) && !all_fit_on_gpus(memory))
        memory->why_external = "the matrix would not fit on the GPUs";
    for (size_t i = 0; i < memory->count; i++) {
        struct worker_plan *plan = &memory->plans[i];
        if (plan->rows > 0 && !(plan_device(memory, memory->workers[i], plan, error) &&
                                plan_host(memory, memory->workers[i], plan, error)))
            return false;
    }
    return true;
}
