/* --sample-negatives. The training rows keep all positives and a share F of the negatives, which
 * multiplies their odds by 1 / F. Their margins are raised by as much, and so the model itself
 * learns the true odds: it needs no correction when it is validated, saved or continued. */
#pragma once

#include "executor/boost/row_info.h"
#include "executor/table/summary.h"

/* The share of the training rows that are expected to be kept. 1 without that flag. */
double sampling_kept_share(const json_t *spec, const struct summary *train,
                           const struct schema *schema);
/* As intercept_settle, but for all rows, and it always sets one. */
bool sampling_settle_intercept(const json_t *spec, const struct row_info *info, json_t *params,
                               struct error *error);
/* Raises the margins of the training matrix, once after each time that they are set. */
bool sampling_raise_margins(const json_t *spec, BoosterHandle booster, DMatrixHandle matrix,
                            struct error *error);
