/* What training will take of memory and time, in figures that the job multiplies by each rank's
 * rows. */
#pragma once

#include "executor/table/layout.h"
#include "proto/steps/steps.h"

/* Sizes in bytes:
 *   matrix_row     a row's bins, in memory or in the cache of external memory
 *   train_row      what stays in memory for a training row either way
 *   valid_row      the same for a validation row
 *   info_row       what a matrix that is kept between jobs has for a row besides its bins
 *   gpu_row        a row's bins on a GPU
 *   gpu_conversion_row  what it takes there besides, for a moment, if it comes from the host's feed
 *   bin            for each of the "bins" of all features
 *   histogram_bin  for each bin in each of the "histograms" that a tree keeps
 *   fixed          the rest */
struct memory_needs memory_needs(const struct summary *train, const struct schema *schema,
                                 const struct roles *roles, const json_t *params, size_t folds,
                                 size_t twins);

struct round_work round_work(const struct summary *train, const struct schema *schema,
                             const struct roles *roles, const json_t *params, size_t folds,
                             size_t twins);

/* The margins of a row: one for each class, target or quantile. */
size_t count_outputs(const struct roles *roles, const json_t *params);
/* Adds what the processes of --objective and --metric take, but for the rows that a metric gathers.
 */
void memory_needs_add_functions(struct memory_needs *needs, const json_t *spec,
                                const struct roles *roles, const json_t *params);
