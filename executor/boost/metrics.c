#include "executor/boost/metrics.h"

#include "common/alloc.h"
#include "common/text.h"
#include "executor/boost/auc.h"
#include "executor/team.h"

#include <math.h>
#include <string.h>

/* With queries, these are averages over queries, which XGBoost gets right. */
static bool is_ours(const struct metrics *metrics, const char *name) {
    return !metrics->ranking && (strcmp(name, "auc") == 0 || strcmp(name, "aucpr") == 0);
}

static size_t count_ours(const struct metrics *metrics) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(metrics->names); i++)
        count += is_ours(metrics, json_string_value(json_array_get(metrics->names, i)));
    return count;
}

bool metrics_configure(const struct metrics *metrics, BoosterHandle booster, struct error *error) {
    for (size_t i = 0; i < json_array_size(metrics->names); i++) {
        const char *name = json_string_value(json_array_get(metrics->names, i));
        int status = is_ours(metrics, name)
                         ? XGBoosterSetParam(booster, "disable_default_eval_metric", "1")
                         : XGBoosterSetParam(booster, "eval_metric", name);
        if (!xgb_ok(status, error))
            return false;
    }
    return true;
}

struct predictions {
    const float *margins, *labels, *weights;
    size_t rows, outputs;
    float *log_totals; /* of each row's softmax, for several classes */
    /* Of one output, if there are several. */
    size_t output;
    float *scores, *truths;
};

static void count_other_labels(void *context, struct stretch cells, double *sum) {
    const float *labels = context;
    size_t count = 0;
    for (size_t i = cells.first; i < cells.end; i++)
        count += !(labels[i] >= 0 && labels[i] <= 1);
    *sum += (double)count;
}

static void find_log_totals(void *context, struct stretch rows) {
    const struct predictions *all = context;
    for (size_t row = rows.first; row < rows.end; row++) {
        const float *margins = all->margins + row * all->outputs;
        double most = -INFINITY, total = 0;
        for (size_t i = 0; i < all->outputs; i++)
            most = fmax(most, margins[i]);
        for (size_t i = 0; i < all->outputs; i++)
            total += exp(margins[i] - most);
        all->log_totals[row] = (float)(most + log(total));
    }
}

static void pick_output(void *context, struct stretch rows) {
    const struct predictions *all = context;
    for (size_t row = rows.first; row < rows.end; row++) {
        size_t cell = row * all->outputs + all->output;
        all->scores[row] = all->margins[cell] - (all->log_totals ? all->log_totals[row] : 0);
        all->truths[row] =
            all->log_totals ? (float)(all->labels[row] == (float)all->output) : all->labels[cell];
    }
}

static struct scored_rows rows_of_output(struct predictions *all) {
    if (all->outputs == 1 && all->log_totals == NULL)
        return (struct scored_rows){all->margins, all->labels, all->weights, all->rows};
    if (all->scores == NULL) {
        all->scores = xcalloc(2 * all->rows + 1, sizeof(float));
        all->truths = all->scores + all->rows;
    }
    team_run(all->rows, TEAM_ROWS_MIN, pick_output, all);
    return (struct scored_rows){all->scores, all->truths, all->weights, all->rows};
}

static bool predict(const struct metrics *metrics, BoosterHandle booster, DMatrixHandle matrix,
                    struct predictions *out, struct error *error) {
    bst_ulong rows, labels, weights;
    size_t count = 0;
    *out = (struct predictions){.outputs = metrics->class_count ? metrics->class_count
                                                                : metrics->label_count};
    if (!xgb_ok(XGDMatrixNumRow(matrix, &rows), error) ||
        !xgb_ok(XGDMatrixGetFloatInfo(matrix, "label", &labels, &out->labels), error) ||
        !xgb_ok(XGDMatrixGetFloatInfo(matrix, "weight", &weights, &out->weights), error) ||
        (rows > 0 && !xgb_margins(booster, matrix, &out->margins, &count, error)))
        return false;
    out->rows = rows;
    out->weights = weights > 0 ? out->weights : NULL;
    double other_labels = 0;
    if (metrics->class_count == 0)
        team_sum(labels, count_other_labels, (void *)out->labels, &other_labels, 1);
    if (count != rows * out->outputs || labels != rows * metrics->label_count || other_labels > 0)
        return fail(error, "auc and aucpr need classes, or labels from 0 to 1");
    if (metrics->class_count > 0) {
        out->log_totals = xcalloc(rows + 1, sizeof(float));
        team_run(rows, TEAM_ROWS_MIN, find_log_totals, out);
    }
    return true;
}

/* As in XGBoost, classes count by their weight in the ROC area, and otherwise all outputs equally.
 */
static bool average_areas(const struct metrics *metrics, BoosterHandle booster,
                          DMatrixHandle matrix, struct areas *mean, struct error *error) {
    struct predictions all;
    if (!predict(metrics, booster, matrix, &all, error))
        return false;
    double total = 0, counted = 0;
    bool ok = true;
    *mean = (struct areas){0};
    for (; ok && all.output < all.outputs; all.output++) {
        struct scored_rows rows = rows_of_output(&all);
        struct areas areas;
        ok = areas_under_curves(&rows, &areas, error);
        double weight = all.log_totals ? areas.positive_weight : 1;
        mean->roc += weight > 0 ? weight * areas.roc : 0;
        mean->pr += weight > 0 ? areas.pr : 0;
        counted += weight > 0;
        total += weight;
    }
    mean->roc /= total;
    mean->pr /= counted;
    free(all.scores);
    free(all.log_totals);
    return ok;
}

/* Takes the next "\tSET-METRIC:VALUE" of XGBoost's line. */
static void take_result(const char **line, json_t *out) {
    const char *start = strchr(*line, '\t'), *colon = start ? strchr(start, ':') : NULL;
    if (colon == NULL)
        return;
    json_object_setn_new(out, start + 1, colon - start - 1, json_finite(strtod(colon + 1, NULL)));
    *line = colon;
}

bool metrics_evaluate(const struct metrics *metrics, BoosterHandle booster, DMatrixHandle matrix,
                      const char *set, json_t *out, struct error *error) {
    size_t count = json_array_size(metrics->names), ours = count_ours(metrics);
    struct areas areas = {0};
    const char *line = "";
    if ((ours > 0 && !average_areas(metrics, booster, matrix, &areas, error)) ||
        ((count == 0 || ours < count) &&
         !xgb_ok(XGBoosterEvalOneIter(booster, 0, &matrix, &set, 1, &line), error)))
        return false;
    if (count == 0)
        take_result(&line, out);
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(metrics->names, i));
        char *key = xasprintf("%s-%s", set, name);
        if (is_ours(metrics, name))
            json_object_set_new(out, key, json_finite(strcmp(name, "auc") ? areas.pr : areas.roc));
        else
            take_result(&line, out);
        free(key);
    }
    return true;
}

const char *metric_without_value(const json_t *results) {
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)results, key, value)
        if (!json_is_number(value))
            return key;
    return NULL;
}
