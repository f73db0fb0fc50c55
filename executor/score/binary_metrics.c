#include "executor/score/binary_metrics.h"

#include "common/text.h"

#include <math.h>

enum { CALIBRATION_BINS = 10, CURVE_BINS = 8192, CURVE_MARGIN_MAX = 16 };
/* A curve has a point wherever one of its rates has moved so far. */
#define CURVE_STEP 0.02

struct tally {
    double positives, all, predicted; /* sums of weights, the last times the probability */
};

/* In single precision, as XGBoost has it, so that a threshold is one of the model's predictions. */
static float probability_of(const struct row_info *rows, size_t row) {
    return 1 / (expf(fminf(-rows->margins.items[row], 88.7F)) + 1);
}

static void count_row(struct tally *tally, const struct row_info *rows, size_t row) {
    tally->positives += row_weight(rows, row) * rows->labels.items[row];
    tally->predicted += row_weight(rows, row) * probability_of(rows, row);
    tally->all += row_weight(rows, row);
}

static struct tally count_all(const struct row_info *rows) {
    struct tally total = {0};
    for (size_t row = 0; row < rows->rows; row++)
        count_row(&total, rows, row);
    return total;
}

bool binary_metric_is_known(const char *name) {
    return strcmp(name, "ece") == 0 || text_starts_with(name, "recall@") ||
           text_starts_with(name, "threshold@");
}

static void count_by_tenths(const struct row_info *rows, struct tally bins[CALIBRATION_BINS]) {
    for (size_t row = 0; row < rows->rows; row++) {
        double tenths = ceil((double)probability_of(rows, row) * CALIBRATION_BINS);
        count_row(&bins[tenths >= 1 ? (size_t)tenths - 1 : 0], rows, row);
    }
}

static double calibration_error(const struct row_info *rows) {
    struct tally bins[CALIBRATION_BINS] = {0};
    double missed = 0, all = 0;
    count_by_tenths(rows, bins);
    for (size_t i = 0; i < CALIBRATION_BINS; i++) {
        missed += fabs(bins[i].predicted - bins[i].positives);
        all += bins[i].all;
    }
    return missed / all;
}

struct scored_row {
    float probability;
    uint32_t row;
};

static int compare_falling(const void *left, const void *right) {
    const struct scored_row *a = left, *b = right;
    return (a->probability < b->probability) - (a->probability > b->probability);
}

/* Of the thresholds with that precision, the highest that has the most recall. */
static void find_threshold(const struct row_info *rows, double precision, double *recall,
                           double *threshold) {
    struct scored_row *sorted = xcalloc(rows->rows + 1, sizeof(*sorted));
    struct tally above = {0};
    double found = 0;
    for (size_t row = 0; row < rows->rows; row++)
        sorted[row] = (struct scored_row){probability_of(rows, row), (uint32_t)row};
    qsort(sorted, rows->rows, sizeof(*sorted), compare_falling);
    *threshold = NAN;
    for (size_t i = 0; i < rows->rows; i++) {
        count_row(&above, rows, sorted[i].row);
        bool ends_tie = i + 1 == rows->rows || sorted[i + 1].probability != sorted[i].probability;
        if (ends_tie && above.positives > found && above.positives / above.all >= precision) {
            found = above.positives;
            *threshold = sorted[i].probability;
        }
    }
    *recall = found / above.positives;
    free(sorted);
}

bool binary_metric_evaluate(const char *name, const struct row_info *rows, json_t *out,
                            struct error *error) {
    const char *mark = strchr(name, '@');
    double precision, recall, threshold;
    if (mark == NULL)
        return json_object_set_new(out, name, json_finite(calibration_error(rows))) == 0;
    if (!text_to_number(mark + 1, &precision) || !(precision > 0 && precision <= 1))
        return fail_usage(
            error, "%s: the precision must be above 0 and at most 1, as in recall@0.9", name);
    if (rows->rows > UINT32_MAX)
        return fail(error, "%s takes at most %s rows", name, format_count(UINT32_MAX).text);
    find_threshold(rows, precision, &recall, &threshold);
    char *names[] = {xasprintf("recall%s", mark), xasprintf("threshold%s", mark)};
    json_object_set_new(out, names[0], json_finite(recall));
    json_object_set_new(out, names[1], json_finite(threshold));
    free(names[0]);
    free(names[1]);
    return true;
}

static void add_point(json_t *curves, const char *name, double value) {
    json_array_append_new(json_object_get(curves, name), json_finite(value));
}

/* Rows go into narrow bins of the margin, which saves sorting them. */
static void add_threshold_points(const struct row_info *rows, struct tally total, json_t *curves) {
    struct tally *bins = xcalloc(CURVE_BINS, sizeof(*bins)), above = {0};
    for (size_t row = 0; row < rows->rows; row++) {
        double place =
            (CURVE_MARGIN_MAX - (double)rows->margins.items[row]) / (2 * CURVE_MARGIN_MAX);
        count_row(&bins[(size_t)fmin(fmax(place * CURVE_BINS, 0), CURVE_BINS - 1)], rows, row);
    }
    double last = -1;
    for (size_t i = 0; i < CURVE_BINS; i++) {
        above.positives += bins[i].positives;
        above.all += bins[i].all;
        double recall = above.positives / total.positives,
               alarms = (above.all - above.positives) / (total.all - total.positives);
        bool is_due =
            i + 1 == CURVE_BINS ? recall + alarms > last : recall + alarms >= last + CURVE_STEP;
        if (above.all == 0 || !is_due)
            continue;
        add_point(curves, "recall", recall);
        add_point(curves, "false_positive_rate", alarms);
        add_point(curves, "precision", above.positives / above.all);
        last = recall + alarms;
    }
    free(bins);
}

json_t *binary_curves(const struct row_info *rows) {
    struct tally total = count_all(rows), tenths[CALIBRATION_BINS] = {0};
    if (total.positives <= 0 || total.positives >= total.all)
        return NULL;
    json_t *curves = json_pack("{s[] s[] s[] s[] s[]}", "recall", "false_positive_rate",
                               "precision", "predicted", "observed");
    add_threshold_points(rows, total, curves);
    count_by_tenths(rows, tenths);
    for (size_t i = 0; i < CALIBRATION_BINS; i++) {
        if (tenths[i].all == 0)
            continue;
        add_point(curves, "predicted", tenths[i].predicted / tenths[i].all);
        add_point(curves, "observed", tenths[i].positives / tenths[i].all);
    }
    return curves;
}
