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

/* For a dataset that is placed. Fails with need against have if nothing fits. */
bool memory_plan_make(struct job *job, struct dataset *dataset, struct memory_plan *plan,
                      struct error *error);
