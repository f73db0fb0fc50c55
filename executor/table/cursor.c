#include "executor/table/cursor.h"

#include "common/hash.h"
#include "executor/table/records.h"
#include "executor/table/spool.h"
#include "executor/team.h"

#include <math.h>
#include <sys/param.h>

/* XGBoost's cost per batch is that of some hundred rows, and smaller blocks stay in cache. */
#define BLOCK_CELLS (1U << 20)
#define BLOCK_CELLS_MAX (16U << 20)
#define BLOCK_ROWS_MIN 2048
#define BLOCK_ROWS_MAX 32768
#define BLOCKS_MIN 64
/* A row's key, number and start take as much as this. */
#define ROW_EXTRA_CELLS 8
#define HOLD_OUT_SALT 0x68656c642d6f7574U
#define SAMPLING_SALT 0x6e65676174697665U

/* Where a column of the block is in the open spool. */
struct spooled_column {
    uint32_t slot;
    float *codes; /* settled codes by local code; NULL for numbers */
    size_t code_count;
};

struct class_value {
    float value, code;
};

struct cursor {
    const struct dataset *dataset;
    size_t set, column_count;
    bool sparse;
    /* With --valid-fraction, two sets share a spool: a row is held out if it hashes below this. */
    uint64_t hold_out_below;
    /* With --sample-negatives, a negative training row is left out if it hashes below this. */
    uint64_t leave_out_below;
    struct dictionary class_names;
    ARRAY(struct class_value) class_values;
    struct records records;
    struct block block;
    size_t capacity, entries_max;
    uint32_t *picks;
    uint64_t first_spooled, end_spooled; /* the portion, among the rows of all spools here */

    /* The position: */
    size_t next_spool, next_record, chunk_row;
    struct spool spool;
    struct chunk chunk;
    uint64_t row_number, spooled_before;
    struct spooled_column *sources;
    ARRAY(const float *) slot_values; /* in the chunk */
};

static int compare_class_values(const void *left, const void *right) {
    const struct class_value *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

static void index_classes(struct cursor *cursor) {
    size_t code;
    const json_t *value;
    json_array_foreach (cursor->dataset->schema.classes, code, value) {
        char *name = class_name(value);
        dictionary_add(&cursor->class_names, bytes_of_text(name));
        free(name);
        if (!json_is_string(value))
            array_push(&cursor->class_values, (struct class_value){class_number(value), code});
    }
    array_sort(&cursor->class_values, compare_class_values);
    bool already_codes = true;
    array_each (class, &cursor->class_values)
        already_codes &= class->value == class->code;
    if (already_codes)
        cursor->class_values.count = 0;
}

/* For each block, one thread of XGBoost's clears the counters of all, so blocks grow with the team.
 * They stay a small part of the set, which keeps them within the memory planned for its rows. */
static size_t block_growth(uint64_t set_rows, size_t block_rows) {
    return MAX(MIN(team_size(), set_rows / block_rows / BLOCKS_MIN), 1);
}

static size_t block_rows(size_t columns, uint64_t set_rows, size_t page_cells) {
    size_t rows = BLOCK_CELLS / columns;
    rows = rows < BLOCK_ROWS_MIN ? BLOCK_ROWS_MIN : rows > BLOCK_ROWS_MAX ? BLOCK_ROWS_MAX : rows;
    rows = rows * columns > BLOCK_CELLS_MAX ? BLOCK_CELLS_MAX / columns : rows;
    rows *= block_growth(set_rows, MAX(rows, 1));
    rows = page_cells > 0 ? page_cells / (columns + ROW_EXTRA_CELLS) : rows;
    /* An odd number of cache lines, as in a chunk. */
    return (rows / 16 | 1) * 16;
}

static size_t spooled_set(const struct cursor *cursor) {
    return cursor->hold_out_below ? SET_TRAIN : cursor->set;
}

static void find_portion(struct cursor *cursor) {
    const struct dataset *dataset = cursor->dataset;
    size_t set = spooled_set(cursor);
    struct row_window window = dataset->windows.count > set
                                   ? dataset->windows.items[set]
                                   : (struct row_window){0, dataset_spooled_rows(dataset, set)};
    uint64_t rows = window.end - window.first;
    cursor->first_spooled = window.first + rows * dataset->portion / dataset->portions;
    cursor->end_spooled = window.first + rows * (dataset->portion + 1) / dataset->portions;
}

static struct cursor *make_cursor(const struct dataset *dataset, size_t set, bool features,
                                  size_t page_cells) {
    struct cursor *cursor = NEW(struct cursor);
    size_t info_count = dataset->roles.info.count;
    cursor->dataset = dataset;
    cursor->set = set;
    cursor->column_count = info_count + (features ? dataset->schema.features.count : 0);
    cursor->sparse = features && dataset->schema.sparse;
    if (set <= SET_HELD_OUT)
        cursor->hold_out_below = json_get_number(dataset->spec, "valid-fraction", 0) * 0x1p64;
    if (set == SET_TRAIN)
        cursor->leave_out_below =
            (1 - json_get_number(dataset->spec, "sample-negatives", 1)) * 0x1p64;
    index_classes(cursor);
    find_portion(cursor);
    cursor->records = records_find(dataset, set);
    uint64_t set_rows = cursor->end_spooled - cursor->first_spooled + cursor->records.count;
    size_t rows = cursor->capacity = block_rows(cursor->column_count, set_rows, page_cells);
    cursor->entries_max =
        page_cells > 0 ? page_cells : BLOCK_CELLS * block_growth(set_rows, BLOCK_ROWS_MAX);
    cursor->picks = xcalloc(rows, sizeof(uint32_t));
    cursor->sources = xcalloc(cursor->column_count, sizeof(struct spooled_column));
    float *columns = xcalloc(rows * cursor->column_count, sizeof(float));
    cursor->block =
        (struct block){.stride = rows,
                       .info = columns,
                       .features = features ? xcalloc(cursor->column_count, sizeof(float *)) : NULL,
                       .keys = xcalloc(rows, sizeof(uint64_t)),
                       .fold_keys = xcalloc(rows, sizeof(uint64_t)),
                       .numbers = xcalloc(rows, sizeof(uint64_t)),
                       .starts = xcalloc(rows + 1, sizeof(uint64_t))};
    return cursor;
}

struct cursor *cursor_new(const struct dataset *dataset, size_t set, bool features) {
    return make_cursor(dataset, set, features, 0);
}

struct cursor *cursor_new_paged(const struct dataset *dataset, size_t set, size_t cells) {
    return make_cursor(dataset, set, true, cells);
}

size_t cursor_cells_for(const struct dataset *dataset, size_t rows) {
    enum { ROUNDING_ROWS = 16 };
    return (rows + ROUNDING_ROWS) *
           (dataset->roles.info.count + dataset->schema.features.count + ROW_EXTRA_CELLS);
}

static void find_source(struct cursor *cursor, size_t index, const json_t *columns,
                        const struct dictionary *slots) {
    const struct dataset *dataset = cursor->dataset;
    size_t info_count = dataset->roles.info.count;
    const struct feature *feature =
        index < info_count ? NULL : &dataset->schema.features.items[index - info_count];
    const char *name = feature ? feature->name : dataset->roles.info.items[index].name;
    struct spooled_column *source = &cursor->sources[index];
    free(source->codes);
    *source = (struct spooled_column){dictionary_find(slots, bytes_of_text(name))};
    const json_t *names = json_object_get(json_array_get(columns, source->slot), "names");
    source->code_count = json_array_size(names);
    if (source->code_count > 0)
        source->codes = xcalloc(source->code_count, sizeof(float));
    for (size_t i = 0; i < source->code_count; i++) {
        uint32_t code = dictionary_find(feature ? &feature->categories : &cursor->class_names,
                                        bytes_of_text(json_string_value(json_array_get(names, i))));
        source->codes[i] = code == NO_CODE ? NAN : (float)code;
    }
}

/* Leaves none open if the spool has no rows for the cursor. */
static bool open_spool(struct cursor *cursor, const struct spool_entry *entry,
                       struct error *error) {
    if (entry->name.set != spooled_set(cursor))
        return true;
    if (MAX(cursor->spooled_before, cursor->first_spooled) >=
        MIN(cursor->spooled_before + entry->rows, cursor->end_spooled)) {
        cursor->spooled_before += entry->rows;
        return true;
    }
    json_t *columns = spool_layout_read(cursor->dataset->scratch, entry->name, error);
    if (columns == NULL)
        return false;
    struct dictionary slots = {0};
    for (size_t i = 0; i < json_array_size(columns); i++)
        dictionary_add(&slots, bytes_of_text(json_get_text(json_array_get(columns, i), "name")));
    for (size_t i = 0; i < cursor->column_count; i++)
        find_source(cursor, i, columns, &slots);
    array_reserve(&cursor->slot_values, dictionary_count(&slots));
    dictionary_free(&slots);
    json_decref(columns);
    cursor->row_number = entry->first_number;
    char *path = spool_path(cursor->dataset->scratch, entry->name);
    bool ok = spool_open(path, &cursor->spool, error);
    free(path);
    return ok;
}

/* Returns false, having passed over its rows, if none is in the portion. */
static bool clip_chunk(struct cursor *cursor) {
    uint64_t start = cursor->spooled_before, rows = cursor->chunk.header.rows;
    uint64_t first = MAX(start, cursor->first_spooled),
             end = MIN(start + rows, cursor->end_spooled);
    cursor->spooled_before += rows;
    cursor->row_number += first < end ? first - start : rows;
    if (first < end) {
        cursor->chunk_row = first - start;
        cursor->chunk.header.rows = end - start;
    }
    return first < end;
}

/* Leaves a chunk of no rows when the spools have no more. */
static bool next_chunk(struct cursor *cursor, struct error *error) {
    struct chunk *chunk = &cursor->chunk;
    cursor->chunk_row = 0;
    for (;;) {
        if (!spool_next(&cursor->spool, chunk, error))
            return false;
        if (chunk->header.rows > 0 && !clip_chunk(cursor))
            continue;
        if (chunk->header.rows > 0 || cursor->next_spool == cursor->dataset->spools.count)
            break;
        spool_close(&cursor->spool);
        if (!open_spool(cursor, &cursor->dataset->spools.items[cursor->next_spool++], error))
            return false;
    }
    for (size_t i = 0; i < chunk->header.columns; i++)
        cursor->slot_values.items[chunk->slots[i]] = chunk->columns + i * chunk->stride;
    return true;
}

static float settled_code(const struct spooled_column *source, float local) {
    return local < (float)source->code_count ? source->codes[(size_t)local] : NAN;
}

static float class_code(const struct cursor *cursor, float value) {
    const struct class_value *found =
        bsearch(&(struct class_value){value}, cursor->class_values.items,
                cursor->class_values.count, sizeof(*found), compare_class_values);
    return found ? found->code : NAN;
}

static bool is_negative(const struct cursor *cursor, size_t row) {
    const struct spooled_column *source = cursor->sources;
    float label = cursor->slot_values.items[source->slot][row];
    if (source->codes != NULL)
        return settled_code(source, label) == 0;
    return (cursor->class_values.count > 0 ? class_code(cursor, label) : label) == 0;
}

/* Chooses among the chunk's next `count` rows, and notes their keys and numbers in the block. */
static size_t pick_rows(struct cursor *cursor, size_t count) {
    struct block *block = &cursor->block;
    const struct chunk *chunk = &cursor->chunk;
    size_t taken = 0;
    for (size_t i = 0; i < count; i++) {
        size_t row = cursor->chunk_row++;
        uint64_t number = cursor->row_number++;
        uint64_t key = chunk->header.keyed ? chunk->keys[row] : number;
        if (cursor->hold_out_below != 0 &&
            (hash_u64(key ^ HOLD_OUT_SALT) < cursor->hold_out_below) !=
                (cursor->set == SET_HELD_OUT))
            continue;
        if (cursor->leave_out_below != 0 &&
            hash_u64(number ^ SAMPLING_SALT) < cursor->leave_out_below && is_negative(cursor, row))
            continue;
        block->keys[block->rows + taken] = key;
        if (chunk->header.has_fold_keys)
            block->fold_keys[block->rows + taken] = chunk->fold_keys[row];
        block->numbers[block->rows + taken] = number;
        cursor->picks[taken++] = row;
    }
    return taken;
}

static void copy_column(const struct cursor *cursor, size_t index, size_t count) {
    const struct spooled_column *source = &cursor->sources[index];
    const float *values = cursor->slot_values.items[source->slot];
    const uint32_t *picks = cursor->picks;
    float *out = cursor->block.info + index * cursor->block.stride + cursor->block.rows;
    if (picks[count - 1] - picks[0] == count - 1)
        memcpy(out, values + picks[0], count * sizeof(float));
    else
        for (size_t i = 0; i < count; i++)
            out[i] = values[picks[i]];
    if (source->codes != NULL) {
        for (size_t i = 0; i < count; i++)
            out[i] = settled_code(source, out[i]);
    } else if (index == 0 && cursor->class_values.count > 0) {
        for (size_t i = 0; i < count; i++)
            out[i] = class_code(cursor, out[i]);
    }
}

static void copy_sparse(struct cursor *cursor, size_t count) {
    struct block *block = &cursor->block;
    const struct chunk *chunk = &cursor->chunk;
    for (size_t i = 0; i < count; i++) {
        size_t start = chunk->starts[cursor->picks[i]], end = chunk->starts[cursor->picks[i] + 1];
        /* A validation set may have features that the model has not. */
        while (end > start && chunk->indices[end - 1] >= cursor->dataset->schema.width)
            end--;
        block_add_sparse(block, block->rows + i, chunk->indices + start, chunk->values + start,
                         end - start);
    }
}

static bool block_is_full(const struct cursor *cursor) {
    return cursor->block.rows == cursor->capacity ||
           cursor->block.values.count >= cursor->entries_max;
}

/* A large chunk makes blocks of its own, whose numeric features stay where they are. */
static bool chunk_lends(const struct cursor *cursor) {
    return cursor->hold_out_below == 0 && cursor->leave_out_below == 0 &&
           cursor->block.features != NULL && cursor->chunk.header.rows >= cursor->capacity / 2;
}

struct taking {
    const struct cursor *cursor;
    size_t count;
    bool lends;
};

static void take_columns(void *context, struct stretch columns) {
    const struct taking *taking = context;
    const struct cursor *cursor = taking->cursor;
    size_t info_count = cursor->dataset->roles.info.count;
    for (size_t i = columns.first; i < columns.end; i++) {
        const struct spooled_column *source = &cursor->sources[i];
        if (taking->lends && i >= info_count && source->codes == NULL)
            cursor->block.features[i - info_count] =
                cursor->slot_values.items[source->slot] + cursor->picks[0];
        else
            copy_column(cursor, i, taking->count);
    }
}

static void take_rows(struct cursor *cursor) {
    struct block *block = &cursor->block;
    size_t left = cursor->chunk.header.rows - cursor->chunk_row,
           room = cursor->capacity - block->rows;
    size_t pieces = (left + room - 1) / room;
    bool lends = chunk_lends(cursor);
    size_t count = pick_rows(cursor, lends ? left / pieces : left < room ? left : room);
    if (count > 0)
        team_run(cursor->column_count, TEAM_ROWS_MIN / count, take_columns,
                 &(struct taking){cursor, count, lends});
    if (cursor->sparse)
        copy_sparse(cursor, count);
    block->rows += count;
}

static void read_records(void *context, struct stretch stretch) {
    const struct cursor *cursor = context;
    struct block rest = cursor->block;
    rest.rows += stretch.first;
    for (size_t i = stretch.first; i < stretch.end; i++)
        record_read(cursor->dataset, cursor->records.items[cursor->next_record + i].record, &rest);
}

/* A sparse row starts where the one before has ended, so those are read in turn. */
static void take_records(struct cursor *cursor) {
    enum { RECORDS_MIN = 256 };
    struct block *block = &cursor->block;
    if (cursor->dataset->schema.sparse) {
        while (!block_is_full(cursor) && cursor->next_record < cursor->records.count)
            record_read(cursor->dataset, cursor->records.items[cursor->next_record++].record,
                        block);
        return;
    }
    size_t count = MIN(cursor->capacity - block->rows, cursor->records.count - cursor->next_record);
    team_run(count, RECORDS_MIN, read_records, cursor);
    cursor->next_record += count;
    block->rows += count;
}

bool cursor_next(struct cursor *cursor, const struct block **out, struct error *error) {
    struct block *block = &cursor->block;
    size_t info_count = cursor->dataset->roles.info.count;
    block->rows = block->indices.count = block->values.count = 0;
    for (size_t i = info_count; i < cursor->column_count; i++)
        block->features[i - info_count] = block->info + i * block->stride;
    *out = block;
    while (!block_is_full(cursor)) {
        if (cursor->chunk_row == cursor->chunk.header.rows && !next_chunk(cursor, error))
            return false;
        if (cursor->chunk.header.rows == 0)
            break;
        if (block->rows == 0 || !chunk_lends(cursor))
            take_rows(cursor);
        if (chunk_lends(cursor))
            return true;
    }
    take_records(cursor);
    *out = block->rows > 0 ? block : NULL;
    return true;
}

void cursor_rewind(struct cursor *cursor) {
    spool_close(&cursor->spool);
    cursor->chunk = (struct chunk){0};
    cursor->next_spool = cursor->next_record = cursor->chunk_row = cursor->spooled_before = 0;
}

void cursor_free(struct cursor *cursor) {
    if (cursor == NULL)
        return;
    spool_close(&cursor->spool);
    for (size_t i = 0; i < cursor->column_count; i++)
        free(cursor->sources[i].codes);
    free(cursor->sources);
    free(cursor->picks);
    free(cursor->records.items);
    free(cursor->block.info);
    free(cursor->block.features);
    free(cursor->block.keys);
    free(cursor->block.fold_keys);
    free(cursor->block.numbers);
    free(cursor->block.starts);
    array_free(&cursor->block.indices);
    array_free(&cursor->block.values);
    array_free(&cursor->slot_values);
    array_free(&cursor->class_values);
    dictionary_free(&cursor->class_names);
    free(cursor);
}
