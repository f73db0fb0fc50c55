/* Whether the ranks keep their matrices in memory or in XGBoost's external memory. */
#include "common/text.h"
#include "proto/job_options.h"
#include "scheduler/jobs/train.h"

#include <math.h>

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

static double figure(const struct train *train, const char *name) {
    return json_get_number(train->needs, name, 0);
}

static struct rank_needs needs_of(struct job *job, size_t index, double histograms) {
    const struct train *train = job_state(job);
    const struct holder *holder = &train->attempt.holders.items[index];
    size_t count;
    const struct job_worker *worker = &job_workers(job, &count)[index];
    double rows = (double)holder->rows, valid_rows = (double)holder->valid_rows;
    if (holder->moves.count > 0)
        valid_rows = json_get_number(train->summary, "valid_rows", 0) * rows /
                     json_get_number(train->summary, "rows", 1);
    /* Each further thread sums into a histogram of its own. */
    double bin =
        figure(train, "bin") + figure(train, "histogram_bin") * (histograms + worker->threads - 1);
    double bins = train->loaded->bins ? (double)train->loaded->bins : figure(train, "bins");
    return (struct rank_needs){
        figure(train, "fixed") + bin * bins + rows * figure(train, "train_row") +
            valid_rows * figure(train, "valid_row") + (double)holder->scratch_in_memory,
        (rows + valid_rows) * figure(train, "matrix_row"),
        (double)worker->memory_bytes * USABLE_SHARE,
        (rows + valid_rows) * figure(train, "info_row") +
            (double)train->loaded->bins * figure(train, "bin"),
        rows + valid_rows,
        bins};
}

static bool plan_in_memory(struct job *job, struct train *train, double histograms) {
    bool fits = true;
    for (size_t i = 0; i < train->attempt.holders.count; i++) {
        struct holder *holder = &train->attempt.holders.items[i];
        struct rank_needs needs = needs_of(job, i, histograms);
        holder->memory_bytes = (uint64_t)(needs.resident + needs.matrix);
        holder->matrix_bytes = (uint64_t)(needs.kept + needs.matrix);
        holder->resident_bytes =
            (uint64_t)figure(train, "fixed") + holder->scratch_in_memory + holder->matrix_bytes;
        holder->page_cells = 0;
        fits &= holder->rows == 0 || needs.resident + needs.matrix <= needs.usable;
    }
    return fits;
}

static bool plan_external(struct job *job, struct train *train, size_t index, double histograms,
                          struct error *error) {
    struct holder *holder = &train->attempt.holders.items[index];
    size_t count;
    const struct job_worker *worker = &job_workers(job, &count)[index];
    struct rank_needs needs = needs_of(job, index, histograms);
    bool on_tmpfs = holder->scratch_in_memory > 0;
    double least = needs.resident + (on_tmpfs ? needs.matrix : PAGE_CELLS_MIN * PAGE_CELL_BYTES);
    if (least > needs.usable)
        return fail(error,
                    "worker %s needs about %s of memory for %s rows%s, and has %s. Add workers or "
                    "--memory, or use fewer rows, columns or levels",
                    worker->name, format_bytes((uint64_t)(least / USABLE_SHARE)).text,
                    format_count(holder->rows).text,
                    on_tmpfs ? " and its scratch folder, which is in memory (see --scratch)"
                             : ", even with external memory",
                    format_bytes(worker->memory_bytes).text);
    if (needs.matrix > (double)holder->scratch_free)
        return fail(error,
                    "worker %s needs about %s more in its scratch folder for external memory, and "
                    "has %s (see --scratch)",
                    worker->name, format_bytes((uint64_t)needs.matrix).text,
                    format_bytes(holder->scratch_free).text);
    double cells = (needs.usable - needs.resident) / 2 / PAGE_CELL_BYTES;
    holder->page_cells = (uint64_t)fmax(PAGE_CELLS_MIN, fmin(PAGE_CELLS_MAX, cells));
    holder->memory_bytes = (uint64_t)needs.resident + holder->page_cells * PAGE_CELL_BYTES;
    holder->resident_bytes -= on_tmpfs ? 0 : (uint64_t)needs.matrix;
    return true;
}

static bool plan_gpus(struct job *job, struct train *train, size_t index, struct error *error) {
    struct holder *holder = &train->attempt.holders.items[index];
    size_t count;
    const struct job_worker *worker = &job_workers(job, &count)[index];
    struct rank_needs needs = needs_of(job, index, 0);
    double histograms = fmin(figure(train, "histograms"), GPU_HISTOGRAMS_MAX);
    double bytes = CUDA_GPU_BYTES + needs.rows / holder->ranks * figure(train, "gpu_row") +
                   needs.bins * figure(train, "histogram_bin") * histograms;
    holder->planned_gpu_bytes = (uint64_t)bytes;
    holder->memory_bytes += (uint64_t)holder->ranks * CUDA_HOST_BYTES;
    holder->resident_bytes += (uint64_t)holder->ranks * CUDA_HOST_BYTES;
    if ((double)holder->memory_bytes > needs.usable)
        return fail(error,
                    "worker %s needs about %s of memory for %s rows, and has %s. GPUs cannot train "
                    "from external memory: add workers or --memory",
                    worker->name,
                    format_bytes((uint64_t)((double)holder->memory_bytes / USABLE_SHARE)).text,
                    format_count(holder->rows).text, format_bytes(worker->memory_bytes).text);
    return bytes <= (double)holder->gpu_bytes * USABLE_SHARE ||
           fail(error,
                "worker %s needs about %s on each of its %u GPU%s, and they have %s. Add GPUs, or "
                "use fewer rows, columns or levels",
                worker->name, format_bytes((uint64_t)(bytes / USABLE_SHARE)).text, holder->ranks,
                plural(holder->ranks), format_bytes(holder->gpu_bytes).text);
}

/* The matrices are built in the worker's memory, and stay there besides their copies on the GPUs.
 */
static bool plan_on_gpus(struct job *job, struct train *train, struct error *error) {
    bool ok = true;
    plan_in_memory(job, train, 0);
    for (size_t i = 0; ok && i < train->attempt.holders.count; i++)
        ok = train->attempt.holders.items[i].rows == 0 || plan_gpus(job, train, i, error);
    return ok;
}

bool train_plan_memory(struct job *job, struct error *error) {
    struct train *train = job_state(job);
    struct attempt *attempt = &train->attempt;
    double histograms = figure(train, "histograms");
    if (spec_wants_gpus(job_spec(job)))
        return plan_on_gpus(job, train, error);
    if (!train->was_killed && plan_in_memory(job, train, histograms))
        return true;
    if (histograms > FEW_HISTOGRAMS) {
        histograms = FEW_HISTOGRAMS;
        attempt->cached_histograms = FEW_HISTOGRAMS / 2;
    }
    bool fits = plan_in_memory(job, train, histograms);
    if (fits && !train->was_killed)
        return true;
    bool possible = true;
    for (size_t i = 0; possible && i < attempt->holders.count; i++)
        possible =
            attempt->holders.items[i].rows == 0 || plan_external(job, train, i, histograms, error);
    if (possible && !(train->orders.is_trial && train->loaded->is_external))
        job_say(job, "training in external memory, as %s",
                fits ? "a rank was killed, perhaps for lack of memory"
                     : "the matrix would not fit in the workers' own");
    return possible || plan_in_memory(job, train, histograms);
}
