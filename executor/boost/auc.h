/* Areas under the ROC and precision-recall curves over the rows of all ranks. XGBoost's own only
 * compare rows within a rank.
 *
 * Ranks agree on thresholds, the scores of up to AUC_THRESHOLDS_MAX positive rows, and add up their
 * weights at and between those. With no more positive rows than that, the areas are exact. */
#pragma once

#include "common/error.h"

#include <stddef.h>

#define AUC_THRESHOLDS_MAX 16384

struct scored_rows {
    const float *scores;
    const float *truths;  /* from 0 to 1 */
    const float *weights; /* may be NULL */
    size_t count;
};

struct areas {
    double roc, pr; /* NaN without both classes */
    double positive_weight;
};

/* All ranks call it, and get the same. */
bool areas_under_curves(const struct scored_rows *rows, struct areas *out, struct error *error);
