#include "executor/boost/row_info.h"

#include "executor/boost/collective.h"
#include "executor/table/cursor.h"
#include "executor/team.h"

void floats_append(float_array *array, const float *values, size_t count) {
    array_reserve(array, array->count + count + 1);
    memcpy(array->items + array->count, values, count * sizeof(float));
    array->count += count;
}

static void add_block(const struct roles *roles, const struct block *block, struct row_info *info) {
    float_array *arrays[] = {[ROLE_LABEL] = &info->labels,
                             [ROLE_UPPER] = &info->uppers,
                             [ROLE_WEIGHT] = &info->weights,
                             [ROLE_MARGIN] = &info->margins};
    for (size_t role = 0; role < COUNT_OF(arrays); role++) {
        size_t width = arrays[role] ? roles_count(roles, role) : 0;
        if (width == 0)
            continue;
        float_array *array = arrays[role];
        float *column = array_reserve(array, array->count + width * block->rows) + array->count;
        array->count += width * block->rows;
        for (size_t i = 0; i < roles->info.count; i++) {
            if (roles->info.items[i].role != role)
                continue;
            for (size_t row = 0; row < block->rows; row++)
                column[row * width] = block->info[i * block->stride + row];
            column++;
        }
    }
    info->rows += block->rows;
}

bool row_info_read(const struct dataset *dataset, size_t set, struct row_info *out,
                   struct error *error) {
    const struct roles *roles = &dataset->roles;
    *out = (struct row_info){0, roles_count(roles, ROLE_LABEL), roles_count(roles, ROLE_MARGIN)};
    struct cursor *cursor = cursor_new(dataset, set, false);
    const struct block *block;
    uint64_t key = 0;
    bool ok;
    while ((ok = cursor_next(cursor, &block, error)) && block != NULL) {
        add_block(roles, block, out);
        for (size_t row = 0; roles->group != NULL && row < block->rows; row++) {
            if (out->query_sizes.count == 0 || block->keys[row] != key)
                array_push(&out->query_sizes, 0);
            key = block->keys[row];
            out->query_sizes.items[out->query_sizes.count - 1]++;
        }
    }
    cursor_free(cursor);
    for (size_t row = 0; ok && row < out->uppers.count; row++)
        if (out->uppers.items[row] < out->labels.items[row])
            return fail(error, "--label-upper: a row's upper bound, %g, is below its label, %g",
                        out->uppers.items[row], out->labels.items[row]);
    return ok;
}

struct balancing {
    const struct row_info *info;
    bool has_weights;
    double *factors; /* by class */
};

static void sum_classes(void *context, struct stretch rows, double *totals) {
    const struct row_info *info = context;
    for (size_t row = rows.first; row < rows.end; row++)
        totals[(size_t)info->labels.items[row]] += row_weight(info, row);
}

static void scale_weights(void *context, struct stretch rows) {
    const struct balancing *balancing = context;
    const struct row_info *info = balancing->info;
    for (size_t row = rows.first; row < rows.end; row++) {
        float weight = balancing->has_weights ? info->weights.items[row] : 1;
        if (weight > 0)
            info->weights.items[row] = weight * balancing->factors[(size_t)info->labels.items[row]];
    }
}

bool row_info_balance(struct row_info *info, size_t class_count, struct error *error) {
    double *totals = xcalloc(class_count, sizeof(double)), all = 0, classes_seen = 0;
    team_sum(info->rows, sum_classes, info, totals, class_count);
    bool ok = sum_over_ranks(totals, class_count, error);
    for (size_t i = 0; i < class_count; i++) {
        all += totals[i];
        classes_seen += totals[i] > 0;
    }
    struct balancing balancing = {info, info->weights.count > 0, .factors = totals};
    for (size_t i = 0; i < class_count; i++)
        balancing.factors[i] = totals[i] > 0 ? all / classes_seen / totals[i] : 0;
    array_reserve(&info->weights, info->rows);
    info->weights.count = info->rows;
    team_run(info->rows, TEAM_ROWS_MIN, scale_weights, &balancing);
    free(totals);
    return ok;
}

/* XGBoost weighs queries, not their rows. */
static bool attach_queries(const struct row_info *info, DMatrixHandle matrix, struct error *error) {
    float_array weights = {0};
    const float *next = info->weights.items;
    bool ok = true;
    for (size_t query = 0; ok && next != NULL && query < info->query_sizes.count; query++) {
        array_push(&weights, *next);
        for (size_t i = 0; ok && i < info->query_sizes.items[query]; i++, next++)
            if (*next != weights.items[query])
                ok = fail(error, "--weight must be the same within a query, but one has %g and %g",
                          weights.items[query], *next);
    }
    ok = ok &&
         xgb_set_info(matrix, "group", info->query_sizes.items, "<u4", info->query_sizes.count, 0,
                      error) &&
         (next == NULL ||
          xgb_set_info(matrix, "weight", weights.items, "<f4", weights.count, 0, error));
    array_free(&weights);
    return ok;
}

bool row_info_attach(const struct row_info *info, bool survival, DMatrixHandle matrix,
                     struct error *error) {
    size_t rows = info->rows;
    const float *labels = info->labels.items;
    const float *uppers = info->uppers.count > 0 ? info->uppers.items : labels;
    if (!xgb_set_info(matrix, "label", labels, "<f4", rows, info->label_count, error))
        return false;
    if (survival && !(xgb_set_info(matrix, "label_lower_bound", labels, "<f4", rows, 0, error) &&
                      xgb_set_info(matrix, "label_upper_bound", uppers, "<f4", rows, 0, error)))
        return false;
    if (info->margins.count > 0 && !xgb_set_info(matrix, "base_margin", info->margins.items, "<f4",
                                                 rows, info->margin_count, error))
        return false;
    if (info->query_sizes.count > 0)
        return attach_queries(info, matrix, error);
    return info->weights.count == 0 ||
           xgb_set_info(matrix, "weight", info->weights.items, "<f4", rows, 0, error);
}

bool row_info_detach(DMatrixHandle matrix, struct error *error) {
    return xgb_set_info(matrix, "weight", NULL, "<f4", 0, 0, error) &&
           xgb_set_info(matrix, "base_margin", NULL, "<f4", 0, 0, error);
}

void row_info_free(struct row_info *info) {
    array_free(&info->labels);
    array_free(&info->uppers);
    array_free(&info->weights);
    array_free(&info->margins);
    array_free(&info->query_sizes);
}
