#include "executor/table/arrow_columns.h"
#include "executor/table/filter.h"
#include "executor/table/parquet_batches.h"
#include "executor/table/parquet_footer.h"
#include "executor/table/text/types.h"

#include <stdio.h>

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
    uint64_t first_row, end_row;  /* of the partition */
    uint64_t batch_row, next_row; /* where the last batch started and ended */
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

static bool bounds_exclude(const struct reader *reader, int group,
                           const struct condition *condition) {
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
        (kind == KIND_TEXT && types_convert(reader->options->types, heading->name)) ||
        !arrow_parquet_bounds(parquet->file, group, field, &array, &type))
        return false;
    struct column bounds = {field_make(heading->name, type.format)};
    column_view_array(&bounds, &array);
    /* Statistics of another type than the column's are not in its units. */
    bool excluded = strncmp(type.format, format, 3) == 0 &&
                    filter_excludes_range(reader->filter, condition, &bounds);
    array.release(&array);
    type.release(&type);
    return excluded;
}

static void exclude_groups(const struct reader *reader) {
    struct parquet *parquet = reader->state;
    for (int group = 0; group < arrow_parquet_group_count(parquet->file); group++) {
        const uint64_t *starts = parquet->group_starts.items + group;
        bool excluded = starts[0] >= parquet->end_row || starts[1] <= parquet->first_row;
        array_each (condition, &reader->filter->where.all)
            excluded = excluded || bounds_exclude(reader, group, condition);
        array_push(&parquet->excluded, excluded);
    }
}

static bool announce_chunks(const struct reader *reader, struct error *error) {
    const struct parquet *parquet = reader->state;
    for (int group = 0; group < arrow_parquet_group_count(parquet->file); group++) {
        for (size_t i = 0; group_is_needed(parquet, group) && i < parquet->columns.fields.count;
             i++) {
            uint64_t offset, size;
            if (!arrow_parquet_locate(parquet->file, group, parquet->columns.fields.items[i],
                                      &offset, &size, error))
                return false;
            store_announce(&reader->partition.entry, offset, size);
        }
    }
    return true;
}

static const char *logical_format(const struct reader *reader, int field) {
    return arrow_parquet_logical_format(((const struct parquet *)reader->state)->file, field);
}

static bool open_parquet(struct reader *reader, struct error *error) {
    struct parquet *parquet = reader->state = NEW(struct parquet);
    if (!parquet_footer_open(&reader->partition.entry, reader->file, &parquet->footer, error) ||
        !arrow_parquet_open(reader->file, parquet->footer->parsed, &parquet->file, error) ||
        !arrow_parquet_schema(parquet->file, &parquet->schema, error) ||
        !arrow_columns_choose(
            &parquet->columns, reader, &parquet->schema, (int)parquet->schema.n_children,
            arrow_parquet_metadata(parquet->file, "pandas"), logical_format, error))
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

static void release_array(struct parquet *parquet) {
    if (parquet->array.release != NULL)
        parquet->array.release(&parquet->array);
}

static void start_group(struct parquet *parquet) {
    parquet->in_group = true;
    parquet->next_row = parquet->group_starts.items[parquet->group];
    parquet_batches_start(&parquet->batches, parquet->group);
}

/* Leaves no array at the end of the partition. */
static bool read_array(struct parquet *parquet, struct error *error) {
    release_array(parquet);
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

static bool next_batch(struct reader *reader, struct batch *batch, struct error *error) {
    struct parquet *parquet = reader->state;
    do {
        if (!read_array(parquet, error))
            return false;
        if (parquet->array.release == NULL)
            return true;
    } while (parquet->next_row <= parquet->first_row || parquet->array.length == 0);

    arrow_columns_view(&parquet->columns, &parquet->array, batch);
    uint64_t end = parquet->next_row < parquet->end_row ? parquet->next_row : parquet->end_row;
    batch->picks.count = end - parquet->batch_row;
    if (parquet->batch_row < parquet->first_row) {
        for (uint64_t row = parquet->first_row; row < end; row++)
            array_push(&parquet->picks, row - parquet->batch_row);
        batch->picks = (struct picks){parquet->picks.items, parquet->picks.count};
    }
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
    release_array(parquet);
    if (parquet->schema.release != NULL)
        parquet->schema.release(&parquet->schema);
    arrow_parquet_close(parquet->file);
    parquet_footer_close(parquet->footer);
    arrow_columns_free(&parquet->columns);
    array_free(&parquet->group_starts);
    array_free(&parquet->excluded);
    array_free(&parquet->picks);
    free(parquet);
}

const struct format parquet_format = {open_parquet, next_batch, place, close_parquet};

static bool tests_text(const struct reader *reader, const struct condition *condition) {
    const struct parquet *parquet = reader->state;
    const struct heading *heading = reader_find(reader, condition->column);
    return heading != NULL && heading->origin < ORIGIN_FOLDER &&
           field_make("", parquet->schema.children[heading - reader->headings.items]->format)
                   .kind == KIND_TEXT;
}

bool parquet_is_filtered_out(const struct reader *reader) {
    const struct parquet *parquet = reader->state;
    bool is_out = true;
    for (int group = 0; is_out && group < arrow_parquet_group_count(parquet->file); group++) {
        is_out = false;
        array_each (condition, &reader->filter->where.all)
            is_out = is_out ||
                     (!tests_text(reader, condition) && bounds_exclude(reader, group, condition));
    }
    return is_out;
}
