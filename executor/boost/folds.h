/* Cross-validation on one matrix. Each fold has a booster of its own, from which its held-out rows
 * are hidden before each update. All ranks make the same calls in the same order. */
#pragma once

#include "executor/boost/metrics.h"
#include "executor/boost/own_metric.h"
#include "executor/boost/row_info.h"
#include "executor/boost/twin_models.h"

struct folds;

struct fold_terms {
    const struct metrics *metrics;
    const struct twin_models *models;
    struct user_function *objective;     /* or NULL */
    const struct own_metric *own_metric; /* or NULL */
};

/* Takes over `info`, which is of the training rows and not balanced. Borrows the rest. Free `*out`
 * also after a failure, which is ERROR_USAGE on all ranks if the rows cannot be cut so. */
bool folds_new(const struct dataset *dataset, struct row_info *info, DMatrixHandle matrix,
               const struct fold_terms *terms, struct folds **out, struct error *error);
/* Makes the boosters: from `checkpoint` if that is not NULL, and else from `earlier_model` if that
 * is not empty. */
bool folds_start(struct folds *folds, const json_t *params, BoosterHandle checkpoint,
                 struct bytes earlier_model, struct error *error);
/* Boosts each once, and leaves the matrix with all its rows. Adds the folds' mean of each metric to
 * `means`, and their standard deviation to `spreads`. */
bool folds_round(struct folds *folds, int round, json_t *means, json_t *spreads,
                 struct error *error);
/* The fold that holds out a row of the matrix, or -1: going forward, the first rows are in none. */
int folds_holding_out(const struct folds *folds, size_t row);
/* By row of the matrix, what the first so many rounds of that fold's booster give for it, or NaN.
 */
bool folds_predict(const struct folds *folds, int rounds, bool wants_margins, float_array *out,
                   struct error *error);
bool folds_apply_params(const struct folds *folds, const json_t *params, struct error *error);
/* No other fold trains on many more rows. */
BoosterHandle folds_last_booster(const struct folds *folds);
bool folds_boosted_rounds(const struct folds *folds, int *out, struct error *error);
/* Puts the boosters into attributes of `checkpoint`, or takes them out. Involves no other rank. */
bool folds_mark(const struct folds *folds, BoosterHandle checkpoint, bool present,
                struct error *error);
/* Accepts NULL. */
void folds_free(struct folds *folds);
