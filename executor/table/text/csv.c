/* CSV and TSV: Arrow splits a block into cells, and converters give them their types. */
#include "common/url.h"
#include "executor/table/text/text_reader.h"

#include <inttypes.h>

struct misfit {
    size_t offset, fields;
};

struct csv {
    ARRAY(struct converter) converters; /* the wanted columns, and then the verbatim ones */
    size_t wanted_count;
    ARRAY(struct column) columns;
    ARRAY(struct bytes) cells;
    ARRAY(bool) quoted;
    struct cell_batch batch;
    struct markers markers;
    ARRAY(struct misfit) misfits;
};

static void add_converter(struct text_reader *text, size_t index, bool is_verbatim) {
    struct csv *csv = text->state;
    struct converter converter =
        converter_make(text->reader->headings.items[index].name, text->reader->options);
    converter.is_verbatim = is_verbatim;
    converter.dialect = &text->dialect;
    converter.index = index;
    array_push(&csv->converters, converter);
}

static void note_layout(const struct text_reader *text) {
    const struct reader *reader = text->reader;
    const struct dialect *dialect = &text->dialect;
    struct shown_url file = url_shown(reader->partition.entry.path);
    if (dialect->title_lines > 0)
        findings_note(reader->options->findings, "title", "say",
                      "%s: skipping %" PRIu64 " line%s above the table", file.text,
                      dialect->title_lines, plural(dialect->title_lines));
    if (dialect->has_row_names && dialect->header.data[0] != '"')
        read_warn(reader->options, "row names",
                  "%s: the header has a name too few, so the first field of each row is taken for "
                  "its name, as R writes it",
                  file.text);
    if (reader->headings.count > 0 && strcmp(reader->headings.items[0].name, "Unnamed: 0") == 0 &&
        read_wants(reader->options, reader->headings.items))
        findings_note(reader->options->findings, "index", "warn",
                      "%s: the first column has no name; if it only numbers the rows, use --drop "
                      "\"Unnamed: 0\"",
                      file.text);
}

static void list_columns(struct text_reader *text) {
    struct dialect *dialect = &text->dialect;
    struct reader *reader = text->reader;
    size_t named = dialect->names.count;
    reader->has_invented_names = json_get_bool(reader->options->spec, "no-header");
    /* A model may need a last column in which the first rows happen to have nothing. */
    while (reader->has_invented_names && dialect->keeps_empty_rows &&
           dialect->names.count < dialect->width)
        array_push(&dialect->names, xasprintf("f%zu", dialect->names.count));
    for (size_t i = 0; i < dialect->names.count; i++) {
        enum column_origin origin = i >= named                         ? ORIGIN_SPARE
                                    : i == 0 && dialect->has_row_names ? ORIGIN_INDEX
                                                                       : ORIGIN_FILE;
        array_push(&reader->headings, (struct heading){dialect->names.items[i], origin});
    }
}

static bool open_csv(struct text_reader *text, struct error *error) {
    struct csv *csv = text->state = NEW(struct csv);
    struct reader *reader = text->reader;
    const struct read_options *options = reader->options;
    text->dialect.keeps_empty_rows = options->keeps_empty_rows;
    if (!dialect_sniff(&text->dialect, options->spec, error))
        return false;
    csv->markers = markers_make(json_object_get(options->spec, "missing"));
    list_columns(text);
    if (!reader_choose_columns(reader, error))
        return false;
    for (size_t i = 0; i < text->dialect.names.count; i++)
        if (reader->headings.items[i].is_wanted)
            add_converter(text, i, false);
    csv->wanted_count = csv->converters.count;
    for (size_t i = 0; i < text->dialect.names.count; i++)
        if (reader->headings.items[i].is_kept)
            add_converter(text, i, true);
    note_layout(text);
    return true;
}

static void on_misfit(void *context, size_t offset, size_t fields) {
    array_push(&((struct csv *)context)->misfits, (struct misfit){offset, fields});
}

/* Arrow leaves these rows out, so our rows must lose them too. */
static bool remove_misfits(struct text_reader *text, struct error *error) {
    const struct csv *csv = text->state;
    size_t kept = 0, next = 0;
    for (size_t row = 0; row < text->rows.count; row++) {
        size_t offset = (size_t)(text->rows.items[row].data - text->source.window.data);
        if (next < csv->misfits.count && csv->misfits.items[next].offset == offset) {
            size_t fields = csv->misfits.items[next++].fields;
            error_set(error, ERROR_FAILED, "\"%s\" has %zu field%s, but the other rows have %zu",
                      example_make(0, text->rows.items[row]).text, fields, plural(fields),
                      text->dialect.width);
            if (!text_reject_row(text, row, error))
                return false;
            text->bad_rows.items[row] = false;
        } else {
            text->rows.items[kept] = text->rows.items[row];
            text->row_lines.items[kept++] = text->row_lines.items[row];
        }
    }
    text->rows.count = text->row_lines.count = kept;
    return true;
}

/* Past the last name, the first rows had only empty fields. */
static bool check_unnamed(struct text_reader *text, const struct arrow_csv *parsed,
                          struct error *error) {
    struct csv *csv = text->state;
    for (size_t column = text->dialect.names.count; column < text->dialect.width; column++) {
        arrow_csv_column(parsed, column, csv->cells.items, csv->quoted.items);
        for (size_t row = 0; row < text->rows.count; row++) {
            if (token_trim(csv->cells.items[row]).size == 0)
                continue;
            error_set(error, ERROR_FAILED, "field %zu has a value, but no name in the header",
                      column + 1);
            if (!text_reject_row(text, row, error))
                return false;
        }
    }
    return true;
}

static bool starts_with_total(const struct text_reader *text, size_t row) {
    static const char *const words[] = {"totals", "total", "grand total", "sum"};
    struct cells cells = {0};
    size_t count = record_split(text->dialect.syntax, text->rows.items[row], &cells), first = 0;
    while (first + 1 < count && cells.items.items[first].size == 0)
        first++;
    struct bytes cell = cells.items.items[first];
    array_free(&cells.items);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text_take(&cell, words[i]))
            return cell.size == 0 || (cell.size == 1 && cell.data[0] == ':');
    return false;
}

/* A spreadsheet's last row of sums would otherwise be trained on. */
static bool check_totals(struct text_reader *text, struct error *error) {
    size_t last = text->rows.count - 1;
    if (!text->is_last_block || text->source.end < store_size(text->source.file) ||
        text->rows.count < 2 || !starts_with_total(text, last))
        return true;
    for (size_t row = 0; row < last; row++)
        if (starts_with_total(text, row))
            return true;
    error_set(error, ERROR_FAILED, "the last row holds totals, not data; remove it");
    return text_reject_row(text, last, error);
}

static bool convert_columns(struct text_reader *text, const struct arrow_csv *parsed,
                            struct error *error) {
    struct csv *csv = text->state;
    struct cell_batch *batch = &csv->batch;
    batch->count = text->rows.count;
    batch->cells = csv->cells.items;
    batch->quoted = csv->quoted.items;
    batch->lines = text->row_lines.items;
    batch->markers = &csv->markers;
    batch->bad_rows = text->bad_rows.items;
    csv->columns.count = 0;
    array_each (converter, &csv->converters) {
        arrow_csv_column(parsed, converter->index, batch->cells, csv->quoted.items);
        if (!converter_run(converter, batch, error))
            return text_fail_at(text, batch->failed_row, error);
        array_push(&csv->columns, converter->result.column);
    }
    return true;
}

static bool convert_csv(struct text_reader *text, struct batch *batch, struct error *error) {
    struct csv *csv = text->state;
    struct arrow_csv *parsed = NULL;
    csv->misfits.count = 0;
    array_reserve(&csv->cells, text->rows.count);
    array_reserve(&csv->quoted, text->rows.count);
    struct bytes block = {text->source.window.data, text->block_size};
    bool ok = arrow_csv_parse(text->dialect.syntax, text->dialect.width, block, on_misfit, csv,
                              &parsed, error) &&
              remove_misfits(text, error);
    if (ok && arrow_csv_rows(parsed) != text->rows.count)
        ok = fail(error, "its quotes leave unclear where rows end");
    ok = ok && (text->rows.count == 0 ||
                (check_unnamed(text, parsed, error) && check_totals(text, error) &&
                 convert_columns(text, parsed, error)));
    arrow_csv_free(parsed);
    batch->columns = csv->columns.items;
    batch->column_count = csv->wanted_count;
    batch->verbatim_count = csv->converters.count - csv->wanted_count;
    batch->verbatim = batch->verbatim_count > 0 && csv->columns.count > 0
                          ? csv->columns.items + csv->wanted_count
                          : NULL;
    return ok;
}

static void finish_csv(struct text_reader *text) {
    struct csv *csv = text->state;
    const struct reader *reader = text->reader;
    struct shown_url file = url_shown(reader->partition.entry.path);
    struct findings_place place = {file.text,
                                   source_is_plain(&text->source) ? reader->partition.begin : 0};
    for (size_t i = 0; i < csv->wanted_count; i++)
        if (csv->converters.items[i].is_provisional)
            findings_add_census(reader->options->findings, place, csv->converters.items[i].name,
                                &csv->converters.items[i].census);
}

static void close_csv(struct text_reader *text) {
    struct csv *csv = text->state;
    array_each (converter, &csv->converters)
        column_copy_free(&converter->result);
    array_free(&csv->converters);
    array_free(&csv->columns);
    array_free(&csv->cells);
    array_free(&csv->quoted);
    array_free(&csv->misfits);
    cell_batch_free(&csv->batch);
    markers_free(&csv->markers);
    free(csv);
}

const struct text_kind csv_kind = {open_csv, convert_csv, finish_csv, close_csv};
