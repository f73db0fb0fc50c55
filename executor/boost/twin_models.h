/* Models on their way to and from twin columns. Whatever leaves a rank is an ordinary model, the
 * same that training without twins gives. */
#pragma once

#include "executor/boost/twins.h"
#include "executor/boost/xgb.h"

/* A zeroed one is for training without twins, and converts nothing. */
struct twin_models {
    const struct twins *twins;
    bool grows_by_level; /* XGBoost numbers nodes in the order in which it makes them */
    /* The thresholds of --init fall inside bins, so its trees do not come back as they were, and
     * are taken from here. */
    struct bytes earlier_model;
};

/* Makes `*model`, unless it is empty, one for the columns. `room` then holds it; free that also
 * after a failure. */
bool twin_model_import(const struct twin_models *models, struct bytes *model, struct buffer *room,
                       struct error *error);
/* Gives an ordinary copy of the booster, which the caller frees, or NULL if it is ordinary itself.
 */
bool twin_model_export(const struct twin_models *models, BoosterHandle booster, BoosterHandle *out,
                       struct error *error);
