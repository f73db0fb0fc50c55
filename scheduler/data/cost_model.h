/* How long training takes on so many workers, and how many hold its matrix. It is arithmetic alone.
 * docs/sharing.md explains it. */
#pragma once

#include "scheduler/data/dataset.h"

/* A dataset and its parameters, as far as time and memory go. */
struct workload {
    double rows, valid_rows, bins, spooled_bytes;
    struct round_work work;
    struct memory_needs needs;
};
/* For an attempt that has its schema. */
struct workload workload_of(const struct dataset *dataset);
/* What the rows take in memory, on all workers together. */
double workload_bytes(const struct workload *workload);

/* Workers that train together. A zeroed one has none. */
struct crew {
    size_t workers;
    double threads;
    double shares;          /* of the rows: one for each thread that a worker says it has */
    double bytes_per_share; /* that the tightest worker has for its rows */
};
void crew_add(struct crew *crew, const struct workload *workload,
              const struct worker_offer *worker);
/* `count` workers like that one. */
struct crew crew_of_alike(const struct workload *workload, const struct worker_offer *worker,
                          size_t count);

bool crew_holds_matrix(const struct crew *crew, const struct workload *workload);
double crew_round_seconds(const struct crew *crew, const struct workload *workload);
/* From the spools to the matrices. */
double crew_build_seconds(const struct crew *crew, const struct workload *workload);
/* For the rows to reach the crew from other workers. */
double crew_copy_seconds(const struct crew *crew, const struct workload *workload);

/* More workers, or more groups, must save more of the time than this to count as faster. */
#define GAIN_MIN 0.05
