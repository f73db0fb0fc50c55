#include "executor/table/cuts.h"

#include "common/hash.h"
#include "executor/table/cursor.h"
#include "executor/table/value_set.h"
#include "executor/table/weighing.h"
#include "executor/team.h"
#include "proto/release.h"

#include <math.h>
#include <sys/param.h>

/* A feature's sample is between a half of its allowance and all of it. */
#define SAMPLE_CELLS (16U << 20)
#define SAMPLE_PER_BIN_MIN 96
#define SAMPLE_PER_BIN_MAX 512
#define LEVEL_COUNT 64
#define SAMPLE_SALT 0x73616d706c65U
/* The heaviest value of a sample, in the whole units whose sums do not depend on their order. */
#define UNITS_MAX 0x1p36

struct feature_survey {
    float min, max;
    uint8_t level; /* one row in 2^level is sampled; lower for a mostly empty column */
    struct value_set values;
    ARRAY(float) sample;
    ARRAY(float) weights; /* that each sampled value stands for; none if rows count equally */
};

struct survey {
    const struct schema *schema;
    size_t max_bin;
    struct feature_survey *features;
    unsigned level_max;
    struct weighing weighing; /* has no scales if rows count equally */
    double rows_by_weight;    /* how many of all rows are sampled for their weight, at most */
};

/* Written for each feature that has values; the distinct values, the sample and its weights follow.
 */
struct survey_header {
    uint32_t feature, many, value_count, sample_count, weight_count;
    float min, max;
};

static bool is_categorical(const struct schema *schema, size_t feature) {
    return !schema->sparse && schema->features.items[feature].categorical;
}

struct survey *survey_new(const struct dataset *dataset, size_t max_bin, const double *scales) {
    size_t width = dataset->schema.width, per_bin = SAMPLE_CELLS / width / max_bin;
    per_bin = per_bin < SAMPLE_PER_BIN_MIN ? SAMPLE_PER_BIN_MIN : per_bin;
    per_bin = per_bin > SAMPLE_PER_BIN_MAX ? SAMPLE_PER_BIN_MAX : per_bin;
    struct survey *survey = NEW(struct survey);
    *survey = (struct survey){&dataset->schema, max_bin, xcalloc(width, sizeof(*survey->features))};
    size_t allowance = per_bin * max_bin;
    /* Half is still taken evenly, for a column that only rows of little weight have. */
    if (scales != NULL) {
        allowance /= 2;
        survey->weighing = weighing_make(dataset, scales);
        survey->rows_by_weight = (double)allowance;
    }
    const json_t *present = json_object_get(dataset->settled, "present");
    for (size_t i = 0; i < width; i++) {
        struct feature_survey *feature = &survey->features[i];
        uint64_t count = (uint64_t)(json_number_value(json_array_get(present, i)) *
                                    json_get_number(dataset->settled, "kept_share", 1));
        *feature = (struct feature_survey){INFINITY, -INFINITY};
        while (count >> feature->level > allowance)
            feature->level++;
        survey->level_max = MAX(survey->level_max, feature->level);
    }
    return survey;
}

static void survey_range(struct feature_survey *feature, const float *values, size_t count) {
    struct float_tally tally = floats_tally(values, count);
    feature->min = fminf(feature->min, tally.min);
    feature->max = fmaxf(feature->max, tally.max);
}

/* The highest level that takes the row, or -1 if none does. */
static int level_of(const struct survey *survey, const struct block *block, size_t row) {
    uint64_t hash = hash_u64(block->numbers[row] ^ SAMPLE_SALT);
    if (survey->weighing.scales != NULL) {
        double part = weighing_part(&survey->weighing, block, row);
        if (part == 0)
            return -1;
        if ((double)hash * 0x1p-64 < part * survey->rows_by_weight)
            return (int)survey->level_max;
    }
    return MIN(__builtin_clzll(hash | 1), (int)survey->level_max);
}

static void take_value(const struct survey *survey, struct feature_survey *feature,
                       const struct block *block, size_t row, float value) {
    array_push(&feature->sample, value);
    if (survey->weighing.scales == NULL)
        return;
    double part = weighing_part(&survey->weighing, block, row);
    double chance = MAX(1 / (double)(1ULL << feature->level), part * survey->rows_by_weight);
    array_push(&feature->weights, (float)(part / MIN(chance, 1)));
}

static void survey_sparse(struct survey *survey, const struct block *block) {
    for (size_t row = 0; row < block->rows; row++) {
        int level = level_of(survey, block, row);
        for (size_t at = block->starts[row]; at < block->starts[row + 1]; at++) {
            struct feature_survey *feature = &survey->features[block->indices.items[at]];
            survey_range(feature, &block->values.items[at], 1);
            value_set_add(&feature->values, &block->values.items[at], level >= 0, survey->max_bin);
            if (level >= feature->level)
                take_value(survey, feature, block, row, block->values.items[at]);
        }
    }
}

void survey_add(struct survey *survey, const struct block *block) {
    if (survey->schema->sparse) {
        survey_sparse(survey, block);
        return;
    }
    ARRAY(uint32_t) sampled[LEVEL_COUNT] = {0}; /* the rows that each level takes */
    for (size_t row = 0; row < block->rows; row++)
        for (int level = level_of(survey, block, row); level >= 0; level--)
            array_push(&sampled[level], row);
    for (size_t i = 0; i < survey->schema->width; i++) {
        struct feature_survey *feature = &survey->features[i];
        if (is_categorical(survey->schema, i))
            continue;
        survey_range(feature, block->features[i], block->rows);
        /* The lowest level takes all rows but those without weight, whose values make no edges. */
        if (sampled[0].count == block->rows)
            value_set_add(&feature->values, block->features[i], block->rows, survey->max_bin);
        for (size_t at = 0;
             sampled[0].count < block->rows && at < sampled[0].count && !feature->values.many; at++)
            value_set_add(&feature->values, block->features[i] + sampled[0].items[at], 1,
                          survey->max_bin);
        array_each (row, &sampled[feature->level])
            if (!isnan(block->features[i][*row]))
                take_value(survey, feature, block, *row, block->features[i][*row]);
    }
    for (size_t level = 0; level < LEVEL_COUNT; level++)
        array_free(&sampled[level]);
}

static void feature_survey_free(struct feature_survey *feature) {
    value_set_free(&feature->values);
    array_free(&feature->sample);
    array_free(&feature->weights);
}

/* Also frees it. */
static void write_feature(struct feature_survey *feature, size_t index,
                          void (*write)(void *sink, const void *data, size_t size), void *sink) {
    if (feature->min > feature->max)
        return;
    struct survey_header header = {index,
                                   feature->values.many,
                                   feature->values.count,
                                   feature->sample.count,
                                   feature->weights.count,
                                   feature->min,
                                   feature->max};
    float *values = value_set_sorted(&feature->values);
    write(sink, &header, sizeof(header));
    write(sink, values, header.value_count * sizeof(float));
    if (header.sample_count > 0)
        write(sink, feature->sample.items, header.sample_count * sizeof(float));
    if (header.weight_count > 0)
        write(sink, feature->weights.items, header.weight_count * sizeof(float));
    free(values);
    feature_survey_free(feature);
}

void survey_finish(struct survey *survey, void (*write)(void *sink, const void *data, size_t size),
                   void *sink) {
    for (size_t i = 0; i < survey->schema->width; i++)
        write_feature(&survey->features[i], i, write, sink);
    free(survey->features);
    free(survey);
}

static void skip_feature(struct bytes *survey) {
    const struct survey_header *header = (const struct survey_header *)survey->data;
    size_t floats = (size_t)header->value_count + header->sample_count + header->weight_count;
    size_t size = sizeof(*header) + floats * sizeof(float);
    *survey = (struct bytes){survey->data + size, survey->size - size};
}

/* Takes the feature off the front of `survey`, if it is there. */
static void merge_feature(struct feature_survey *merged, size_t feature, struct bytes *survey,
                          size_t max_bin) {
    const struct survey_header *header = (const struct survey_header *)survey->data;
    if (survey->size == 0 || header->feature != feature)
        return;
    const float *values = (const float *)(header + 1), *sample = values + header->value_count;
    const float *weights = sample + header->sample_count;
    skip_feature(survey);
    merged->min = fminf(merged->min, header->min);
    merged->max = fmaxf(merged->max, header->max);
    if (header->many)
        value_set_give_up(&merged->values);
    value_set_add(&merged->values, values, header->value_count, max_bin);
    array_reserve(&merged->sample, merged->sample.count + header->sample_count + 1);
    memcpy(merged->sample.items + merged->sample.count, sample, header->sample_count * 4);
    merged->sample.count += header->sample_count;
    for (size_t i = 0; i < header->weight_count; i++)
        array_push(&merged->weights, weights[i]);
}

void surveys_merge(const struct schema *schema, size_t max_bin, struct bytes *surveys,
                   size_t survey_count, void (*write)(void *sink, const void *data, size_t size),
                   void *sink) {
    for (size_t i = 0; i < schema->width; i++) {
        struct feature_survey merged = {INFINITY, -INFINITY};
        for (size_t survey = 0; survey < survey_count; survey++)
            merge_feature(&merged, i, &surveys[survey], max_bin);
        write_feature(&merged, i, write, sink);
    }
}

/* Sorts the sample, and gives the weight before each value and then that of all. The caller frees
 * it. Equal values with weights become one, since their order is that of the shares. */
static uint64_t *sort_and_sum(struct feature_survey *feature) {
    float *sample = feature->sample.items, *weights = feature->weights.items;
    size_t size = feature->sample.count, kept = 0;
    floats_sort_with(sample, weights, size);
    double heaviest = floats_tally(weights, feature->weights.count).max;
    uint64_t *before = xcalloc(size + 1, sizeof(uint64_t)), total = 0;
    for (size_t i = 0; i < size; i++) {
        total +=
            weights != NULL && heaviest > 0 ? (uint64_t)(weights[i] / heaviest * UNITS_MAX) : 1;
        if (weights == NULL || kept == 0 || sample[kept - 1] != sample[i])
            sample[kept++] = sample[i];
        before[kept] = total;
    }
    feature->sample.count = kept;
    return before;
}

/* Each edge shares the weight that is left among the bins that are left, so that a value which
 * fills half of the column takes one bin and not half of them. A bin takes a value if it has room
 * for half of its weight: to ask for all would leave the last bins too much. */
static size_t choose_edges(struct feature_survey *feature, size_t max_bin, float *edges) {
    uint64_t *before = sort_and_sum(feature);
    const float *sample = feature->sample.items;
    size_t size = feature->sample.count, count = 0;
    edges[count++] = feature->min + 0.0F;
    for (size_t at = 0; count < max_bin - 1;) {
        uint64_t goal = before[at] + (before[size] - before[at]) / (max_bin - count);
        while (at < size &&
               (before[at] + before[at + 1] <= 2 * goal || sample[at] <= edges[count - 1]))
            at++;
        if (at == size || sample[at] == feature->max)
            break;
        edges[count++] = sample[at] + 0.0F;
    }
    edges[count++] = feature->max + 0.0F;
    free(before);
    return count;
}

static void append_values(struct buffer *out, const float *values, uint32_t count) {
    buffer_append(out, &count, sizeof(count));
    buffer_append(out, values, count * sizeof(float));
}

void cuts_append_codes(struct buffer *out, uint32_t count) {
    buffer_append(out, &count, sizeof(count));
    for (uint32_t code = 0; code < count; code++)
        buffer_append(out, &(float){code}, sizeof(float));
}

/* The caller frees the array. */
static bool *find_gapped(const struct dataset *dataset) {
    const json_t *gapped = json_object_get(dataset->settled, "gapped");
    bool *has_gaps = xcalloc(dataset->schema.width, sizeof(bool));
    for (size_t i = 0; i < json_array_size(gapped); i++)
        has_gaps[json_integer_value(json_array_get(gapped, i))] = true;
    return has_gaps;
}

static void append_edges(struct feature_survey *feature, size_t bins, struct buffer *out) {
    bool many = feature->values.many;
    float *edges = many ? xcalloc(bins, sizeof(float)) : value_set_sorted(&feature->values);
    size_t count = many ? choose_edges(feature, bins, edges) : feature->values.count;
    /* With one value too many, two of them share a bin. */
    if (count > bins) {
        edges[bins - 1] = edges[bins];
        count = bins;
    }
    append_values(out, edges, count);
    free(edges);
}

struct cutting {
    const struct schema *schema;
    size_t max_bin, gapped_bins;
    bool *has_gaps;
    const struct bytes *surveys;
    size_t survey_count;
    struct buffer *parts;
};

static void cut_features(void *context, struct stretch features) {
    const struct cutting *cutting = context;
    const struct schema *schema = cutting->schema;
    struct buffer *out = &cutting->parts[features.part];
    ARRAY(struct bytes) surveys = {0};
    for (size_t i = 0; i < cutting->survey_count; i++)
        array_push(&surveys, cutting->surveys[i]);
    array_each (survey, &surveys)
        while (survey->size > 0 &&
               ((const struct survey_header *)survey->data)->feature < features.first)
            skip_feature(survey);
    for (size_t i = features.first; i < features.end; i++) {
        if (is_categorical(schema, i)) {
            cuts_append_codes(out, dictionary_count(&schema->features.items[i].categories));
            continue;
        }
        struct feature_survey merged = {INFINITY, -INFINITY};
        array_each (survey, &surveys)
            merge_feature(&merged, i, survey, cutting->max_bin);
        /* Rows without weight may have been the only ones at either end. */
        if (merged.min <= merged.max)
            value_set_add(&merged.values, (float[]){merged.min, merged.max}, 2, cutting->max_bin);
        append_edges(&merged, cutting->has_gaps[i] ? cutting->gapped_bins : cutting->max_bin, out);
        feature_survey_free(&merged);
    }
    array_free(&surveys);
}

void cuts_from_surveys(const struct dataset *dataset, size_t max_bin, const struct bytes *surveys,
                       size_t survey_count, struct buffer *out) {
    size_t width = dataset->schema.width, parts = team_parts(width, 1);
    bool leaves_room = max_bin == BINS_IN_A_BYTE && !spec_is_of_0_1(dataset->spec);
    struct cutting cutting = {.schema = &dataset->schema,
                              .max_bin = max_bin,
                              .gapped_bins = max_bin - leaves_room,
                              .has_gaps = find_gapped(dataset),
                              .surveys = surveys,
                              .survey_count = survey_count,
                              .parts = xcalloc(parts, sizeof(struct buffer))};
    team_run(width, 1, cut_features, &cutting);
    for (size_t i = 0; i < parts; i++) {
        buffer_append(out, cutting.parts[i].data, cutting.parts[i].size);
        buffer_free(&cutting.parts[i]);
    }
    free(cutting.parts);
    free(cutting.has_gaps);
}

size_t cuts_count_gapped_bins(const struct dataset *dataset, struct bytes cuts) {
    const uint32_t *words = (const uint32_t *)cuts.data;
    bool *has_gaps = find_gapped(dataset);
    size_t bins = 0;
    for (size_t i = 0; i < dataset->schema.width; i++, words += 1 + *words)
        bins += has_gaps[i] ? *words : 0;
    free(has_gaps);
    return bins;
}
