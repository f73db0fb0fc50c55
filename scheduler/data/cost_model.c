#include "scheduler/data/cost_model.h"

#include "scheduler/data/memory_plan.h"

#include <math.h>

/* In nanoseconds of one thread, fitted to the runs of bench/costs.py. */
#define CELL_PASS_NS 0.5 /* summing a value into histograms */
#define ROW_PASS_NS 10   /* a row's gradient, score and way down the tree */
#define NODE_BIN_NS 14   /* looking for a node's best split, which every rank does in full */
#define BUILD_CELL_NS 150
/* The same, for the network. */
#define HISTOGRAM_BYTE_NS 2.6
#define HOP_NS 400000
/* This one is an estimate: about what a 2.5 Gbit link carries. */
#define COPY_BYTE_NS 3

/* A tree passes over the rows once for each level, and its root and gradients cost so many more. */
#define ROOT_PASSES 2.5

/* The fullest worker may have so much more than its due. */
#define IMBALANCE 1.1

struct workload workload_of(const struct dataset *dataset) {
    const struct schema_report *schema = dataset_schema(dataset);
    struct workload workload = {.bins = dataset->bins ? (double)dataset->bins : schema->needs.bins,
                                .work = schema->work,
                                .needs = schema->needs};
    array_each (plan, &dataset->workers) {
        workload.spooled_bytes += (double)plan->spooled_bytes;
        for (size_t set = 0; set < plan->spooled.count; set++)
            *(set == 0 ? &workload.rows : &workload.valid_rows) +=
                (double)plan->spooled.items[set].rows;
    }
    double held_out =
        workload.rows * json_get_number(dataset->work.terms.spec, "valid-fraction", 0);
    workload.rows = (workload.rows - held_out) * schema->kept_share;
    workload.valid_rows += held_out;
    return workload;
}

double workload_bytes(const struct workload *workload) {
    const struct memory_needs *needs = &workload->needs;
    return workload->rows * (needs->train_row + needs->matrix_row) +
           workload->valid_rows * (needs->valid_row + needs->matrix_row);
}

void crew_add(struct crew *crew, const struct workload *workload,
              const struct worker_offer *worker) {
    double room = memory_usable(worker->memory_bytes) -
                  memory_besides_rows(&workload->needs, workload->bins, workload->needs.histograms,
                                      worker->threads);
    double per_share = room / worker->threads;
    crew->bytes_per_share = crew->workers == 0 ? per_share : fmin(crew->bytes_per_share, per_share);
    crew->workers++;
    crew->shares += worker->threads;
    crew->threads += worker->adds_no_cpus ? 0 : worker->threads;
}

struct crew crew_of_alike(const struct workload *workload, const struct worker_offer *worker,
                          size_t count) {
    struct crew crew = {0};
    crew_add(&crew, workload, worker);
    crew.workers = count;
    crew.shares = crew.threads = (double)worker->threads * (double)count;
    return crew;
}

bool crew_holds_matrix(const struct crew *crew, const struct workload *workload) {
    return workload_bytes(workload) * (crew->workers > 1 ? IMBALANCE : 1) <=
           crew->bytes_per_share * crew->shares;
}

/* The histograms of half the nodes go round a ring, and the others follow by subtraction. */
static double traffic_ns(const struct crew *crew, const struct workload *workload) {
    double workers = (double)crew->workers, hops = 2 * (workers - 1);
    double bytes = workload->work.nodes / 2 * workload->bins * workload->needs.histogram_bin;
    return bytes * hops / workers * HISTOGRAM_BYTE_NS + workload->work.levels * hops * HOP_NS;
}

double crew_round_seconds(const struct crew *crew, const struct workload *workload) {
    const struct round_work *work = &workload->work;
    double passes = work->levels + ROOT_PASSES * work->trees;
    double rows_ns = passes * (workload->rows * work->row_cells * CELL_PASS_NS +
                               (workload->rows + workload->valid_rows) * ROW_PASS_NS);
    double splits_ns = work->nodes * workload->bins * NODE_BIN_NS * (double)crew->workers;
    return ((rows_ns + splits_ns) / crew->threads + traffic_ns(crew, workload)) / 1e9;
}

double crew_build_seconds(const struct crew *crew, const struct workload *workload) {
    double cells = (workload->rows + workload->valid_rows) * workload->work.row_cells;
    return cells * BUILD_CELL_NS / crew->threads / 1e9;
}

double crew_copy_seconds(const struct crew *crew, const struct workload *workload) {
    return workload->spooled_bytes * COPY_BYTE_NS / (double)crew->workers / 1e9;
}
