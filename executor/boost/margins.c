#include "executor/boost/margins.h"

#include "executor/boost/columns.h"
#include "executor/table/cursor.h"
#include "executor/team.h"

static bool predict_exactly(const struct dataset *dataset, size_t set, BoosterHandle booster,
                            float_array *out, struct error *error) {
    const char *config = "{\"type\":1,\"training\":false,\"iteration_begin\":0,"
                         "\"iteration_end\":0,\"strict_shape\":true,\"missing\":NaN}";
    struct columns columns = {&dataset->schema};
    struct cursor *cursor = cursor_new(dataset, set, true);
    const struct block *block;
    bool ok = columns_name_categories(&columns, error);
    while (ok && (ok = cursor_next(cursor, &block, error)) && block != NULL) {
        struct sparse_arrays sparse = sparse_describe(block);
        const bst_ulong *shape;
        bst_ulong dimensions;
        const float *margins;
        ok = xgb_ok(dataset->schema.sparse
                        ? XGBoosterPredictFromCSR(booster, sparse.starts.text, sparse.indices.text,
                                                  sparse.values.text, dataset->schema.width, config,
                                                  NULL, &shape, &dimensions, &margins)
                        : XGBoosterPredictFromColumnar(booster, columns_describe(&columns, block),
                                                       config, NULL, &shape, &dimensions, &margins),
                    error);
        if (ok)
            floats_append(out, margins, shape[0] * shape[1]);
    }
    cursor_free(cursor);
    columns_free(&columns);
    return ok;
}

struct correction {
    float *margins;
    const float *exact, *binned;
};

static void correct(void *context, struct stretch cells) {
    const struct correction *correction = context;
    for (size_t i = cells.first; i < cells.end; i++)
        correction->margins[i] += correction->exact[i] - correction->binned[i];
}

bool margins_correct(const struct dataset *dataset, size_t set, struct booster_pair earlier,
                     DMatrixHandle matrix, struct row_info *info, struct error *error) {
    if (info->rows == 0)
        return true;
    float_array exact = {0};
    bool ok = predict_exactly(dataset, set, earlier.ordinary, &exact, error);
    /* Any margin replaces the model's base score. Against margins of 0, the difference has it. */
    if (ok && info->margins.count == 0) {
        info->margin_count = exact.count / info->rows;
        info->margins =
            (float_array){xcalloc(exact.count, sizeof(float)), exact.count, exact.count};
        struct xgb_array zeros =
            xgb_array(info->margins.items, "<f4", info->rows, info->margin_count);
        ok = xgb_ok(XGDMatrixSetInfoFromInterface(matrix, "base_margin", zeros.text), error);
    }
    const float *binned = NULL;
    size_t count = 0;
    ok = ok && xgb_margins(earlier.binned, matrix, &binned, &count, error);
    if (ok && (count != info->margins.count || count != exact.count))
        ok = fail(error, "--base-margin needs a column for each of the model's outputs");
    if (ok)
        team_run(count, TEAM_ROWS_MIN, correct,
                 &(struct correction){info->margins.items, exact.items, binned});
    array_free(&exact);
    return ok;
}

bool margins_renew(const struct dataset *dataset, size_t set, struct booster_pair model,
                   DMatrixHandle matrix, struct error *error) {
    struct row_info info;
    bool ok = row_info_read(dataset, set, &info, error) &&
              xgb_set_info(matrix, "base_margin", NULL, "<f4", 0, 0, error) &&
              margins_correct(dataset, set, model, matrix, &info, error) &&
              xgb_set_info(matrix, "base_margin", info.margins.items, "<f4", info.rows,
                           info.margin_count, error);
    row_info_free(&info);
    return ok;
}
