/* Metrics over the rows of all ranks: XGBoost's where they are exact, and otherwise Copse's. They
 * work as well in one process with no communicator. */
#pragma once

#include "executor/boost/xgb.h"
#include "proto/metric_names.h"

struct metrics {
    json_t *names; /* none: the objective's default */
    size_t label_count;
    size_t class_count; /* of a multi-class model, or 0 */
    bool ranking;       /* the matrices have queries */
};

/* Tells the booster which metrics are its to compute. */
bool metrics_configure(const struct metrics *metrics, BoosterHandle booster, struct error *error);
/* Adds "SET-METRIC" for each metric to the object `out`, in order: a number, or null if it has
 * none. All ranks call it. */
bool metrics_evaluate(const struct metrics *metrics, BoosterHandle booster, DMatrixHandle matrix,
                      const char *set, json_t *out, struct error *error);

/* The key of the first metric that is not finite, or NULL. */
const char *metric_without_value(const json_t *results);
