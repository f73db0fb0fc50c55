#include "executor/boost/matrix.h"

#include "common/text.h"
#include "executor/boost/columns.h"
#include "executor/boost/model.h"
#include "executor/boost/packing.h"
#include "executor/table/cursor.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#define CACHE_NAME "pages-"
#define PACKED_MISSING_SHARE_MIN 0.08

/* What XGBoost's callbacks work on. They cannot fail, so they end early and leave an error here. */
struct feed {
    struct columns columns;
    struct cursor *cursor; /* NULL: `only` is all there is */
    const struct block *only;
    bool is_sparse, wants_names;
    const float *weights;
    const char **types;        /* NULL if no feature is categorical */
    bool packs;                /* dense blocks go as sparse rows */
    const struct twins *twins; /* or NULL; the schema is then that of the columns */
    struct block packed, spread;
    char *cache_prefix; /* for external memory, or NULL */
    DMatrixHandle proxy;
    size_t passes, batches, rows;
    struct error *error;
    bool failed;
};

static bool set_on_gpu(struct feed *feed, const struct block *block) {
    struct block copy;
    if (!columns_copy_to_gpu(&feed->columns, block, &copy, feed->error))
        return false;
    const char *array = columns_describe_as_one_array(&feed->columns, &copy);
    return xgb_ok(array != NULL ? XGProxyDMatrixSetDataCudaArrayInterface(feed->proxy, array)
                                : XGProxyDMatrixSetDataCudaColumnar(
                                      feed->proxy, columns_describe(&feed->columns, &copy)),
                  feed->error);
}

static int set_on_host(struct feed *feed, const struct block *block) {
    size_t width = feed->columns.schema->width;
    if (feed->twins != NULL) {
        twins_spread(feed->twins, block, &feed->spread);
        block = &feed->spread;
    } else if (feed->packs) {
        packing_fill(block, width, &feed->packed);
        block = &feed->packed;
    }
    if (feed->is_sparse || feed->packs) {
        struct sparse_arrays sparse = sparse_describe(block);
        return XGProxyDMatrixSetDataCSR(feed->proxy, sparse.starts.text, sparse.indices.text,
                                        sparse.values.text, width);
    }
    /* In its first pass XGBoost only counts cells, which it does twice as fast in one array. Of its
     * inputs, columns of float32 are the quickest to bin. */
    const char *array =
        feed->passes == 1 ? columns_describe_as_one_array(&feed->columns, block) : NULL;
    return array != NULL ? XGProxyDMatrixSetDataDense(feed->proxy, array)
                         : XGProxyDMatrixSetDataColumnar(feed->proxy,
                                                         columns_describe(&feed->columns, block));
}

static bool hand_over(struct feed *feed, const struct block *block) {
    if (!(feed->columns.is_on_gpu ? set_on_gpu(feed, block)
                                  : xgb_ok(set_on_host(feed, block), feed->error)))
        return false;
    int status = 0;
    if (feed->types != NULL)
        status = XGDMatrixSetStrFeatureInfo(feed->proxy, "feature_type", feed->types,
                                            feed->columns.schema->width);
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
    columns_free(&feed->columns);
    free(feed->types);
    free(feed->cache_prefix);
    packing_free(&feed->packed);
    twins_free_block(&feed->spread);
    cursor_free(feed->cursor);
}

static void write_config(const struct feed *feed, const struct matrix_options *options,
                         struct buffer *out) {
    buffer_printf(out, "{\"missing\":NaN,\"nthread\":%zu,\"max_bin\":%zu,", options->threads,
                  options->max_bin);
    /* XGBoost takes a number without a point for an integer, which it refuses here. */
    if (feed->columns.is_on_gpu && feed->cache_prefix != NULL)
        buffer_printf(out,
                      "\"on_host\":true,\"cache_host_ratio\":%.4f,\"min_cache_page_bytes\":%zu,",
                      options->device.host_share, (size_t)options->device.page_bytes);
    json_t *prefix = json_readable(bytes_of_text(feed->cache_prefix));
    buffer_printf(out, "\"cache_prefix\":");
    json_write(out, prefix);
    buffer_append(out, "}", 1);
    json_decref(prefix);
}

/* Pages that come and go are quicker with the driver's pool. XGBoost warns if it has to do without.
 */
static bool open_gpu(const struct feed *feed) {
    if (!cuda_use_gpu(0, feed->error))
        return false;
    if (feed->cache_prefix != NULL && XGBSetGlobalConfig("{\"use_cuda_async_pool\":true}") != 0)
        XGBSetGlobalConfig("{\"use_cuda_async_pool\":false}");
    return true;
}

/* Frees the feed. */
static bool build(struct feed *feed, const struct matrix_options *options, DMatrixHandle *out) {
    struct buffer config = {0};
    write_config(feed, options, &config);
    if (schema_has_categories(feed->columns.schema))
        feed->types = feature_types(feed->columns.schema);
    bool ok = (!feed->columns.is_on_gpu || open_gpu(feed)) &&
              (!feed->wants_names || columns_name_categories(&feed->columns, feed->error)) &&
              xgb_ok(XGProxyDMatrixCreate(&feed->proxy), feed->error);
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
    bool ok = build(&(struct feed){{schema}, .only = &block, .is_sparse = true, .error = error},
                    options, out);
    free(starts);
    array_free(&block.indices);
    array_free(&block.values);
    return ok;
}

bool matrix_from_block(const struct schema *schema, const struct block *block, bool has_names,
                       const struct matrix_options *options, DMatrixHandle *out,
                       struct error *error) {
    struct feed feed = {.columns = {schema, options->device.batch_cells > 0},
                        .only = block,
                        .wants_names = has_names,
                        .error = error};
    return build(&feed, options, out);
}

static struct cursor *open_cursor(const struct dataset *dataset, size_t set, size_t rows,
                                  const struct matrix_options *options) {
    if (options->device.batch_cells > 0)
        return cursor_new_paged(dataset, set,
                                MIN(options->device.batch_cells, cursor_cells_for(dataset, rows)));
    return options->page_cells > 0 ? cursor_new_paged(dataset, set, options->page_cells)
                                   : cursor_new(dataset, set, true);
}

bool matrix_from_set(const struct dataset *dataset, size_t set, const struct row_info *info,
                     const struct matrix_options *options, DMatrixHandle *out,
                     struct error *error) {
    const struct schema *schema = options->twins ? &options->twins->columns : &dataset->schema;
    /* XGBoost needs one batch, even of no rows. */
    struct block empty = {.starts = (uint64_t[]){0}};
    /* The model takes the names of categories from the training matrix. The others go without, as
     * XGBoost refuses names on a rank with no rows. */
    struct feed feed = {.columns = {schema, options->device.batch_cells > 0},
                        .cursor = open_cursor(dataset, set, info->rows, options),
                        .only = &empty,
                        .is_sparse = schema->sparse,
                        .wants_names = set == SET_TRAIN && schema_has_categories(schema),
                        .weights = options->reference ? NULL : info->weights.items,
                        .twins = options->twins,
                        .error = error};
    if (options->page_cells > 0 || options->device.page_bytes > 0)
        feed.cache_prefix = xasprintf("%s/" CACHE_NAME "%zu", dataset->scratch, set);
    /* Sparse rows cannot carry names. */
    feed.packs = !schema->sparse && !feed.wants_names && options->twins == NULL &&
                 json_get_number(dataset->settled, "missing_share", 0) > PACKED_MISSING_SHARE_MIN;
    return build(&feed, options, out);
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
