/* Streaming rows into XGBoost's quantile matrices. With the host's feed a matrix is built in the
 * worker's memory, and with the device's feed on the GPU. */
#pragma once

#include "executor/boost/row_info.h"
#include "executor/boost/twins.h"
#include "executor/table/cursor.h"
#include "proto/steps/steps.h"

struct matrix_options {
    size_t max_bin, threads;
    /* Gives the bin edges. If NULL, XGBoost sketches the rows of all ranks. */
    DMatrixHandle reference;
    /* If not 0, a set's matrix is kept in scratch, in pages of about so many cells. */
    size_t page_cells;
    const struct twins *twins; /* or NULL */
    struct device_feed device; /* zeroed for the host's feed */
};

/* A tiny matrix whose edges are those of cuts_from_surveys. Make it before joining other ranks. */
bool matrix_from_cuts(const struct schema *schema, struct bytes cuts,
                      const struct matrix_options *options, DMatrixHandle *out,
                      struct error *error);
/* All ranks call it, also those without rows of this set. Only a sketch looks at `info`. */
bool matrix_from_set(const struct dataset *dataset, size_t set, const struct row_info *info,
                     const struct matrix_options *options, DMatrixHandle *out, struct error *error);

/* For a few dense rows in memory, with or without the names of their categories. */
bool matrix_from_block(const struct schema *schema, const struct block *block, bool has_names,
                       const struct matrix_options *options, DMatrixHandle *out,
                       struct error *error);

/* A killed rank leaves its external memory behind. */
void matrix_remove_stale_pages(const char *scratch);
