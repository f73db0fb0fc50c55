#include "scheduler/data/memory_plan.h"

#include "scheduler/data/gpu_plan.h"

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

/* Bytes of one worker's memory. */
struct rank_needs {
    double resident; /* in memory either way */
    double matrix;
    double usable;
    double kept; /* of `resident`, what belongs to the matrices */
};

double memory_usable(uint64_t memory_bytes) {
    return (double)memory_bytes * USABLE_SHARE;
}

struct short_text memory_format_needed(double planned_bytes) {
    return format_bytes((uint64_t)(planned_bytes / USABLE_SHARE));
}

double memory_besides_rows(const struct memory_needs *needs, double bins, double histograms,
                           uint32_t threads) {
    /* Each further thread sums into a histogram of its own. */
    return needs->fixed + bins * (needs->bin + needs->histogram_bin * (histograms + threads - 1));
}

static struct rank_needs needs_of(const struct memory_plan *memory, size_t index,
                                  double histograms) {
    const struct memory_needs *needs = &memory->schema->needs;
    const struct worker_plan *plan = &memory->plans[index];
    const struct job_worker *worker = memory->workers[index];
    double rows = (double)plan->rows, valid_rows = (double)plan->valid_rows;
    double bins = memory->bins ? (double)memory->bins : needs->bins;
    return (struct rank_needs){
        .resident = memory_besides_rows(needs, bins, histograms, worker->threads) +
                    rows * needs->train_row + valid_rows * needs->valid_row +
                    (double)plan->scratch_in_memory,
        .matrix = (rows + valid_rows) * needs->matrix_row,
        .usable = memory_usable(worker->memory_bytes),
        .kept = (rows + valid_rows) * needs->info_row + (double)memory->bins * needs->bin};
}

static bool plan_in_memory(const struct memory_plan *memory, double histograms) {
    bool fits = true;
    for (size_t i = 0; i < memory->count; i++) {
        struct worker_plan *plan = &memory->plans[i];
        struct rank_needs needs = needs_of(memory, i, histograms);
        plan->memory_bytes = (uint64_t)(needs.resident + needs.matrix);
        plan->matrix_bytes = (uint64_t)(needs.kept + needs.matrix);
        plan->cached_bytes =
            (uint64_t)memory->schema->needs.fixed + plan->scratch_in_memory + plan->matrix_bytes;
        plan->page_cells = plan->planned_gpu_bytes = 0;
        plan->device = (struct device_feed){0};
        fits &= plan->rows == 0 || needs.resident + needs.matrix <= needs.usable;
    }
    return fits;
}

static bool plan_external(const struct memory_plan *memory, size_t index, double histograms,
                          struct error *error) {
    struct worker_plan *plan = &memory->plans[index];
    const struct job_worker *worker = memory->workers[index];
    struct rank_needs needs = needs_of(memory, index, histograms);
    bool on_tmpfs = plan->scratch_in_memory > 0;
    double least = needs.resident + (on_tmpfs ? needs.matrix : PAGE_CELLS_MIN * PAGE_CELL_BYTES);
    if (least > needs.usable)
        return fail(error,
                    "worker %s needs about %s of memory for %s rows%s, and has %s. Add workers or "
                    "--memory, or use fewer rows, columns or levels",
                    worker->name, memory_format_needed(least).text, format_count(plan->rows).text,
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

/* A worker has one rank, or one for each GPU that its rows call for, and none without rows. */
static void count_ranks(const struct memory_plan *memory) {
    for (size_t i = 0; i < memory->count; i++) {
        struct worker_plan *plan = &memory->plans[i];
        const struct job_worker *worker = memory->workers[i];
        uint32_t most = memory->wants_gpus ? MIN(worker->gpus, worker->threads) : 1;
        plan->ranks = plan->rows == 0 ? 0 : MIN(most, MAX(plan->rows / RANK_ROWS_MIN, 1));
    }
}

bool memory_plan_make(struct memory_plan *memory, struct error *error) {
    double histograms = memory->schema->needs.histograms;
    count_ranks(memory);
    if (memory->wants_gpus) {
        plan_in_memory(memory, 0);
        return gpu_plan_make(memory, error);
    }
    if (!memory->was_killed && plan_in_memory(memory, histograms))
        return true;
    if (histograms > FEW_HISTOGRAMS) {
        histograms = FEW_HISTOGRAMS;
        memory->cached_histograms = FEW_HISTOGRAMS / 2;
    }
    bool fits = plan_in_memory(memory, histograms);
    if (fits && !memory->was_killed)
        return true;
    for (size_t i = 0; i < memory->count; i++)
        if (memory->plans[i].rows > 0 && !plan_external(memory, i, histograms, error))
            return plan_in_memory(memory, histograms);
    memory->why_external = fits ? "a rank was killed, perhaps for lack of memory"
                                : "the matrix would not fit in the workers' own";
    return true;
}
