/* The labels and the like that a matrix has, for a user's function. */
#pragma once

#include "executor/boost/xgb.h"
#include "executor/function/process.h"

/* It borrows from the matrix. What that lacks is NULL. */
struct matrix_rows {
    struct rows_shape shape; /* without outputs */
    const float *labels, *upper_labels;
    const float *weights;         /* by query if there are queries, and otherwise by row */
    const unsigned *query_starts; /* and then the end */
};

bool matrix_rows_view(DMatrixHandle matrix, struct matrix_rows *out, struct error *error);
/* Gives the shape of the rows that `is_seen` marks, which are whole queries. NULL marks all. */
struct rows_shape matrix_rows_shape(const struct matrix_rows *rows, const bool *is_seen);
/* Copies those rows, with a weight for each, and `outputs` of the predictions. */
void matrix_rows_copy(const struct matrix_rows *rows, const bool *is_seen, const float *predictions,
                      size_t outputs, const struct shared_rows *out);
