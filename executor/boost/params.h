/* Checking XGBoost's parameters, and giving them to a booster. */
#pragma once

#include "executor/boost/xgb.h"
#include "proto/params.h"

size_t params_max_bin(const json_t *params);
/* The metrics' names, each once, in order. */
json_t *params_metrics(const json_t *params);

/* Sets all but the metrics. */
bool params_apply(const json_t *params, BoosterHandle booster, struct error *error);

/* A booster for these matrices, which goes on from `model` unless that is empty. Free `*out`, if
 * it is set, also after a failure. */
bool params_make_booster(const json_t *params, const DMatrixHandle *matrices, size_t count,
                         struct bytes model, BoosterHandle *out, struct error *error);

/* Refuses, as ERROR_USAGE, what is misspelt, malformed, or wrong over `rank_count` ranks.
 * `objective` is the job's if that is known, and otherwise the likeliest. */
bool params_check(const json_t *params, const char *objective, size_t rank_count,
                  struct error *error);
/* Refuses the trees with several outputs that XGBoost would only refuse in the first round. */
bool params_check_gpu_trees(const json_t *params, size_t rank_count, bool has_categories,
                            struct error *error);
