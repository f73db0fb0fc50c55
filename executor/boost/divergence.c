#include "executor/boost/divergence.h"

#include "executor/boost/collective.h"

#include <math.h>

typedef bool predictor(BoosterHandle booster, DMatrixHandle matrix, const float **out,
                       size_t *count, struct error *error);

static bool count_not_finite(predictor *predict, BoosterHandle booster, DMatrixHandle matrix,
                             double *total, struct error *error) {
    const float *values;
    size_t count, found = 0;
    if (!predict(booster, matrix, &values, &count, error))
        return false;
    for (size_t i = 0; i < count; i++)
        found += !isfinite(values[i]);
    *total += (double)found;
    return true;
}

bool divergence_find(BoosterHandle booster, DMatrixHandle matrix, enum scrutiny scrutiny,
                     bool *found, struct error *error) {
    double total = 0;
    bool ok = (scrutiny < SCRUTINY_MARGINS ||
               count_not_finite(xgb_margins, booster, matrix, &total, error)) &&
              (scrutiny < SCRUTINY_PREDICTIONS ||
               count_not_finite(xgb_predictions, booster, matrix, &total, error)) &&
              sum_over_ranks(&total, 1, error);
    *found = total > 0;
    return ok;
}
