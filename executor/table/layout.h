/* The two ways in which a table can lie in XGBoost's memory: as XGBoost chooses, or densely with
 * twin columns, which executor/boost/twins.h explains. */
#pragma once

#include "executor/table/settle.h"

#define ROW_STATE_BYTES 62 /* what XGBoost keeps for a row besides its bins */

/* Whether a feature of dense rows lacks a value in any training row. */
bool feature_has_gaps(const struct summary *train, const struct schema *schema, size_t feature);
/* The values that a training row has, on average. */
double count_row_cells(const struct summary *train, const struct schema *schema);
/* How many features would get a twin: none unless that is possible, and a gain. */
size_t count_twins(const struct summary *train, const struct schema *schema);
/* About how much memory XGBoost needs for each training row. */
double training_bytes_per_row(const struct summary *train, const struct schema *schema,
                              size_t twins);
