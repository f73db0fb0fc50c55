#include "executor/boost/auc.h"

#include "common/alloc.h"
#include "executor/boost/collective.h"
#include "executor/table/value_set.h"
#include "executor/team.h"

#include <math.h>
#include <sys/param.h>

#define BATCH_ROWS 512

struct curve {
    const struct scored_rows *rows;
    uint64_t *positives_before; /* each stretch of the rows, with those of lower ranks */
    uint64_t step;              /* from one positive row that gives a threshold to the next */
    double *shared;             /* the thresholds, as ranks add them up */
    float *thresholds;          /* in rising order; some may be equal */
    size_t count;
};

static void count_in_stretch(void *context, struct stretch stretch) {
    const struct curve *curve = context;
    uint64_t count = 0;
    for (size_t i = stretch.first; i < stretch.end; i++)
        count += curve->rows->truths[i] > 0;
    curve->positives_before[stretch.part + 1] = count;
}

/* Sets `*all` to the positive rows of all ranks. */
static bool count_positives(struct curve *curve, size_t parts, uint64_t *all, struct error *error) {
    int rank = XGCommunicatorGetRank(), ranks = XGCommunicatorGetWorldSize();
    uint64_t *before = curve->positives_before;
    double *counts = xcalloc(ranks, sizeof(double));
    team_run(curve->rows->count, TEAM_ROWS_MIN, count_in_stretch, curve);
    for (size_t part = 0; part < parts; part++)
        counts[rank] += (double)before[part + 1];
    bool ok = sum_over_ranks(counts, ranks, error);
    *all = 0;
    for (int other = 0; other < ranks; other++) {
        before[0] += other < rank ? (uint64_t)counts[other] : 0;
        *all += (uint64_t)counts[other];
    }
    for (size_t part = 0; part < parts; part++)
        before[part + 1] += before[part];
    free(counts);
    return ok;
}

static void pick_thresholds(void *context, struct stretch stretch) {
    const struct curve *curve = context;
    const struct scored_rows *rows = curve->rows;
    uint64_t position = curve->positives_before[stretch.part], next = position / curve->step;
    for (size_t i = stretch.first; i < stretch.end; i++) {
        position += rows->truths[i] > 0;
        if (position == (next + 1) * curve->step)
            curve->shared[next++] = isnan(rows->scores[i]) ? 0 : rows->scores[i];
    }
}

static bool agree_on_thresholds(struct curve *curve, struct error *error) {
    size_t parts = team_parts(curve->rows->count, TEAM_ROWS_MIN);
    uint64_t all;
    curve->positives_before = xcalloc(parts + 1, sizeof(uint64_t));
    if (!count_positives(curve, parts, &all, error))
        return false;
    curve->step = all / (AUC_THRESHOLDS_MAX + 1) + 1;
    curve->count = all / curve->step;
    curve->shared = xcalloc(curve->count + 1, sizeof(double));
    curve->thresholds = xcalloc(curve->count + 1, sizeof(float));
    team_run(curve->rows->count, TEAM_ROWS_MIN, pick_thresholds, curve);
    bool ok = sum_over_ranks(curve->shared, curve->count, error);
    for (size_t i = 0; i < curve->count; i++)
        curve->thresholds[i] = (float)curve->shared[i];
    floats_sort(curve->thresholds, curve->count);
    return ok;
}

struct weights {
    double positive, negative;
};

/* Precision is not linear in recall: within a step, false positives grow with the true ones. */
static double precision_integral(struct weights before, struct weights step) {
    if (step.positive == 0)
        return 0;
    double slope = 1 + step.negative / step.positive, start = before.positive + before.negative;
    if (start == 0)
        return step.positive / slope;
    double end = start + step.positive + step.negative;
    return (step.positive + (before.positive - start / slope) * log(end / start)) / slope;
}

static struct areas areas_of(const struct weights *bins, size_t count) {
    struct weights above = {0};
    double roc = 0, pr = 0;
    while (count-- > 0) {
        roc += bins[count].negative * (above.positive + bins[count].positive / 2);
        pr += precision_integral(above, bins[count]);
        above.positive += bins[count].positive;
        above.negative += bins[count].negative;
    }
    if (above.positive == 0 || above.negative == 0)
        return (struct areas){NAN, NAN, above.positive};
    return (struct areas){roc / above.positive / above.negative, pr / above.positive,
                          above.positive};
}

/* Bin 2i + 1 is for scores equal to threshold i, and bin 2i for those just below it. */
static void fill_bins(void *context, struct stretch stretch, double *sums) {
    const struct curve *curve = context;
    const struct scored_rows *rows = curve->rows;
    uint32_t below[BATCH_ROWS];
    for (size_t first = stretch.first; first < stretch.end; first += BATCH_ROWS) {
        size_t count = MIN(BATCH_ROWS, stretch.end - first);
        floats_count_below(curve->thresholds, curve->count, rows->scores + first, count, below);
        for (size_t i = 0, row = first; i < count; i++, row++) {
            bool is_equal =
                below[i] < curve->count && curve->thresholds[below[i]] == rows->scores[row];
            struct weights *bin = (struct weights *)sums + 2 * below[i] + is_equal;
            double weight = rows->weights ? rows->weights[row] : 1;
            bin->positive += weight * rows->truths[row];
            bin->negative += weight * (1 - rows->truths[row]);
        }
    }
}

bool areas_under_curves(const struct scored_rows *rows, struct areas *out, struct error *error) {
    struct curve curve = {rows};
    bool ok = agree_on_thresholds(&curve, error);
    size_t bin_count = 2 * curve.count + 1;
    struct weights *bins = xcalloc(bin_count, sizeof(*bins));
    if (ok)
        team_sum(rows->count, fill_bins, &curve, (double *)bins, 2 * bin_count);
    ok = ok && sum_over_ranks((double *)bins, 2 * bin_count, error);
    *out = areas_of(bins, bin_count);
    free(bins);
    free(curve.thresholds);
    free(curve.shared);
    free(curve.positives_before);
    return ok;
}
