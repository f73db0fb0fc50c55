#include "executor/boost/matrix.h"

#include "common/text.h"
#include "executor/boost/model.h"
#include "executor/boost/packing.h"
#include "executor/team.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#define CACHE_NAME "pages-"
#define PACKED_MISSING_SHARE_MIN 0.08

/* What XGBoost's callbacks work on. They cannot fail, so they end early and leave an error here. */
struct feed {
    const struct schema *schema;
    struct cursor *cursor; /* NULL: `only` is all there is */
    const struct block *only;
    const float *weights;
    char **names; /* by feature: its categories as JSON, or NULL */
    ARRAY(void *) name_memory;
    const char **types;        /* NULL if no feature is categorical */
    bool packs;                /* dense blocks go as sparse rows */
    const struct twins *twins; /* or NULL; `schema` is then that of the columns */
    struct block packed, spread;
    char *cache_prefix; /* for external memory, or NULL */
    DMatrixHandle proxy;
    size_t passes, batches, rows;
    struct buffer text;
    struct error *error;
    bool failed;
};

static char *describe_categories(struct feed *feed, const struct feature *feature) {
    const struct dictionary *names = &feature->categories;
    size_t count = dictionary_count(names);
    uint8_t *memory = xcalloc(count + 1, sizeof(uint64_t));
    array_push(&feed->name_memory, memory);
    if (feature->integer == 0) {
        for (size_t code = 0; code < count; code++)
            ((int32_t *)memory)[code + 1] = (int32_t)names->ends.items[code];
        return xasprintf("{\"offsets\":%s,\"values\":%s}",
                         xgb_array(memory, "<i4", count + 1, 0).text,
                         xgb_array(names->bytes.data, "<i1", names->bytes.size, 0).text);
    }
    const char *type = integer_type_name(feature->integer);
    for (size_t code = 0, width = type[2] - '0'; code < count; code++) {
        char *digits = bytes_to_text(dictionary_name(names, code));
        uint64_t bits = strtoull(digits, NULL, 10); /* A minus sign wraps around, as it should. */
        memcpy(memory + code * width, &bits, width);
        free(digits);
    }
    return xstrdup(xgb_array(memory, type, count, 0).text);
}

static void name_categories(struct feed *feed) {
    const struct schema *schema = feed->schema;
    feed->names = xcalloc(schema->features.count + 1, sizeof(char *));
    for (size_t i = 0; i < schema->features.count; i++)
        if (schema->features.items[i].categorical)
            feed->names[i] = describe_categories(feed, &schema->features.items[i]);
}

/* Of XGBoost's inputs, columns of float32 are the quickest to bin. */
static const char *describe_columns(struct feed *feed, const struct block *block) {
    feed->text.size = 0;
    for (size_t i = 0; i < feed->schema->width; i++) {
        const char *names = feed->names ? feed->names[i] : NULL;
        struct xgb_array values =
            xgb_array(block->rows ? block->features[i] : NULL, "<f4", block->rows, 0);
        if (names != NULL)
            buffer_printf(&feed->text, "%c[%s,%s]", i ? ',' : '[', names, values.text);
        else
            buffer_printf(&feed->text, "%c%s", i ? ',' : '[', values.text);
    }
    buffer_append(&feed->text, "]", 1);
    return buffer_text(&feed->text);
}

struct sparse_arrays {
    struct xgb_array starts, indices, values;
};

static struct sparse_arrays describe_sparse(const struct block *block) {
    return (struct sparse_arrays){xgb_array(block->starts, "<u8", block->rows + 1, 0),
                                  xgb_array(block->indices.items, "<u4", block->indices.count, 0),
                                  xgb_array(block->values.items, "<f4", block->values.count, 0)};
}

/* In its first pass XGBoost only counts cells, which it does twice as fast in one array as in many.
 * Returns false if the columns are not evenly spaced. */
static bool describe_as_one_array(struct feed *feed, const struct block *block) {
    size_t width = feed->schema->width;
    if (block->rows == 0 || width < 2 || feed->name_memory.count > 0)
        return false;
    uintptr_t first = (uintptr_t)block->features[0], step = (uintptr_t)block->features[1] - first;
    for (size_t i = 0; i < width; i++)
        if ((uintptr_t)block->features[i] != first + i * step || step > INT32_MAX)
            return false;
    feed->text.size = 0;
    buffer_printf(&feed->text, "{\"strides\":[4,%zu],%s", (size_t)step,
                  xgb_array(block->features[0], "<f4", block->rows, width).text + 1);
    return true;
}

static int set_features(struct feed *feed, const struct block *block) {
    if (feed->twins != NULL) {
        twins_spread(feed->twins, block, &feed->spread);
        block = &feed->spread;
    } else if (feed->packs) {
        packing_fill(block, feed->schema->width, &feed->packed);
        block = &feed->packed;
    }
    if (feed->schema->sparse || feed->packs || feed->cursor == NULL) {
        struct sparse_arrays sparse = describe_sparse(block);
        return XGProxyDMatrixSetDataCSR(feed->proxy, sparse.starts.text, sparse.indices.text,
                                        sparse.values.text, feed->schema->width);
    }
    if (feed->passes == 1 && describe_as_one_array(feed, block))
        return XGProxyDMatrixSetDataDense(feed->proxy, buffer_text(&feed->text));
    return XGProxyDMatrixSetDataColumnar(feed->proxy, describe_columns(feed, block));
}

static bool hand_over(struct feed *feed, const struct block *block) {
    size_t width = feed->schema->width;
    int status = set_features(feed, block);
    if (status == 0 && feed->types != NULL)
        status = XGDMatrixSetStrFeatureInfo(feed->proxy, "feature_type", feed->types, width);
    if (status == 0 && feed->weights != NULL)
        status =
            XGDMatrixSetFloatInfo(feed->proxy, "weight", feed->weights + feed->rows, block->rows);
    feed->rows += block->rows;
    return xgb_ok(status, feed->error);
}

static int next_batch(DataIterHandle handle) {
    struct feed *feed = handle;
    const struct block *block = NULL;
    if (feed->cursor != NULL && !feed->failed)
        feed->failed = !cursor_next(feed->cursor, &block, feed->error);
    if (feed->batches++ == 0 && block == NULL)
        block = feed->only;
    if (block != NULL && !feed->failed)
        feed->failed = !hand_over(feed, block);
    return block != NULL && !feed->failed;
}

static void reset_batches(DataIterHandle handle) {
    struct feed *feed = handle;
    feed->passes++;
    feed->batches = feed->rows = 0;
    if (feed->cursor != NULL)
        cursor_rewind(feed->cursor);
}

static void feed_free(struct feed *feed) {
    for (size_t i = 0; feed->names != NULL && i < feed->schema->features.count; i++)
        free(feed->names[i]);
    array_each (memory, &feed->name_memory)
        free(*memory);
    array_free(&feed->name_memory);
    free(feed->names);
    free(feed->types);
    free(feed->cache_prefix);
    packing_free(&feed->packed);
    twins_free_block(&feed->spread);
    buffer_free(&feed->text);
    cursor_free(feed->cursor);
}

/* Frees the feed. */
static bool build(struct feed *feed, const struct matrix_options *options, DMatrixHandle *out) {
    struct buffer config = {0};
    buffer_printf(&config, "{\"missing\":NaN,\"nthread\":%zu,\"max_bin\":%zu,\"cache_prefix\":",
                  options->threads, options->max_bin);
    json_t *prefix = json_readable(bytes_of_text(feed->cache_prefix));
    json_write(&config, prefix);
    json_decref(prefix);
    buffer_append(&config, "}", 1);
    array_each (feature, &feed->schema->features)
        if (feature->categorical && feed->types == NULL)
            feed->types = feature_types(feed->schema);
    bool ok = xgb_ok(XGProxyDMatrixCreate(&feed->proxy), feed->error);
    if (ok) {
        int status = (feed->cache_prefix ? XGExtMemQuantileDMatrixCreateFromCallback
                                         : XGQuantileDMatrixCreateFromCallback)(
            feed, feed->proxy, options->reference, reset_batches, next_batch, buffer_text(&config),
            out);
        ok = !feed->failed && xgb_ok(status, feed->error);
        XGDMatrixFree(feed->proxy);
    }
    buffer_free(&config);
    feed_free(feed);
    return ok;
}

bool matrix_from_cuts(const struct schema *schema, struct bytes cuts,
                      const struct matrix_options *options, DMatrixHandle *out,
                      struct error *error) {
    /* Row i has the i-th value of each feature that has so many. */
    const uint32_t *words = (const uint32_t *)cuts.data;
    struct block block = {.rows = 1};
    for (size_t at = 0; at < cuts.size / 4; at += 1 + words[at])
        block.rows = words[at] > block.rows ? words[at] : block.rows;
    uint64_t *starts = block.starts = xcalloc(block.rows + 2, sizeof(uint64_t));
    for (size_t at = 0; at < cuts.size / 4; at += 1 + words[at])
        for (size_t row = 0; row < words[at]; row++)
            starts[row + 2]++;
    for (size_t row = 0; row < block.rows; row++)
        starts[row + 2] += starts[row + 1];
    block.indices.count = block.values.count = starts[block.rows + 1];
    block.indices.items = xcalloc(block.indices.count + 1, sizeof(uint32_t));
    block.values.items = xcalloc(block.values.count + 1, sizeof(float));
    for (size_t at = 0, feature = 0; at < cuts.size / 4; at += 1 + words[at], feature++) {
        for (size_t row = 0; row < words[at]; row++) {
            block.indices.items[starts[row + 1]] = feature;
            memcpy(&block.values.items[starts[row + 1]++], &words[at + 1 + row], sizeof(float));
        }
    }
    bool ok = build(&(struct feed){schema, .only = &block, .error = error}, options, out);
    free(starts);
    array_free(&block.indices);
    array_free(&block.values);
    return ok;
}

bool matrix_from_set(const struct dataset *dataset, size_t set, const struct row_info *info,
                     const struct matrix_options *options, DMatrixHandle *out,
                     struct error *error) {
    const struct schema *schema = options->twins ? &options->twins->columns : &dataset->schema;
    /* XGBoost needs one batch, even of no rows. */
    struct block empty = {.starts = (uint64_t[]){0}};
    struct feed feed = {schema,
                        options->page_cells ? cursor_new_paged(dataset, set, options->page_cells)
                                            : cursor_new(dataset, set, true),
                        &empty,
                        options->reference ? NULL : info->weights.items,
                        .twins = options->twins,
                        .error = error};
    if (options->page_cells > 0)
        feed.cache_prefix = xasprintf("%s/" CACHE_NAME "%zu", dataset->scratch, set);
    /* The model takes the names of categories from the training matrix. The others go without, as
     * XGBoost refuses names on a rank with no rows. */
    if (set == SET_TRAIN)
        name_categories(&feed);
    bool has_names = feed.name_memory.count > 0; /* Sparse rows cannot carry them. */
    feed.packs = !schema->sparse && !has_names && options->twins == NULL &&
                 json_get_number(dataset->settled, "missing_share", 0) > PACKED_MISSING_SHARE_MIN;
    return build(&feed, options, out);
}

static bool predict_exactly(const struct dataset *dataset, size_t set, BoosterHandle booster,
                            float_array *out, struct error *error) {
    const char *config = "{\"type\":1,\"training\":false,\"iteration_begin\":0,"
                         "\"iteration_end\":0,\"strict_shape\":true,\"missing\":NaN}";
    struct feed feed = {&dataset->schema, cursor_new(dataset, set, true)};
    const struct block *block;
    bool ok = true;
    name_categories(&feed);
    while (ok && (ok = cursor_next(feed.cursor, &block, error)) && block != NULL) {
        struct sparse_arrays sparse = describe_sparse(block);
        const bst_ulong *shape;
        bst_ulong dimensions;
        const float *margins;
        ok = xgb_ok(dataset->schema.sparse
                        ? XGBoosterPredictFromCSR(booster, sparse.starts.text, sparse.indices.text,
                                                  sparse.values.text, dataset->schema.width, config,
                                                  NULL, &shape, &dimensions, &margins)
                        : XGBoosterPredictFromColumnar(booster, describe_columns(&feed, block),
                                                       config, NULL, &shape, &dimensions, &margins),
                    error);
        if (ok)
            floats_append(out, margins, shape[0] * shape[1]);
    }
    feed_free(&feed);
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

bool matrix_correct_margins(const struct dataset *dataset, size_t set, struct booster_pair earlier,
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

bool matrix_renew_margins(const struct dataset *dataset, size_t set, struct booster_pair model,
                          DMatrixHandle matrix, struct error *error) {
    struct row_info info;
    bool ok = row_info_read(dataset, set, &info, error) &&
              xgb_set_info(matrix, "base_margin", NULL, "<f4", 0, 0, error) &&
              matrix_correct_margins(dataset, set, model, matrix, &info, error) &&
              xgb_set_info(matrix, "base_margin", info.margins.items, "<f4", info.rows,
                           info.margin_count, error);
    row_info_free(&info);
    return ok;
}

void matrix_remove_stale_pages(const char *scratch) {
    DIR *folder = opendir(scratch);
    if (folder == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;)
        if (text_starts_with(entry->d_name, CACHE_NAME))
            unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
}
