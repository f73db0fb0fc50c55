/* Noticing that training has run away. A metric does not tell: error and auc have a value for
 * predictions that are NaN, and mape has none for good ones if a label is 0. */
#pragma once

#include "executor/boost/xgb.h"

#define DIVERGENCE_ADVICE "try a lower -p eta, or -p max_delta_step"

/* How closely a rank looks at what the booster gives for its training rows. */
enum scrutiny {
    SCRUTINY_NONE,
    SCRUTINY_MARGINS,     /* which XGBoost has at hand */
    SCRUTINY_PREDICTIONS, /* as well, which can overflow though margins do not */
};

/* Sets whether any rank has found a value that is not finite. All ranks call it. */
bool divergence_find(BoosterHandle booster, DMatrixHandle matrix, enum scrutiny scrutiny,
                     bool *found, struct error *error);
