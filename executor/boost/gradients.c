#include "executor/boost/gradients.h"

#include "common/alloc.h"
#include "executor/boost/matrix_rows.h"
#include "executor/team.h"

#include <math.h>
#include <string.h>

/* So that a cell which the objective leaves alone is noticed. */
static void clear_cells(void *context, struct stretch cells) {
    const struct shared_rows *rows = context;
    for (size_t i = cells.first; i < cells.end; i++)
        rows->gradients[i] = rows->hessians[i] = NAN;
}

static bool is_sound(const struct shared_rows *rows, size_t cell) {
    return isfinite(rows->gradients[cell]) && isfinite(rows->hessians[cell]);
}

static void count_unsound(void *context, struct stretch cells, double *sum) {
    size_t count = 0;
    for (size_t i = cells.first; i < cells.end; i++)
        count += !is_sound(context, i);
    *sum += (double)count;
}

/* XGBoost takes NaN without a word, and then grows trees that say nothing. */
static bool check_cells(struct shared_rows *rows, const struct rows_shape *shape, int round,
                        struct error *error) {
    double unsound;
    team_sum(shape->rows * shape->outputs, count_unsound, rows, &unsound, 1);
    if (unsound == 0)
        return true;
    size_t cell = 0;
    while (is_sound(rows, cell))
        cell++;
    return fail(error,
                "in round %d it gave the gradient %g and the hessian %g for the margin %g and the "
                "label %g, but both must be finite",
                round, rows->gradients[cell], rows->hessians[cell], rows->predictions[cell],
                rows->labels[cell / shape->outputs * shape->label_count]);
}

static bool find_gradients(struct user_function *objective, const struct matrix_rows *all,
                           const bool *is_seen, const float *margins, size_t outputs, int round,
                           struct shared_rows *out, struct error *error) {
    struct rows_shape shape = matrix_rows_shape(all, is_seen);
    shape.outputs = outputs;
    shape.has_gradients = true;
    if (!user_function_make_rows(objective, &shape, out, error))
        return false;
    if (shape.rows == 0)
        return true;
    matrix_rows_copy(all, is_seen, margins, outputs, out);
    team_run(shape.rows * outputs, TEAM_ROWS_MIN, clear_cells, out);
    return user_function_call(objective, NULL, error) &&
           (check_cells(out, &shape, round, error) || user_function_fail(objective, error));
}

/* Gives cells for all rows, with 0 for those that were not seen. The caller frees them. */
static float *spread_cells(const float *seen, const bool *is_seen, size_t rows, size_t outputs) {
    float *all = xcalloc(rows * outputs + 1, sizeof(float));
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; is_seen[row] && i < outputs; i++)
            all[row * outputs + i] = *seen++;
    return all;
}

bool boost_once(BoosterHandle booster, int round, DMatrixHandle matrix,
                struct user_function *objective, const bool *is_seen, struct error *error) {
    if (objective == NULL)
        return xgb_ok(XGBoosterUpdateOneIter(booster, round, matrix), error);
    struct matrix_rows all;
    struct shared_rows found;
    const float *margins;
    size_t outputs;
    if (!matrix_rows_view(matrix, &all, error) ||
        !xgb_training_margins(booster, matrix, &margins, &outputs, error) ||
        !find_gradients(objective, &all, is_seen, margins, outputs, round, &found, error))
        return false;
    size_t rows = all.shape.rows;
    float *gradients = is_seen ? spread_cells(found.gradients, is_seen, rows, outputs) : NULL;
    float *hessians = is_seen ? spread_cells(found.hessians, is_seen, rows, outputs) : NULL;
    int status = XGBoosterTrainOneIter(
        booster, matrix, round,
        xgb_array(is_seen ? gradients : found.gradients, "<f4", rows, outputs).text,
        xgb_array(is_seen ? hessians : found.hessians, "<f4", rows, outputs).text);
    free(gradients);
    free(hessians);
    return xgb_ok(status, error);
}
