#include "executor/boost/matrix_rows.h"

#include "executor/team.h"

#include <string.h>

static bool view_floats(DMatrixHandle matrix, const char *field, const float **out, size_t *count,
                        struct error *error) {
    bst_ulong size = 0;
    bool ok = xgb_ok(XGDMatrixGetFloatInfo(matrix, field, &size, out), error);
    *out = size > 0 ? *out : NULL;
    *count = size;
    return ok;
}

bool matrix_rows_view(DMatrixHandle matrix, struct matrix_rows *out, struct error *error) {
    bst_ulong rows, starts;
    size_t labels, uppers, weights;
    if (!xgb_ok(XGDMatrixNumRow(matrix, &rows), error) ||
        !view_floats(matrix, "label", &out->labels, &labels, error) ||
        !view_floats(matrix, "label_upper_bound", &out->upper_labels, &uppers, error) ||
        !view_floats(matrix, "weight", &out->weights, &weights, error) ||
        !xgb_ok(XGDMatrixGetUIntInfo(matrix, "group_ptr", &starts, &out->query_starts), error))
        return false;
    out->shape = (struct rows_shape){.rows = rows,
                                     .label_count = rows > 0 ? labels / rows : 0,
                                     .query_count = rows > 0 && starts > 1 ? starts - 1 : 0,
                                     .has_upper_labels = uppers > 0,
                                     .has_weights = weights > 0};
    return true;
}

struct rows_shape matrix_rows_shape(const struct matrix_rows *rows, const bool *is_seen) {
    struct rows_shape shape = rows->shape;
    for (size_t row = 0; is_seen != NULL && row < rows->shape.rows; row++)
        shape.rows -= !is_seen[row];
    for (size_t query = 0; is_seen != NULL && query < rows->shape.query_count; query++)
        shape.query_count -= !is_seen[rows->query_starts[query]];
    return shape;
}

struct copying {
    float *to;
    const float *from;
};

static void copy_stretch(void *context, struct stretch cells) {
    const struct copying *copying = context;
    memcpy(copying->to + cells.first, copying->from + cells.first,
           (cells.end - cells.first) * sizeof(float));
}

static void copy_cells(float *to, const float *from, size_t rows, size_t width,
                       const bool *is_seen) {
    if (from != NULL && is_seen == NULL && rows > 0)
        team_run(rows * width, TEAM_ROWS_MIN, copy_stretch, &(struct copying){to, from});
    for (size_t row = 0; from != NULL && is_seen != NULL && row < rows; row++)
        for (size_t i = 0; is_seen[row] && i < width; i++)
            *to++ = from[row * width + i];
}

static void copy_queries(const struct matrix_rows *rows, const bool *is_seen,
                         const struct shared_rows *out) {
    uint32_t *size = out->query_sizes;
    float *weight = out->weights;
    for (size_t query = 0; query < rows->shape.query_count; query++) {
        const unsigned *start = rows->query_starts + query;
        if (is_seen != NULL && !is_seen[*start])
            continue;
        *size++ = start[1] - start[0];
        for (size_t row = start[0]; rows->weights != NULL && row < start[1]; row++)
            *weight++ = rows->weights[query];
    }
}

void matrix_rows_copy(const struct matrix_rows *rows, const bool *is_seen, const float *predictions,
                      size_t outputs, const struct shared_rows *out) {
    size_t count = rows->shape.rows;
    copy_cells(out->predictions, predictions, count, outputs, is_seen);
    copy_cells(out->labels, rows->labels, count, rows->shape.label_count, is_seen);
    copy_cells(out->upper_labels, rows->upper_labels, count, 1, is_seen);
    if (rows->shape.query_count > 0)
        copy_queries(rows, is_seen, out);
    else
        copy_cells(out->weights, rows->weights, count, 1, is_seen);
}
