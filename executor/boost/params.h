/* XGBoost's parameters: an object of strings, in which "eval_metric" is a list with commas. */
#pragma once

#include "executor/boost/xgb.h"

/* From the spec's `-p KEY=VALUE` options. The last of a parameter wins, under either of its names,
 * but metrics add up. */
json_t *params_from_spec(const json_t *spec);
/* As "learning_rate" for "eta". The key itself if the parameter has one name. */
const char *params_other_name(const char *key);
/* Whether the model depends on which rows share a rank, by more than the rounding of sums. */
bool params_follow_ranks(const json_t *params, const json_t *spec);
int64_t params_integer(const json_t *params, const char *key, int64_t absent);
size_t params_max_bin(const json_t *params);
/* The metrics' names, each once, in order. */
json_t *params_metrics(const json_t *params);

/* Sets all but the metrics. */
bool params_apply(const json_t *params, BoosterHandle booster, struct error *error);

/* A booster for these matrices, which goes on from `model` unless that is empty. Free `*out`, if
 * it is set, also after a failure. */
bool params_make_booster(const json_t *params, const DMatrixHandle *matrices, size_t count,
                         struct bytes model, BoosterHandle *out, struct error *error);

/* Refuses, as ERROR_USAGE, what is misspelt, malformed, or wrong over `worker_count` workers.
 * `objective` is the job's if that is known, and otherwise the likeliest. */
bool params_check(const json_t *params, const char *objective, size_t worker_count,
                  struct error *error);
