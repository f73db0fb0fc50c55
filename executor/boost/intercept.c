#include "executor/boost/intercept.h"

#include "executor/boost/collective.h"
#include "executor/boost/objective.h"
#include "executor/team.h"

struct label_pass {
    const struct row_info *info;
    size_t target;
    /* For a quantile: the bytes of it that are known, and how many bits follow the next byte. */
    uint64_t prefix;
    int shift;
};

static float label_of(const struct label_pass *pass, size_t row) {
    return pass->info->labels.items[row * pass->info->label_count + pass->target];
}

static void sum_labels(void *context, struct stretch rows, double *sums) {
    const struct label_pass *pass = context;
    for (size_t row = rows.first; row < rows.end; row++) {
        sums[0] += row_weight(pass->info, row) * label_of(pass, row);
        sums[1] += row_weight(pass->info, row);
    }
}

static void weigh_next_bytes(void *context, struct stretch rows, double *weights) {
    const struct label_pass *pass = context;
    for (size_t row = rows.first; row < rows.end; row++) {
        uint64_t order = float_order(label_of(pass, row)) >> pass->shift;
        if (order >> 8 == pass->prefix)
            weights[order & 255] += row_weight(pass->info, row);
    }
}

static bool append_means(const struct row_info *info, struct buffer *list, struct error *error) {
    for (size_t target = 0; target < info->label_count; target++) {
        double sums[2];
        team_sum(info->rows, sum_labels, &(struct label_pass){info, target}, sums, 2);
        if (!sum_over_ranks(sums, 2, error))
            return false;
        if (sums[1] == 0)
            return fail(error, "--weight: every training row has a weight of 0");
        buffer_printf(list, "%c%.9g", target ? ',' : '[', (float)(sums[0] / sums[1]));
    }
    return true;
}

/* The least label with `alpha` of the weight at or below it, found a byte at a time. */
static bool find_quantile(const struct row_info *info, double alpha, float *out,
                          struct error *error) {
    uint64_t prefix = 0;
    double left = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
        double weights[256];
        team_sum(info->rows, weigh_next_bytes, &(struct label_pass){info, 0, prefix, shift},
                 weights, 256);
        if (!sum_over_ranks(weights, 256, error))
            return false;
        size_t chosen = 0;
        for (size_t byte = 0; shift == 24 && byte < 256; byte++)
            left += alpha * weights[byte];
        for (size_t byte = 0; byte < 256; byte++) {
            if (weights[byte] > 0 && (weights[chosen] == 0 || left > weights[chosen])) {
                left -= weights[chosen];
                chosen = byte;
            }
        }
        prefix = prefix << 8 | chosen;
    }
    *out = float_from_order(prefix);
    return true;
}

static bool append_quantiles(const struct row_info *info, const char *alphas, struct buffer *list,
                             struct error *error) {
    while (alphas != NULL && (alphas = strpbrk(alphas, "0123456789.")) != NULL) {
        char *end;
        float quantile;
        if (!find_quantile(info, strtod(alphas, &end), &quantile, error))
            return false;
        buffer_printf(list, "%c%.9g", list->size ? ',' : '[', quantile);
        alphas = end > alphas ? end : alphas + 1;
    }
    return true;
}

bool intercept_settle(const struct row_info *info, json_t *params, struct error *error) {
    enum intercept intercept = objective_find(json_get_text(params, "objective"))->intercept;
    if (json_object_get(params, "base_score") || json_object_get(params, "scale_pos_weight") ||
        json_object_get(params, "boost_from_average"))
        return true;
    struct buffer list = {0};
    bool ok = true;
    if (intercept == INTERCEPT_MEAN)
        ok = append_means(info, &list, error);
    if (intercept == INTERCEPT_QUANTILES)
        ok = append_quantiles(info, json_get_text(params, "quantile_alpha"), &list, error);
    if (ok && list.size > 0)
        json_object_set_new(params, "base_score", json_sprintf("%s]", buffer_text(&list)));
    buffer_free(&list);
    return ok;
}
