#include "executor/lake/deletions.h"
#include "executor/table/arrow_columns.h"
#include "executor/table/filter.h"
#include "executor/table/parquet_batches.h"
#include "executor/table/parquet_footer.h"
#include "executor/table/text/types.h"

#include <stdio.h>
#include <sys/param.h>

/* Cutting inside a row group has it decoded twice, which pays only if it moves this many rows. */
#define CUT_ROWS_MIN 50000

struct parquet {
    const struct parquet_footer *footer;
    struct arrow_parquet *file;
    struct parquet_batches batches;
    struct ArrowSchema schema;
    struct ArrowArray array;
    struct arrow_columns columns;
    ARRAY(uint64_t) group_starts; /* in rows, and then the end */
    ARRAY(bool) excluded; /* by group: it is another partition's, or --where leaves no row */
    ARRAY(uint32_t) picks;
    json_t *table_fields, *table_notes; /* NULL unless the file is a table's */
    ARRAY(struct column) keys;          /* of its equality deletes: the last fields of an array */
    uint64_t first_row, end_row;        /* of the partition */
    uint64_t batch_row, next_row;       /* where the last batch started and ended */
    int group;
    bool in_group;
};

bool is_parquet(struct bytes head) {
    return head.size >= 4 && memcmp(head.data, "PAR1", 4) == 0;
}

/* The row at which a cut at `position` falls. It never falls as the position rises. */
static uint64_t row_at(const struct parquet *parquet, const struct partition *partition,
                       uint64_t position) {
    const uint64_t *starts = parquet->group_starts.items;
    uint64_t rows = starts[parquet->group_starts.count - 1], size = partition->entry.size;
    if (position >= size || rows == 0)
        return rows;
    uint64_t row = (uint64_t)((__uint128_t)rows * position / size);
    uint64_t slack = (uint64_t)((__uint128_t)rows * partition->slack / size);
    while (starts[1] <= row)
        starts++;
    uint64_t before = row - starts[0], after = starts[1] - row;
    slack = slack > CUT_ROWS_MIN ? slack : CUT_ROWS_MIN;
    if (before > slack && after > slack)
        return row;
    return before < after ? starts[0] : starts[1];
}

static bool group_is_needed(const struct parquet *parquet, int group) {
    const uint64_t *starts = parquet->group_starts.items + group;
    return !parquet->excluded.items[group] && starts[0] < starts[1] &&
           parquet->first_row < parquet->end_row;
}

struct group_test {
    const struct reader *reader;
    int group;
    bool knows_types; /* with which the job will read text */
};

static bool bounds_exclude(const void *context, const struct condition *condition) {
    const struct group_test *test = context;
    const struct reader *reader = test->reader;
    const struct parquet *parquet = reader->state;
    const struct heading *heading = reader_find(reader, condition->column);
    if (heading == NULL || heading->origin >= ORIGIN_FOLDER)
        return false;
    int field = (int)(heading - reader->headings.items);
    const char *format = parquet->schema.children[field]->format;
    enum column_kind kind = field_make("", format).kind;
    struct ArrowArray array;
    struct ArrowSchema type;
    if (kind == KIND_NESTED ||
        (kind == KIND_TEXT &&
         (!test->knows_types || types_convert(reader->options->types, heading->name))) ||
        !arrow_parquet_bounds(parquet->file, test->group, field, &array, &type))
        return false;
    struct column ends = {field_make(heading->name, type.format)};
    column_view_array(&ends, &array);
    struct bounds bounds = {value_at(&ends, 0), value_at(&ends, 1),
                            ends.field.storage == STORAGE_F32};
    /* Statistics of another type than the column's are not in its units. */
    bool excluded = strncmp(type.format, format, 3) == 0 &&
                    filter_excludes_range(reader->filter, condition, bounds);
    array.release(&array);
    type.release(&type);
    return excluded;
}

static void exclude_groups(const struct reader *reader) {
    struct parquet *parquet = reader->state;
    for (int group = 0; group < arrow_parquet_group_count(parquet->file); group++) {
        const uint64_t *starts = parquet->group_starts.items + group;
        bool excluded = starts[0] >= parquet->end_row || starts[1] <= parquet->first_row;
        array_push(&parquet->excluded,
                   excluded || conditions_exclude(&reader->filter->where, bounds_exclude,
                                                  &(struct group_test){reader, group, true}));
    }
}

static bool announce_chunks(const struct reader *reader, struct error *error) {
    const struct parquet *parquet = reader->state;
    for (int group = 0; group < arrow_parquet_group_count(parquet->file); group++)
        if (group_is_needed(parquet, group) &&
            !arrow_parquet_announce(parquet->file, &reader->partition.entry, group,
                                    parquet->columns.fields.items, parquet->columns.fields.count,
                                    error))
            return false;
    return true;
}

static const char *logical_format(const struct reader *reader, int field) {
    return arrow_parquet_logical_format(((const struct parquet *)reader->state)->file, field);
}

static struct arrow_view make_view(struct reader *reader) {
    struct parquet *parquet = reader->state;
    const struct store_entry *entry = &reader->partition.entry;
    if (entry->table == NULL)
        return (struct arrow_view){.reads_no_rows = reader->partition.end == 0};
    parquet->table_notes = json_loads(entry->table_notes, JSON_ALLOW_NUL, NULL);
    parquet->table_fields = json_copy(json_object_get(entry->table, "fields"));
    json_array_extend(parquet->table_fields, deletions_key_fields(reader->deletions));
    return (struct arrow_view){parquet->table_fields,
                               json_object_get(parquet->table_notes, "constants")};
}

static bool choose_columns(struct reader *reader, struct error *error) {
    struct parquet *parquet = reader->state;
    int all = (int)parquet->schema.n_children;
    int shown = all - (int)json_array_size(deletions_key_fields(reader->deletions));
    const char *pandas =
        parquet->table_fields ? "" : arrow_parquet_metadata(parquet->file, "pandas");
    if (!arrow_columns_choose(&parquet->columns, reader, &parquet->schema, shown, pandas,
                              logical_format, error))
        return false;
    for (int field = shown; field < all; field++) {
        array_push(&parquet->columns.fields, field);
        array_push(&parquet->keys,
                   (struct column){field_make("", parquet->schema.children[field]->format)});
    }
    return true;
}

static bool open_parquet(struct reader *reader, struct error *error) {
    struct parquet *parquet = reader->state = NEW(struct parquet);
    struct arrow_view view = make_view(reader);
    if (!parquet_footer_open(&reader->partition.entry, reader->file, &parquet->footer, error) ||
        !arrow_parquet_open(reader->file, parquet->footer->parsed, &view, &parquet->file, error) ||
        !arrow_parquet_schema(parquet->file, &parquet->schema, error) ||
        !choose_columns(reader, error))
        return false;
    parquet->batches = (struct parquet_batches){.file = parquet->file,
                                                .fields = parquet->columns.fields.items,
                                                .field_count = parquet->columns.fields.count,
                                                .footer_bytes = parquet->footer->memory_bytes,
                                                .visitor_bytes = reader->options->visitor_bytes,
                                                .batch_rows_max = reader->options->batch_rows_max};
    uint64_t rows = 0;
    array_push(&parquet->group_starts, 0);
    for (int group = 0; group < arrow_parquet_group_count(parquet->file); group++)
        array_push(&parquet->group_starts, rows += arrow_parquet_group_rows(parquet->file, group));
    parquet->first_row = row_at(parquet, &reader->partition, reader->partition.begin);
    parquet->end_row = row_at(parquet, &reader->partition, reader->partition.end);
    exclude_groups(reader);
    return reader->announced || announce_chunks(reader, error);
}

static void start_group(struct parquet *parquet) {
    parquet->in_group = true;
    parquet->next_row = parquet->group_starts.items[parquet->group];
    parquet_batches_start(&parquet->batches, parquet->group, parquet->next_row);
}

/* Leaves no array at the end of the partition. */
static bool read_array(struct parquet *parquet, struct error *error) {
    arrow_array_release(&parquet->array);
    while (parquet->next_row < parquet->end_row &&
           parquet->group < arrow_parquet_group_count(parquet->file)) {
        if (!parquet->in_group && !group_is_needed(parquet, parquet->group)) {
            parquet->group++;
            continue;
        }
        if (!parquet->in_group)
            start_group(parquet);
        if (!parquet_batches_next(&parquet->batches, &parquet->array, error))
            return fail_in(error, "row group %d cannot be read", parquet->group + 1);
        if (parquet->array.release != NULL) {
            parquet->batch_row = parquet->next_row;
            parquet->next_row += parquet->array.length;
            return true;
        }
        parquet->in_group = false;
        if (parquet->next_row != parquet->group_starts.items[++parquet->group])
            return fail(error, "row group %d is damaged: it has other rows than its footer says",
                        parquet->group);
    }
    return true;
}

/* The array's rows that are the partition's, and that the table has not deleted. */
static struct picks pick_rows(const struct reader *reader) {
    struct parquet *parquet = reader->state;
    uint64_t start = parquet->batch_row, end = MIN(parquet->next_row, parquet->end_row);
    if (start >= parquet->first_row && !deletions_are_any(reader->deletions))
        return (struct picks){NULL, end - start};
    struct ArrowArray *const *key =
        parquet->array.children + parquet->array.n_children - parquet->keys.count;
    array_each (column, &parquet->keys)
        column_view_array(column, *key++);
    parquet->picks.count = 0;
    for (uint64_t row = MAX(start, parquet->first_row); row < end; row++)
        if (!deletions_have(reader->deletions, row, parquet->keys.items, row - start))
            array_push(&parquet->picks, row - start);
    return (struct picks){parquet->picks.items, parquet->picks.count};
}

static bool next_batch(struct reader *reader, struct batch *batch, struct error *error) {
    struct parquet *parquet = reader->state;
    while (batch->picks.count == 0) {
        if (!read_array(parquet, error))
            return false;
        if (parquet->array.release == NULL)
            return true;
        batch->picks = pick_rows(reader);
    }
    arrow_columns_view(&parquet->columns, &parquet->array, batch);
    return true;
}

static struct short_text place(struct reader *reader, size_t row) {
    const struct parquet *parquet = reader->state;
    struct short_text text;
    snprintf(text.text, sizeof(text.text), "row %llu",
             (unsigned long long)parquet->batch_row + row + 1);
    return text;
}

static void close_parquet(struct reader *reader) {
    struct parquet *parquet = reader->state;
    arrow_array_release(&parquet->array);
    arrow_schema_release(&parquet->schema);
    arrow_parquet_close(parquet->file);
    parquet_footer_close(parquet->footer);
    arrow_columns_free(&parquet->columns);
    array_free(&parquet->group_starts);
    array_free(&parquet->excluded);
    array_free(&parquet->picks);
    array_free(&parquet->keys);
    json_decref(parquet->table_fields);
    json_decref(parquet->table_notes);
    free(parquet);
}

const struct format parquet_format = {open_parquet, next_batch, place, close_parquet};

bool parquet_is_filtered_out(const struct reader *reader) {
    const struct parquet *parquet = reader->state;
    for (int group = 0; group < arrow_parquet_group_count(parquet->file); group++)
        if (!conditions_exclude(&reader->filter->where, bounds_exclude,
                                &(struct group_test){reader, group, false}))
            return false;
    return true;
}
