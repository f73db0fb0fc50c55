#include "executor/table/weighing.h"

#include "executor/table/cursor.h"
#include "proto/job_spec.h"
#include "proto/release.h"

#include <math.h>

/* A float is a whole number of 24 bits times a power of two. Those powers fall into bands, within
 * each of which the sum of any number of rows fits a wide integer. */
enum { BAND_BITS = 32, BAND_COUNT = 8, FRACTION_BITS = 23, LEAST_POWER = -150 };

typedef unsigned __int128 band_sum;

struct weight_sums {
    struct weighing weighing;
    size_t class_count;
    band_sum *bands; /* by class, and then by band */
};

/* Written for each band that is not 0. */
struct written_band {
    uint64_t index, low, high;
};

static bool is_sampled_by_0_1(const json_t *spec) {
    return spec_is_of_0_1(spec) && !spec_has_exact_cuts(spec);
}

bool edges_follow_balance(const json_t *spec) {
    /* A search's last run has no folds of its own, but has to repeat the model that had them. */
    bool are_shared = json_object_get(spec, "folds") != NULL || json_get_bool(spec, "had-folds");
    return json_get_bool(spec, "balance") && !is_sampled_by_0_1(spec) &&
           (!are_shared || spec_is_of_0_1(spec));
}

bool edges_follow_weights(const json_t *spec) {
    return edges_follow_balance(spec) ||
           (json_object_get(spec, "weight") != NULL && !is_sampled_by_0_1(spec));
}

struct weighing weighing_make(const struct dataset *dataset, const double *scales) {
    const struct roles *roles = &dataset->roles;
    return (struct weighing){
        .column = roles_count(roles, ROLE_WEIGHT) > 0 ? roles_first(roles, ROLE_WEIGHT) : SIZE_MAX,
        .by_class = edges_follow_balance(dataset->spec),
        .scales = scales};
}

static float weight_of(const struct weighing *weighing, const struct block *block, size_t row) {
    return weighing->column == SIZE_MAX ? 1 : block->info[weighing->column * block->stride + row];
}

static size_t class_of(const struct weighing *weighing, const struct block *block, size_t row) {
    return weighing->by_class ? (size_t)block->info[row] : 0;
}

double weighing_part(const struct weighing *weighing, const struct block *block, size_t row) {
    return weight_of(weighing, block, row) * weighing->scales[class_of(weighing, block, row)];
}

struct weight_sums *weight_sums_new(const struct dataset *dataset) {
    struct weight_sums *sums = NEW(struct weight_sums);
    sums->weighing = weighing_make(dataset, NULL);
    sums->class_count = sums->weighing.by_class ? json_array_size(dataset->schema.classes) : 1;
    sums->bands = xcalloc(sums->class_count * BAND_COUNT, sizeof(band_sum));
    return sums;
}

void weight_sums_add(struct weight_sums *sums, const struct block *block) {
    for (size_t row = 0; row < block->rows; row++) {
        float weight = weight_of(&sums->weighing, block, row);
        uint32_t bits;
        memcpy(&bits, &weight, sizeof(bits));
        uint32_t exponent = bits >> FRACTION_BITS & 255;
        uint64_t fraction = bits & ((1U << FRACTION_BITS) - 1);
        /* The smallest floats have no leading 1, and the scale of the exponent 1. */
        uint64_t whole = exponent > 0 ? fraction | 1U << FRACTION_BITS : fraction << 1;
        sums->bands[class_of(&sums->weighing, block, row) * BAND_COUNT + exponent / BAND_BITS] +=
            whole << exponent % BAND_BITS;
    }
}

void weight_sums_merge(struct weight_sums *sums, struct bytes written) {
    struct written_band band;
    for (size_t at = 0; at < written.size; at += sizeof(band)) {
        memcpy(&band, written.data + at, sizeof(band));
        sums->bands[band.index] += (band_sum)band.high << 64 | band.low;
    }
}

void weight_sums_write(const struct weight_sums *sums, struct buffer *out) {
    for (size_t i = 0; i < sums->class_count * BAND_COUNT; i++) {
        struct written_band band = {i, (uint64_t)sums->bands[i], (uint64_t)(sums->bands[i] >> 64)};
        if (sums->bands[i] != 0)
            buffer_append(out, &band, sizeof(band));
    }
}

static double class_total(const struct weight_sums *sums, size_t class) {
    double total = 0;
    for (int band = 0; band < BAND_COUNT; band++)
        total +=
            ldexp((double)sums->bands[class * BAND_COUNT + band], band * BAND_BITS + LEAST_POWER);
    return total;
}

void weight_sums_write_scales(const struct weight_sums *sums, struct buffer *out) {
    double classes_seen = 0;
    for (size_t class = 0; class < sums->class_count; class ++)
        classes_seen += class_total(sums, class) > 0;
    for (size_t class = 0; class < sums->class_count; class ++) {
        double total = class_total(sums, class), scale = total > 0 ? 1 / total / classes_seen : 0;
        buffer_append(out, &scale, sizeof(scale));
    }
}

void weight_sums_free(struct weight_sums *sums) {
    free(sums->bands);
    free(sums);
}
