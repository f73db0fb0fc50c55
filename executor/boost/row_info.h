/* What XGBoost takes besides features. It is set once a matrix is built, in one piece, so queries
 * do not depend on batches, and XGBoost's vectors do not grow by doubling. */
#pragma once

#include "executor/boost/xgb.h"
#include "executor/table/dataset.h"

typedef ARRAY(float) float_array;

void floats_append(float_array *array, const float *values, size_t count);

/* Arrays go by row, and those that the job has no column for are empty. */
struct row_info {
    size_t rows, label_count, margin_count;
    float_array labels, uppers, weights, margins;
    ARRAY(uint32_t) query_sizes;
};

/* Free it also after a failure. */
bool row_info_read(const struct dataset *dataset, size_t set, struct row_info *out,
                   struct error *error);
/* Scales the weights so that every class has the same total. All ranks call it. */
bool row_info_balance(struct row_info *info, size_t class_count, struct error *error);
bool row_info_attach(const struct row_info *info, bool survival, DMatrixHandle matrix,
                     struct error *error);
/* Removes what row_info_attach would not replace if it had none. */
bool row_info_detach(DMatrixHandle matrix, struct error *error);
void row_info_free(struct row_info *info);

static inline double row_weight(const struct row_info *info, size_t row) {
    return info->weights.count > 0 ? info->weights.items[row] : 1;
}
