/* Starting margins that make up for the bins, when training goes on from an earlier model. */
#pragma once

#include "executor/boost/row_info.h"

/* One model, as the raw rows and as the matrices take it. They differ with twins, and on a GPU,
 * where the raw rows are still predicted by the CPUs. */
struct booster_pair {
    BoosterHandle ordinary, binned;
};

/* An earlier model's thresholds fall inside the new bins, so it predicts a little wrongly on the
 * matrix. This puts the difference into the margins of `info`. */
bool margins_correct(const struct dataset *dataset, size_t set, struct booster_pair earlier,
                     DMatrixHandle matrix, struct row_info *info, struct error *error);
/* Works that difference out again, for a model whose trees have been rescaled, and sets it. */
bool margins_renew(const struct dataset *dataset, size_t set, struct booster_pair model,
                   DMatrixHandle matrix, struct error *error);
