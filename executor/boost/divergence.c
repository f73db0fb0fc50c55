#include "executor/boost/divergence.h"

#include "executor/boost/collective.h"
#include "executor/team.h"

#include <math.h>

typedef bool predictor(BoosterHandle booster, DMatrixHandle matrix, const float **out,
                       size_t *count, struct error *error);

static void count_in_stretch(void *context, struct stretch cells, double *sum) {
    const float *values = context;
    size_t found = 0;
    for (size_t i = cells.first; i < cells.end; i++)
        found += !isfinite(values[i]);
    *sum += (double)found;
}

static bool count_not_finite(predictor *predict, BoosterHandle booster, DMatrixHandle matrix,
                             double *total, struct error *error) {
    const float *values;
    size_t count;
    double found;
    if (!predict(booster, matrix, &values, &count, error))
        return false;
    team_sum(count, count_in_stretch, (void *)values, &found, 1);
    *total += found;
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
