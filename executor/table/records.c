#include "executor/table/records.h"

#include "executor/table/cursor.h"

/* Followed by the row's info, its features, the indices of sparse ones, and padding to 8 bytes. */
struct record {
    uint64_t key, fold_key, number;
    uint32_t set, feature_count;
    float values[];
};

static size_t record_size(const struct dataset *dataset, size_t feature_count) {
    size_t words = dataset->roles.info.count + feature_count * (1 + dataset->schema.sparse);
    return sizeof(struct record) + (words + 1) / 2 * 8;
}

void record_write(const struct dataset *dataset, size_t set, const struct block *block, size_t row,
                  struct buffer *out) {
    bool sparse = dataset->schema.sparse;
    size_t count = sparse ? block->starts[row + 1] - block->starts[row] : dataset->schema.width;
    size_t size = record_size(dataset, count), info_count = dataset->roles.info.count;
    struct record *record = memset(buffer_reserve(out, size), 0, size);
    *record =
        (struct record){block->keys[row], block->fold_keys[row], block->numbers[row], set, count};
    out->size += size;
    for (size_t i = 0; i < info_count; i++)
        record->values[i] = block->info[i * block->stride + row];
    for (size_t i = 0; !sparse && i < count; i++)
        record->values[info_count + i] = block->features[i][row];
    if (sparse && count > 0) {
        float *values = record->values + info_count;
        memcpy(values, block->values.items + block->starts[row], count * 4);
        memcpy(values + count, block->indices.items + block->starts[row], count * 4);
    }
}

void record_read(const struct dataset *dataset, const struct record *record, struct block *block) {
    size_t row = block->rows++, info_count = dataset->roles.info.count;
    size_t count = block->features ? record->feature_count : 0;
    const float *features = record->values + info_count;
    block->keys[row] = record->key;
    block->fold_keys[row] = record->fold_key;
    block->numbers[row] = record->number;
    for (size_t i = 0; i < info_count + (dataset->schema.sparse ? 0 : count); i++)
        block->info[i * block->stride + row] = record->values[i];
    if (dataset->schema.sparse)
        block_add_sparse(block, row, (const uint32_t *)(features + count), features, count);
}

size_t records_count(const struct dataset *dataset, struct bytes bytes, size_t size_max,
                     uint64_t *rows, uint64_t *valid_rows) {
    size_t at = 0;
    while (at < bytes.size && at < size_max) {
        const struct record *record = (const struct record *)(bytes.data + at);
        ++*(record->set == SET_TRAIN ? rows : valid_rows);
        at += record_size(dataset, record->feature_count);
    }
    return at;
}

static int compare_places(const void *left, const void *right) {
    const struct record_place *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

/* Portions have equal numbers of queries, so that none is empty while there are enough. */
static void keep_portion(const struct dataset *dataset, struct records *records) {
    const struct record_place *places = records->items;
    size_t queries = 0, query = 0, kept = 0;
    for (size_t i = 0; i < records->count; i++)
        queries += i == 0 || places[i].key != places[i - 1].key;
    for (size_t i = 0; i < records->count; i++) {
        bool is_last = i + 1 == records->count || places[i].key != places[i + 1].key;
        if (query * dataset->portions / queries == dataset->portion)
            records->items[kept++] = places[i];
        query += is_last;
    }
    records->count = kept;
}

struct records records_find(const struct dataset *dataset, size_t set) {
    struct records records = {0};
    array_each (moved, &dataset->moved) {
        for (size_t at = 0; at < moved->size;) {
            const struct record *record = (const struct record *)(moved->data + at);
            if (record->set == set)
                array_push(&records, (struct record_place){record->key, record->number, record});
            at += record_size(dataset, record->feature_count);
        }
    }
    if (dataset->roles.group != NULL)
        array_sort(&records, compare_places);
    keep_portion(dataset, &records);
    return records;
}

void block_add_sparse(struct block *block, size_t row, const uint32_t *indices, const float *values,
                      size_t count) {
    size_t start = block->values.count;
    array_reserve(&block->indices, start + count + 1);
    array_reserve(&block->values, start + count + 1);
    memcpy(block->indices.items + start, indices, count * sizeof(*indices));
    memcpy(block->values.items + start, values, count * sizeof(*values));
    block->starts[row + 1] = block->indices.count = block->values.count = start + count;
}
