#include "executor/boost/slices.h"

#include "common/hash.h"
#include "executor/boost/collective.h"
#include "executor/table/cursor.h"
#include "executor/table/fold_key.h"

#include <sys/param.h>

/* Keys are hashed into piles, which are few enough for all ranks to know their sizes. */
#define PILES (1U << 16)
#define PILES_PER_CLASS_MIN 256
/* Two of a handful of groups may share a pile, but not under every salt. */
#define SALTS 3
#define FOLD_SALT 0x666f6c6473U

struct cutting {
    const json_t *spec;
    const struct row_info *info;
    uint64_t *keys; /* by row: rows with the same key stay together */
    size_t slice_count;
    uint8_t *slices;
};

static bool read_keys(const struct dataset *dataset, uint64_t *keys, struct error *error) {
    bool by_column = json_get_text(dataset->spec, "fold-by") != NULL, ok;
    struct cursor *cursor = cursor_new(dataset, SET_TRAIN, false);
    const struct block *block;
    while ((ok = cursor_next(cursor, &block, error)) && block != NULL) {
        memcpy(keys, by_column ? block->fold_keys : block->keys, block->rows * sizeof(*keys));
        keys += block->rows;
    }
    cursor_free(cursor);
    return ok;
}

/* A query is never cut: in time it goes by its earliest row. Returns how many have several keys. */
static size_t unite_queries(const struct cutting *cutting) {
    uint64_t *keys = cutting->keys;
    size_t mixed = 0;
    array_each (size, &cutting->info->query_sizes) {
        uint64_t least = keys[0], most = keys[0];
        for (size_t i = 0; i < *size; i++) {
            least = MIN(least, keys[i]);
            most = MAX(most, keys[i]);
        }
        for (size_t i = 0; i < *size; i++)
            *keys++ = least;
        mixed += least != most;
    }
    return mixed;
}

static bool check_keys(const struct cutting *cutting, struct error *error) {
    enum { MIXED, MISSING, TEXT };
    const char *column = json_get_text(cutting->spec, "fold-by");
    double counts[3] = {(double)unite_queries(cutting)};
    for (size_t row = 0; row < cutting->info->rows; row++)
        if (cutting->keys[row] < FOLD_KEY_FIRST_NUMBER)
            counts[cutting->keys[row] == FOLD_KEY_MISSING ? MISSING : TEXT]++;
    if (!sum_over_ranks(counts, COUNT_OF(counts), error))
        return false;
    if (!spec_folds_forward(cutting->spec))
        return counts[MIXED] == 0 ||
               fail_usage(error, "--fold-by %s would cut %.0f queries, whose rows differ in it",
                          column, counts[MIXED]);
    return counts[MISSING] + counts[TEXT] == 0 ||
           fold_key_check_time(FOLD_KEY_MISSING + (counts[TEXT] > 0), column, error);
}

struct pile {
    double rows;
    size_t number;
};

static int largest_first(const void *left, const void *right) {
    const struct pile *a = left, *b = right;
    return a->rows != b->rows ? (a->rows < b->rows ? 1 : -1) : (a->number > b->number ? 1 : -1);
}

/* Deals one class's piles, each to the slice with the fewest rows of the class, and of equals the
 * fewest in all. Returns how many piles have rows. */
static size_t deal(const double *sizes, size_t count, double *totals, size_t slice_count,
                   uint8_t *slices) {
    ARRAY(struct pile) piles = {0};
    double *of_class = xcalloc(slice_count, sizeof(double));
    for (size_t i = 0; i < count; i++)
        if (sizes[i] > 0)
            array_push(&piles, (struct pile){sizes[i], i});
    array_sort(&piles, largest_first);
    array_each (pile, &piles) {
        size_t best = 0;
        for (size_t i = 1; i < slice_count; i++)
            if (of_class[i] < of_class[best] ||
                (of_class[i] == of_class[best] && totals[i] < totals[best]))
                best = i;
        of_class[best] += pile->rows;
        totals[best] += pile->rows;
        slices[pile->number] = (uint8_t)best;
    }
    size_t dealt = piles.count;
    array_free(&piles);
    free(of_class);
    return dealt;
}

static bool cut_by_hash(const struct cutting *cutting, size_t classes, uint64_t salt, size_t *dealt,
                        struct error *error) {
    const struct row_info *info = cutting->info;
    size_t each = MAX(PILES / classes, PILES_PER_CLASS_MIN);
    double *sizes = xcalloc(classes * each, sizeof(double));
    double *totals = xcalloc(cutting->slice_count, sizeof(double));
    uint32_t *piles = xcalloc(info->rows + 1, sizeof(uint32_t));
    uint8_t *slices = xcalloc(classes * each, 1);
    for (size_t row = 0; row < info->rows; row++) {
        size_t class = classes > 1 ? (size_t)info->labels.items[row] : 0;
        piles[row] = class * each + hash_u64(cutting->keys[row] ^ salt) % each;
        sizes[piles[row]]++;
    }
    bool ok = sum_over_ranks(sizes, classes * each, error);
    *dealt = 0;
    for (size_t first = 0; first < classes * each; first += each)
        *dealt += deal(sizes + first, each, totals, cutting->slice_count, slices + first);
    for (size_t row = 0; row < info->rows; row++)
        cutting->slices[row] = slices[piles[row]];
    free(slices);
    free(piles);
    free(totals);
    free(sizes);
    return ok;
}

/* The rows of all ranks that have one key. */
struct moment {
    uint64_t key;
    double before, through; /* how many rows are earlier, and no later */
};

/* Finds the moment of the row at `position` in order of time, a byte at a time. */
static bool find_moment(const struct cutting *cutting, double position, struct moment *out,
                        struct error *error) {
    *out = (struct moment){0};
    for (int shift = 56; shift >= 0; shift -= 8) {
        double counts[256] = {0};
        for (size_t row = 0; row < cutting->info->rows; row++)
            if (cutting->keys[row] >> shift >> 8 == out->key)
                counts[cutting->keys[row] >> shift & 255]++;
        if (!sum_over_ranks(counts, COUNT_OF(counts), error))
            return false;
        size_t byte = 0;
        while (byte < 255 && out->before + counts[byte] <= position)
            out->before += counts[byte++];
        out->key = out->key << 8 | byte;
        out->through = out->before + counts[byte];
    }
    return true;
}

/* Each slice ends with the moment that gives it an even share of the rows that are left, but early
 * enough to leave a moment for each later slice. */
static bool cut_by_time(const struct cutting *cutting, struct error *error) {
    size_t count = cutting->slice_count;
    struct moment ends[UINT8_MAX] = {0}, even;
    double rows = (double)cutting->info->rows;
    if (!sum_over_ranks(&rows, 1, error))
        return false;
    for (size_t found = 0; found < count; found++) {
        double left = found == 0 ? rows : ends[count - found].before;
        if (left == 0)
            return fold_values_check(cutting->spec, found, error);
        if (!find_moment(cutting, left - 1, &ends[count - 1 - found], error))
            return false;
    }
    for (size_t i = 0; i + 1 < count; i++) {
        double taken = i == 0 ? 0 : ends[i - 1].through;
        double share = (double)MAX((uint64_t)(rows - taken) / (count - i), 1);
        if (!find_moment(cutting, taken + share - 1, &even, error))
            return false;
        ends[i] = even.key < ends[i].key ? even : ends[i];
    }
    for (size_t row = 0; row < cutting->info->rows; row++)
        for (cutting->slices[row] = 0; cutting->keys[row] > ends[cutting->slices[row]].key;)
            cutting->slices[row]++;
    return true;
}

static bool cut(const struct cutting *cutting, const struct schema *schema, struct error *error) {
    const char *mode = json_get_text(cutting->spec, "fold-mode");
    size_t classes = 1, dealt = 0;
    if (spec_folds_forward(cutting->spec))
        return cut_by_time(cutting, error);
    if (mode != NULL && strcmp(mode, "stratified") == 0)
        classes = MAX(json_array_size(schema->classes), 1);
    for (uint64_t salt = 0; salt < SALTS && dealt < cutting->slice_count; salt++)
        if (!cut_by_hash(cutting, classes, FOLD_SALT + salt, &dealt, error))
            return false;
    return fold_values_check(cutting->spec, dealt, error);
}

bool slices_assign(const struct dataset *dataset, const struct row_info *info, uint8_t *slices,
                   struct error *error) {
    struct cutting cutting = {dataset->spec, info, xcalloc(info->rows + 1, sizeof(uint64_t)),
                              spec_fold_slices(dataset->spec), slices};
    bool ok = read_keys(dataset, cutting.keys, error) &&
              (json_get_text(dataset->spec, "fold-by") == NULL || check_keys(&cutting, error)) &&
              cut(&cutting, &dataset->schema, error);
    free(cutting.keys);
    return ok;
}
