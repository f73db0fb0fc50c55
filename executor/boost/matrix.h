/* Streaming rows into XGBoost's quantile matrices. */
#pragma once

#include "executor/boost/row_info.h"
#include "executor/boost/twins.h"

struct matrix_options {
    size_t max_bin, threads;
    /* Gives the bin edges. If NULL, XGBoost sketches the rows of all ranks. */
    DMatrixHandle reference;
    /* If not 0, a set's matrix is kept in scratch, in pages of about so many cells. */
    size_t page_cells;
    const struct twins *twins; /* or NULL */
};

/* A tiny matrix whose edges are those of cuts_from_surveys. Make it before joining other ranks. */
bool matrix_from_cuts(const struct schema *schema, struct bytes cuts,
                      const struct matrix_options *options, DMatrixHandle *out,
                      struct error *error);
/* All ranks call it, also those without rows of this set. Only a sketch looks at `info`. */
bool matrix_from_set(const struct dataset *dataset, size_t set, const struct row_info *info,
                     const struct matrix_options *options, DMatrixHandle *out, struct error *error);

/* One model, as the raw rows and as the matrices take it. Without twins, the two are the same. */
struct booster_pair {
    BoosterHandle ordinary, binned;
};

/* An earlier model's thresholds fall inside the new bins, so it predicts a little wrongly on the
 * matrix. This puts the difference into the margins of `info`. */
bool matrix_correct_margins(const struct dataset *dataset, size_t set, struct booster_pair earlier,
                            DMatrixHandle matrix, struct row_info *info, struct error *error);
/* Works that difference out again, for a model whose trees have been rescaled, and sets it. */
bool matrix_renew_margins(const struct dataset *dataset, size_t set, struct booster_pair model,
                          DMatrixHandle matrix, struct error *error);

/* A killed rank leaves its external memory behind. */
void matrix_remove_stale_pages(const char *scratch);
