/* XGBoost's parameters: an object of strings, in which "eval_metric" is a list with commas. */
#pragma once

#include "common/json.h"

/* From the spec's `-p KEY=VALUE` options. The last of a parameter wins, under either of its names,
 * but metrics add up. */
json_t *params_from_spec(const json_t *spec);
/* As "learning_rate" for "eta". The key itself if the parameter has one name. */
const char *params_other_name(const char *key);
/* Whether the model depends on which rows share a rank, by more than the rounding of sums. */
bool params_follow_ranks(const json_t *params, const json_t *spec);
/* Whether XGBoost grows a tree a level at a time, and not by the best leaf. */
bool params_grow_by_level(const json_t *params);
/* Whether twin columns would give the same model: see executor/boost/twins.h. For a search, whether
 * they would in every trial. */
bool params_allow_twins(json_t *params, const json_t *spec);
int64_t params_integer(const json_t *params, const char *key, int64_t absent);
