#include "executor/boost/folds.h"

#include "common/text.h"
#include "executor/boost/gradients.h"
#include "executor/boost/intercept.h"
#include "executor/boost/objective.h"
#include "executor/boost/params.h"
#include "executor/boost/slices.h"
#include "executor/table/fold_key.h"
#include "executor/team.h"

#include <math.h>
#include <sys/param.h>

/* Not all metrics skip what has no weight: NDCG scores 1 for a query with nothing relevant whatever
 * its weight. So the held-out rows are scored as a matrix of their own, which has no features: it
 * gets the fold's predictions as base margins, and a booster without trees is the judge. */
struct fold {
    BoosterHandle booster;
    DMatrixHandle held_out;
    ARRAY(uint32_t) rows; /* of that matrix, in the training matrix */
    bool has_stand_in;    /* for want of any such row on this rank */
};

struct folds {
    const struct dataset *dataset;
    struct fold_terms terms;
    DMatrixHandle matrix;
    struct row_info info;
    uint8_t *slices; /* by row */
    bool forward, ranks, survival;
    ARRAY(struct fold) all;
    BoosterHandle judge;
    float_array labels, weights, margins; /* for one call at a time */
};

/* One past the last fold stands for all rows. */
static bool trains_on(const struct folds *folds, size_t fold, size_t row) {
    return folds->forward ? folds->slices[row] <= fold : folds->slices[row] != fold;
}

static void append_cells(float_array *to, const float_array *from, size_t row, size_t width) {
    for (size_t i = 0; from->count > 0 && i < width; i++)
        array_push(to, from->items[row * width + i]);
}

static void hold_out_row(const struct row_info *info, size_t row, struct fold *fold,
                         struct row_info *held) {
    array_push(&fold->rows, row);
    append_cells(&held->labels, &info->labels, row, info->label_count);
    append_cells(&held->uppers, &info->uppers, row, 1);
    append_cells(&held->weights, &info->weights, row, 1);
    held->rows++;
}

/* XGBoost takes a rank without rows for one more query, with a perfect score. */
static void hold_out_nothing(const struct folds *folds, struct fold *fold, struct row_info *held) {
    hold_out_row(&folds->info, 0, fold, held);
    fold->has_stand_in = true;
    held->weights.count = 0;
    array_push(&held->weights, 0);
    if (folds->info.query_sizes.count > 0)
        array_push(&held->query_sizes, 1);
    if (folds->info.query_sizes.count > 0 && folds->terms.metrics->class_count == 0)
        held->labels.items[0] = 1;
}

struct holding_out {
    struct folds *folds;
    struct row_info *held; /* by fold */
};

static void hold_out(void *context, struct stretch some_folds) {
    const struct holding_out *holding = context;
    const struct folds *folds = holding->folds;
    const struct row_info *info = &folds->info;
    for (size_t index = some_folds.first; index < some_folds.end; index++) {
        struct fold fold = {0};
        struct row_info held = {.label_count = info->label_count};
        size_t slice = index + folds->forward, first = 0;
        for (size_t row = 0; row < info->rows; row++)
            if (folds->slices[row] == slice)
                hold_out_row(info, row, &fold, &held);
        array_each (size, &info->query_sizes) {
            if (folds->slices[first] == slice)
                array_push(&held.query_sizes, *size);
            first += *size;
        }
        if (held.rows == 0)
            hold_out_nothing(folds, &fold, &held);
        folds->all.items[index] = fold;
        holding->held[index] = held;
    }
}

static bool make_held_out_matrices(struct folds *folds, struct error *error) {
    size_t count = json_get_int(folds->dataset->spec, "folds", 0);
    struct row_info *held = xcalloc(count, sizeof(*held));
    array_reserve(&folds->all, count);
    folds->all.count = count;
    team_run(count, 1, hold_out, &(struct holding_out){folds, held});
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        DMatrixHandle *matrix = &folds->all.items[i].held_out;
        ok = ok && xgb_empty_rows(held[i].rows, folds->dataset->schema.width, matrix, error) &&
             row_info_attach(&held[i], folds->survival, *matrix, error);
        row_info_free(&held[i]);
    }
    free(held);
    return ok;
}

/* An objective that does not rank needs a weight for each row, and XGBoost allows one per query. */
static bool part_queries(const struct folds *folds, struct error *error) {
    uint32_t *sizes = xcalloc(folds->info.rows, sizeof(uint32_t));
    for (size_t row = 0; row < folds->info.rows; row++)
        sizes[row] = 1;
    bool ok = xgb_set_info(folds->matrix, "group", sizes, "<u4", folds->info.rows, 0, error);
    free(sizes);
    return ok;
}

bool folds_new(const struct dataset *dataset, struct row_info *info, DMatrixHandle matrix,
               const struct fold_terms *terms, struct folds **out, struct error *error) {
    const char *objective = json_get_text(json_object_get(dataset->settled, "params"), "objective");
    struct folds *folds = *out = NEW(struct folds);
    *folds = (struct folds){dataset,
                            *terms,
                            matrix,
                            *info,
                            xcalloc(info->rows, 1),
                            spec_folds_forward(dataset->spec),
                            objective_find(objective)->labels == LABELS_RANKS,
                            strcmp(objective, "survival:aft") == 0};
    *info = (struct row_info){0};
    return slices_assign(dataset, &folds->info, folds->slices, error) &&
           (folds->ranks || folds->info.query_sizes.count == 0 || part_queries(folds, error)) &&
           make_held_out_matrices(folds, error);
}

struct fold_pass {
    const struct folds *folds;
    size_t fold;
    const float *margins; /* of all rows */
    size_t outputs;
};

static void hide_weights(void *context, struct stretch rows) {
    const struct fold_pass *pass = context;
    const struct folds *folds = pass->folds;
    for (size_t row = rows.first; row < rows.end; row++)
        folds->weights.items[row] =
            (float)row_weight(&folds->info, row) * trains_on(folds, pass->fold, row);
}

static void hide_labels(void *context, struct stretch rows) {
    const struct fold_pass *pass = context;
    const struct folds *folds = pass->folds;
    for (size_t row = rows.first; row < rows.end; row++)
        folds->labels.items[row] =
            trains_on(folds, pass->fold, row) ? folds->info.labels.items[row] : 0;
}

static void gather_margins(void *context, struct stretch held) {
    const struct fold_pass *pass = context;
    const uint32_t *rows = pass->folds->all.items[pass->fold].rows.items;
    float *next = pass->folds->margins.items + held.first * pass->outputs;
    for (size_t i = held.first; i < held.end; i++)
        for (size_t output = 0; output < pass->outputs; output++)
            *next++ = pass->margins[rows[i] * pass->outputs + output];
}

/* The rows as a fold sees them. The result borrows from `folds`. */
static bool weigh_rows(struct folds *folds, size_t fold, struct row_info *out,
                       struct error *error) {
    *out = folds->info;
    array_reserve(&folds->weights, out->rows);
    team_run(out->rows, TEAM_ROWS_MIN, hide_weights, &(struct fold_pass){folds, fold});
    folds->weights.count = out->rows;
    out->weights = folds->weights;
    return !json_get_bool(folds->dataset->spec, "balance") ||
           row_info_balance(out, json_array_size(folds->dataset->schema.classes), error);
}

/* LambdaMART divides by the mean weight of a rank's queries, so a weight of 0 would enlarge all
 * other steps. A held-out query gets that mean instead, and equal labels, which teach nothing. */
static bool hide_queries(struct folds *folds, size_t fold, struct error *error) {
    const struct row_info *info = &folds->info;
    double total = 0, queries = 0;
    size_t first = 0;
    array_reserve(&folds->labels, info->rows);
    team_run(info->rows, TEAM_ROWS_MIN, hide_labels, &(struct fold_pass){folds, fold});
    folds->weights.count = 0;
    for (size_t i = 0; info->weights.count > 0 && i < info->query_sizes.count; i++) {
        bool is_seen = trains_on(folds, fold, first);
        array_push(&folds->weights, is_seen ? info->weights.items[first] : NAN);
        total += is_seen ? info->weights.items[first] : 0;
        queries += is_seen;
        first += info->query_sizes.items[i];
    }
    array_each (weight, &folds->weights)
        if (isnan(*weight))
            *weight = total > 0 ? (float)(total / queries) : 1;
    return xgb_set_info(folds->matrix, "label", folds->labels.items, "<f4", info->rows, 1, error) &&
           xgb_set_info(folds->matrix, "weight", folds->weights.items, "<f4", folds->weights.count,
                        0, error);
}

static bool show_rows(struct folds *folds, size_t fold, struct error *error) {
    struct row_info seen = folds->info;
    if (folds->ranks)
        return hide_queries(folds, fold, error);
    bool as_they_are = fold == folds->all.count && !json_get_bool(folds->dataset->spec, "balance");
    return (as_they_are || weigh_rows(folds, fold, &seen, error)) &&
           xgb_set_info(folds->matrix, "weight", seen.weights.items, "<f4", seen.weights.count, 0,
                        error);
}

static struct short_text attribute_of(size_t fold) {
    struct short_text name;
    snprintf(name.text, sizeof(name.text), "copse_fold_%u", (unsigned)fold);
    return name;
}

/* A base score from all rows would let the held-out labels in. */
static bool start_fold(struct folds *folds, size_t index, const json_t *params, struct bytes model,
                       struct error *error) {
    json_t *own = json_copy((json_t *)params);
    struct row_info seen;
    struct buffer room = {0};
    bool ok =
        twin_model_import(folds->terms.models, &model, &room, error) &&
        (model.size > 0 || folds->terms.objective != NULL ||
         (weigh_rows(folds, index, &seen, error) && intercept_settle(&seen, own, error))) &&
        params_make_booster(own, &folds->matrix, 1, model, &folds->all.items[index].booster, error);
    buffer_free(&room);
    json_decref(own);
    return ok;
}

bool folds_start(struct folds *folds, const json_t *params, BoosterHandle checkpoint,
                 struct bytes earlier_model, struct error *error) {
    for (size_t i = 0; i < folds->all.count; i++) {
        const char *saved = NULL;
        int found = 0;
        if (checkpoint != NULL &&
            !(xgb_ok(XGBoosterGetAttr(checkpoint, attribute_of(i).text, &saved, &found), error) &&
              (found || fail(error, "the checkpoint lacks fold %zu", i))))
            return false;
        if (!start_fold(folds, i, params, found ? bytes_of_text(saved) : earlier_model, error))
            return false;
    }
    ARRAY(DMatrixHandle) judged = {0};
    array_each (fold, &folds->all)
        array_push(&judged, fold->held_out);
    bool ok = params_make_booster(params, judged.items, judged.count, (struct bytes){0},
                                  &folds->judge, error) &&
              metrics_configure(folds->terms.metrics, folds->judge, error);
    array_free(&judged);
    return ok && show_rows(folds, folds->all.count, error);
}

static bool score_fold(struct folds *folds, const struct fold *fold, json_t *results,
                       struct error *error) {
    const float *margins;
    size_t count;
    if (!xgb_margins(fold->booster, folds->matrix, &margins, &count, error))
        return false;
    size_t outputs = count / folds->info.rows;
    array_reserve(&folds->margins, fold->rows.count * outputs);
    team_run(fold->rows.count, TEAM_ROWS_MIN, gather_margins,
             &(struct fold_pass){folds, fold - folds->all.items, margins, outputs});
    return xgb_set_info(fold->held_out, "base_margin", folds->margins.items, "<f4",
                        fold->rows.count, outputs, error) &&
           metrics_evaluate(folds->terms.metrics, folds->judge, fold->held_out, "valid", results,
                            error) &&
           (folds->terms.own_metric == NULL ||
            own_metric_evaluate(folds->terms.own_metric, folds->judge, fold->held_out,
                                !fold->has_stand_in, "valid", results, error));
}

static bool boost_fold(struct folds *folds, size_t fold, int round, struct error *error) {
    bool *is_seen = folds->terms.objective ? xcalloc(folds->info.rows + 1, sizeof(bool)) : NULL;
    for (size_t row = 0; is_seen != NULL && row < folds->info.rows; row++)
        is_seen[row] = trains_on(folds, fold, row);
    bool ok = show_rows(folds, fold, error) &&
              boost_once(folds->all.items[fold].booster, round, folds->matrix,
                         folds->terms.objective, is_seen, error);
    free(is_seen);
    return ok;
}

/* A metric that one fold lacks has no mean. */
static void summarise(const json_t *by_fold, json_t *means, json_t *spreads) {
    size_t count = json_array_size(by_fold);
    const char *name;
    const json_t *unused;
    json_object_foreach (json_array_get(by_fold, 0), name, unused) {
        double mean = 0, variance = 0;
        for (size_t i = 0; i < count; i++)
            mean += json_get_number(json_array_get(by_fold, i), name, NAN) / (double)count;
        for (size_t i = 0; i < count; i++)
            variance += pow(json_get_number(json_array_get(by_fold, i), name, NAN) - mean, 2);
        json_object_set_new(means, name, json_finite(mean));
        json_object_set_new(spreads, name, json_finite(sqrt(variance / (double)count)));
    }
}

bool folds_round(struct folds *folds, int round, json_t *means, json_t *spreads,
                 struct error *error) {
    json_t *by_fold = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < folds->all.count; i++) {
        const struct fold *fold = &folds->all.items[i];
        json_array_append_new(by_fold, json_object());
        ok = (boost_fold(folds, i, round, error) &&
              score_fold(folds, fold, json_array_get(by_fold, i), error)) ||
             fail_in(error, "fold %zu of %zu", i + 1, folds->all.count);
    }
    summarise(by_fold, means, spreads);
    json_decref(by_fold);
    return ok && show_rows(folds, folds->all.count, error);
}

int folds_holding_out(const struct folds *folds, size_t row) {
    return folds->slices[row] - folds->forward;
}

bool folds_predict(const struct folds *folds, int rounds, bool wants_margins, float_array *out,
                   struct error *error) {
    bool ok = true;
    for (size_t fold = 0; ok && fold < folds->all.count; fold++) {
        BoosterHandle cut = NULL;
        const float *values;
        size_t count = 0;
        ok = xgb_ok(XGBoosterSlice(folds->all.items[fold].booster, 0, rounds, 1, &cut), error) &&
             (wants_margins ? xgb_margins(cut, folds->matrix, &values, &count, error)
                            : xgb_predictions(cut, folds->matrix, &values, &count, error));
        while (out->count < count)
            array_push(out, NAN);
        for (size_t i = 0, outputs = count / folds->info.rows; i < count; i++)
            if (folds_holding_out(folds, i / outputs) == (int)fold)
                out->items[i] = values[i];
        xgb_replace(&cut, NULL);
    }
    return ok;
}

bool folds_apply_params(const struct folds *folds, const json_t *params, struct error *error) {
    bool ok = true;
    array_each (fold, &folds->all)
        ok = ok && params_apply(params, fold->booster, error);
    return ok;
}

BoosterHandle folds_last_booster(const struct folds *folds) {
    return folds->all.items[folds->all.count - 1].booster;
}

bool folds_boosted_rounds(const struct folds *folds, int *out, struct error *error) {
    return xgb_ok(XGBoosterBoostedRounds(folds->all.items[0].booster, out), error);
}

bool folds_mark(const struct folds *folds, BoosterHandle checkpoint, bool present,
                struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < folds->all.count; i++) {
        BoosterHandle booster = present ? folds->all.items[i].booster : NULL, copy = NULL;
        ok = (!present || twin_model_export(folds->terms.models, booster, &copy, error)) &&
             xgb_carry(checkpoint, attribute_of(i).text, copy ? copy : booster, error);
        xgb_replace(&copy, NULL);
    }
    return ok;
}

void folds_free(struct folds *folds) {
    if (folds == NULL)
        return;
    array_each (fold, &folds->all) {
        if (fold->booster != NULL)
            XGBoosterFree(fold->booster);
        if (fold->held_out != NULL)
            XGDMatrixFree(fold->held_out);
        array_free(&fold->rows);
    }
    if (folds->judge != NULL)
        XGBoosterFree(folds->judge);
    array_free(&folds->all);
    array_free(&folds->labels);
    array_free(&folds->weights);
    array_free(&folds->margins);
    row_info_free(&folds->info);
    free(folds->slices);
    free(folds);
}
