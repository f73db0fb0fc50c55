#include "executor/boost/row_info.h"

#include "executor/boost/collective.h"

static void add_block(const struct roles *roles, const struct block *block, struct row_info *info) {
    float_array *arrays[] = {[ROLE_LABEL] = &info->labels,
                             [ROLE_UPPER] = &info->uppers,
                             [ROLE_WEIGHT] = &info->weights,
                             [ROLE_MARGIN] = &info->margins};
    for (size_t row = 0; row < block->rows; row++)
        for (size_t i = 0; i < roles->info.count; i++)
            array_push(arrays[roles->info.items[i].role], block->info[i * block->stride + row]);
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

bool row_info_balance(struct row_info *info, size_t class_count, struct error *error) {
    double *totals = xcalloc(class_count, sizeof(double)), all = 0, classes_seen = 0;
    while (info->weights.count < info->rows)
        array_push(&info->weights, 1);
    for (size_t row = 0; row < info->rows; row++)
        totals[(size_t)info->labels.items[row]] += info->weights.items[row];
    bool ok = sum_over_ranks(totals, class_count, error);
    for (size_t i = 0; i < class_count; i++) {
        all += totals[i];
        classes_seen += totals[i] > 0;
    }
    for (size_t row = 0; row < info->rows; row++)
        if (info->weights.items[row] > 0)
            info->weights.items[row] *=
                all / classes_seen / totals[(size_t)info->labels.items[row]];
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
