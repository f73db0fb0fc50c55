#include "executor/boost/auc.h"

#include "common/alloc.h"
#include "executor/boost/collective.h"
#include "executor/table/value_set.h"

#include <math.h>

/* Sets `*before` to the positive rows of lower ranks, and `*all` to those of all. */
static bool count_positives(const struct scored_rows *rows, uint64_t *before, uint64_t *all,
                            struct error *error) {
    int rank = XGCommunicatorGetRank(), ranks = XGCommunicatorGetWorldSize();
    double *counts = xcalloc(ranks, sizeof(double));
    for (size_t i = 0; i < rows->count; i++)
        counts[rank] += rows->truths[i] > 0;
    bool ok = sum_over_ranks(counts, ranks, error);
    *before = *all = 0;
    for (int other = 0; other < ranks; other++) {
        *before += other < rank ? (uint64_t)counts[other] : 0;
        *all += (uint64_t)counts[other];
    }
    free(counts);
    return ok;
}

/* Fills in thresholds in rising order; some may be equal. */
static bool agree_on_thresholds(const struct scored_rows *rows, float *thresholds, size_t *count,
                                struct error *error) {
    uint64_t position, all;
    if (!count_positives(rows, &position, &all, error))
        return false;
    uint64_t step = all / (AUC_THRESHOLDS_MAX + 1) + 1;
    *count = all / step;
    double *shared = xcalloc(*count + 1, sizeof(double));
    for (size_t i = 0; i < rows->count; i++)
        if (rows->truths[i] > 0 && ++position % step == 0 && !isnan(rows->scores[i]))
            shared[position / step - 1] = rows->scores[i];
    bool ok = sum_over_ranks(shared, *count, error);
    for (size_t i = 0; i < *count; i++)
        thresholds[i] = (float)shared[i];
    floats_sort(thresholds, *count);
    free(shared);
    return ok;
}

/* Bin 2i + 1 is for scores equal to threshold i, and bin 2i for those just below it. The search
 * has no branches to mispredict. */
static size_t bin_of(const float *thresholds, size_t count, float score) {
    size_t low = 0;
    for (size_t span = count + 1; span > 1; span -= span / 2)
        low += (size_t)(thresholds[low + span / 2 - 1] < score) * (span / 2);
    return 2 * low + (low < count && thresholds[low] == score);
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

bool areas_under_curves(const struct scored_rows *rows, struct areas *out, struct error *error) {
    float *thresholds = xcalloc(AUC_THRESHOLDS_MAX + 1, sizeof(float));
    size_t count = 0;
    bool ok = agree_on_thresholds(rows, thresholds, &count, error);
    struct weights *bins = xcalloc(2 * count + 1, sizeof(*bins));
    for (size_t i = 0; ok && i < rows->count; i++) {
        struct weights *bin = &bins[bin_of(thresholds, count, rows->scores[i])];
        double weight = rows->weights ? rows->weights[i] : 1;
        bin->positive += weight * rows->truths[i];
        bin->negative += weight * (1 - rows->truths[i]);
    }
    ok = ok && sum_over_ranks((double *)bins, 2 * (2 * count + 1), error);
    *out = areas_of(bins, 2 * count + 1);
    free(bins);
    free(thresholds);
    return ok;
}
