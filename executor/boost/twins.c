#include "executor/boost/twins.h"

#include "executor/boost/constraints.h"
#include "executor/boost/matrix.h"
#include "executor/boost/params.h"
#include "executor/table/cursor.h"
#include "executor/table/cuts.h"
#include "executor/table/value_set.h"
#include "executor/team.h"

#include <math.h>
#include <sys/param.h>

#define BATCH_ROWS 512

static void take_bounds(struct twin_feature *feature, const float *bounds, size_t count) {
    feature->bins = count - 1;
    feature->bounds = memcpy(xcalloc(count, sizeof(float)), bounds, count * sizeof(float));
    feature->lasts = xcalloc(count, sizeof(float));
    for (size_t bin = 0; bin + 1 < feature->bins; bin++)
        feature->lasts[bin] = nextafterf(bounds[bin + 1], -INFINITY);
}

/* XGBoost adds an outer bound at each end, differently in each release. So it is asked for the
 * bounds that it would use without twins. */
static bool find_bounds(struct twins *twins, const struct dataset *dataset, struct bytes cuts,
                        struct error *error) {
    const json_t *settled = dataset->settled, *gapped = json_object_get(settled, "gapped");
    struct matrix_options options = {params_max_bin(json_object_get(settled, "params")), 1};
    DMatrixHandle plain = NULL;
    const uint64_t *starts;
    const float *bounds;
    bool ok = matrix_from_cuts(&dataset->schema, cuts, &options, &plain, error) &&
              xgb_bin_bounds(plain, &starts, &bounds, error);
    for (size_t i = 0; ok && i < json_array_size(gapped); i++) {
        size_t index = json_integer_value(json_array_get(gapped, i));
        take_bounds(&twins->features.items[index], bounds + starts[index],
                    starts[index + 1] - starts[index]);
    }
    if (plain != NULL)
        XGDMatrixFree(plain);
    return ok;
}

static void lay_out_columns(struct twins *twins, const struct schema *schema, struct bytes cuts) {
    const uint32_t *words = (const uint32_t *)cuts.data;
    for (size_t i = 0; i < schema->width; i++, words += 1 + *words) {
        struct twin_feature *feature = &twins->features.items[i];
        feature->column = twins->columns.width;
        for (int twin = 0; twin < (feature->bins > 0 ? 2 : 1); twin++) {
            array_push(&twins->features_by_column, i);
            array_push(&twins->columns.features, schema->features.items[i]);
            twins->columns.width++;
            if (feature->bins > 0)
                cuts_append_codes(&twins->cuts, feature->bins + 1);
            else
                buffer_append(&twins->cuts, words, (1 + *words) * sizeof(*words));
        }
    }
}

bool twins_new(const struct dataset *dataset, struct bytes cuts, struct twins **out,
               struct error *error) {
    *out = NULL;
    if (!json_get_bool(dataset->settled, "has_twins"))
        return true;
    struct twins *twins = *out = NEW(struct twins);
    while (twins->features.count < dataset->schema.width)
        array_push(&twins->features, (struct twin_feature){0});
    if (!find_bounds(twins, dataset, cuts, error))
        return false;
    lay_out_columns(twins, &dataset->schema, cuts);
    return true;
}

void twins_free(struct twins *twins) {
    if (twins == NULL)
        return;
    array_each (feature, &twins->features) {
        free(feature->bounds);
        free(feature->lasts);
    }
    array_free(&twins->features);
    array_free(&twins->features_by_column);
    array_free(&twins->columns.features);
    buffer_free(&twins->cuts);
    free(twins);
}

void twins_adapt_params(const struct twins *twins, json_t *params) {
    /* "Missing" needs a bin too. Where that would take a second byte, the edges have left room. */
    if (params_max_bin(params) != BINS_IN_A_BYTE)
        json_object_set_new(params, "max_bin", json_sprintf("%zu", params_max_bin(params) + 1));
    constraints_spread(params, twins->features_by_column.items, twins->columns.width);
}

static void number_bins(const struct twin_feature *feature, const float *values, size_t count,
                        float *upwards, float *downwards) {
    uint32_t bins[BATCH_ROWS], missing = feature->bins;
    floats_count_below(feature->lasts, feature->bins - 1, values, count, bins);
    for (size_t i = 0; i < count; i++) {
        /* Gaps come at random, so a branch would be mispredicted. The bin of a NaN is 0. */
        uint32_t is_missing = isnan(values[i]) != 0;
        upwards[i] = (float)(bins[i] + is_missing * missing);
        downwards[i] = (float)(missing - 1 - bins[i] + is_missing);
    }
}

struct spreading {
    const struct twins *twins;
    const struct block *from, *to;
};

static void spread_rows(void *context, struct stretch rows) {
    const struct spreading *spreading = context;
    const float *const *column = spreading->from->features;
    size_t stride = spreading->to->stride;
    array_each (feature, &spreading->twins->features) {
        const float *values = *column++;
        float *out = spreading->to->info + feature->column * stride;
        if (feature->bins == 0)
            memcpy(out + rows.first, values + rows.first, (rows.end - rows.first) * sizeof(float));
        for (size_t row = rows.first; feature->bins > 0 && row < rows.end; row += BATCH_ROWS)
            number_bins(feature, values + row, MIN(BATCH_ROWS, rows.end - row), out + row,
                        out + stride + row);
    }
}

/* The other columns are copied too, since XGBoost reads evenly spaced ones faster. */
void twins_spread(const struct twins *twins, const struct block *block, struct block *out) {
    size_t width = twins->columns.width;
    if (out->stride < block->stride) {
        twins_free_block(out);
        out->stride = block->stride;
        out->info = xcalloc(width * out->stride, sizeof(float));
        out->features = xcalloc(width, sizeof(float *));
        for (size_t i = 0; i < width; i++)
            out->features[i] = out->info + i * out->stride;
    }
    out->rows = block->rows;
    if (block->rows > 0)
        team_run(block->rows, BATCH_ROWS, spread_rows, &(struct spreading){twins, block, out});
}

void twins_free_block(struct block *block) {
    free(block->info);
    free(block->features);
}
