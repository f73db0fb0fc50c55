/* The parameters that a model was trained with, as JSON in its attribute "copse_params". They are
 * only those that shape trees or scores, so the model's bytes do not depend on the machines. */
#pragma once

#include "executor/boost/xgb.h"

#define KEPT_PARAMS_FORMAT 1

/* Zeroed for a model that keeps none. */
struct kept_params {
    json_t *params;
    bool was_balanced;
    bool was_weighted;
};

/* `params` are the settled ones, and `spec` is the job's. */
bool kept_params_write(BoosterHandle booster, const json_t *params, const json_t *spec,
                       struct error *error);
/* The caller frees `out->params`, also after a failure. */
bool kept_params_read(BoosterHandle booster, struct kept_params *out, struct error *error);
/* Adds to `params` those that it has under none of their names, and returns them as a new object.
 */
json_t *kept_params_inherit(const struct kept_params *kept, json_t *params);
/* An array of {"say": ...} and {"warn": ...} that tell the user of --init what is `inherited`, and
 * what is not. */
json_t *kept_params_notes(const struct kept_params *kept, const json_t *inherited,
                          const json_t *spec);
