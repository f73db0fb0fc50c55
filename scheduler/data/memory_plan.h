/* How many ranks each worker gets, how much memory they need, and whether their matrices are in
 * memory or in XGBoost's external memory. */
#pragma once

#include "scheduler/data/dataset.h"

struct memory_plan {
    /* Given: */
    bool was_killed; /* a rank of an earlier attempt, perhaps for lack of memory */
    bool is_quiet;   /* about external memory */
    /* Worked out, besides the members of each worker_plan: */
    int cached_histograms; /* a limit for XGBoost, or 0 */
    bool is_external;
};

/* For a dataset that is placed. If nothing fits, it fails with how much is needed and how much
 * there is. */
bool memory_plan_make(struct job *job, struct dataset *dataset, struct memory_plan *plan,
                      struct error *error);

/* What is planned for, of a worker's memory. */
double memory_usable(uint64_t memory_bytes);
/* What a worker needs whatever its rows. */
double memory_besides_rows(const struct memory_needs *needs, double bins, double histograms,
                           uint32_t threads);
