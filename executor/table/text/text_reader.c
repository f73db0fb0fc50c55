#include "executor/table/text/text_reader.h"

#include "common/url.h"
#include "executor/memory_budget.h"
#include "proto/job_options.h"

#include <inttypes.h>
#include <sys/param.h>

/* A block should fit the processor's cache, but a batch of few rows is costly further on. */
#define BLOCK_BYTES_MIN (1U << 20)
#define BLOCK_BYTES_MAX (8U << 20)
#define BLOCK_ROWS_WANTED 1024
#define BLOCK_ROWS_MAX 32768
/* When memory is short, a block is smaller, and takes at most this part of the room. */
#define ROOM_PARTS 4
/* Text is held as it was read, parsed, converted and kept, and a cell also as numbers. */
#define TEXT_COPIES 5
#define CELL_BYTES 20
/* A cell with its separator, or an entry of LIBSVM, is no shorter. */
#define CELL_TEXT_BYTES_MIN 2
/* What is known of a column takes this much, however few its rows are. */
#define COLUMN_BYTES 1024
/* Hive parts fields by byte 1, and the elements within them by 2 and 3. */
#define HIVE_DELIMITER_MAX 3
#define CUT_WINDOW_BYTES (256U << 10)
/* Further into a file than this, a message gives the byte rather than count the lines before. */
#define COUNTED_BYTES_MAX (256U << 20)

/* A file is CSV, whatever it looks like, if its first line has the separator that a flag names. */
static bool has_named_separator(struct bytes head, const json_t *spec) {
    size_t size = 0;
    while (size < head.size && head.data[size] != '\n' && head.data[size] != '\0')
        size++;
    return size > 0 && spec_separator(spec) != '\0' &&
           memchr(head.data, spec_separator(spec), size) != NULL &&
           (size == head.size || head.data[size] == '\n');
}

static bool check_is_text(struct bytes head, struct error *error) {
    static const char *const signs[][2] = {
        {"PAR1", "it is a compressed Parquet file; unpack it"},
        {"PK\x03\x04", "it is a zip archive or an Excel workbook; unpack it, or save it as CSV"},
        {"\xd0\xcf\x11\xe0", "it is an Excel workbook; save it as CSV"},
        {"BZh91AY", "it is compressed with bzip2; use gzip or zstd"},
        {"\xfd"
         "7zXZ",
         "it is compressed with xz; use gzip or zstd"},
        {"ARROW1", "it is a compressed Arrow or Feather file; unpack it"},
        {"\xff\xfe", "it is UTF-16 text; say --encoding utf-16"},
        {"\xfe\xff", "it is UTF-16 text; say --encoding utf-16"},
        {"{\"", "it is JSON; save it as CSV or Parquet"},
        {"[{", "it is JSON; save it as CSV or Parquet"},
        {"<?xml", "it is XML; save it as CSV or Parquet"},
        {"<!DOCTYPE", "it is a web page, not a table"},
        {"<html", "it is a web page, not a table"},
        {"version https://git-lfs", "it is a Git LFS pointer; run `git lfs pull`"},
    };
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (text_take(&(struct bytes){head.data, head.size}, signs[i][0]))
            return fail(error, "%s", signs[i][1]);
    size_t controls = 0;
    for (size_t i = 0; i < head.size; i++)
        controls += (head.data[i] > HIVE_DELIMITER_MAX && head.data[i] < '\t') ||
                    (head.data[i] > '\r' && head.data[i] < 0x1a);
    bool starts_with_zero = head.size > 1 && (head.data[0] == 0 || head.data[1] == 0);
    return (controls * 50 <= head.size && !starts_with_zero) ||
           fail(error,
                "it is not a Parquet file, and not CSV or LIBSVM text in UTF-8 (see --encoding)");
}

/* Where the records at or after `position` start. Both neighbours of a cut ask this. */
static bool find_cut(struct text_reader *text, uint64_t position, uint64_t *cut,
                     struct error *error) {
    struct source *source = &text->source;
    uint64_t size = store_size(source->file), first = text->dialect.data_start;
    *cut = position <= first ? first : size;
    if (position <= first || position >= size)
        return true;
    source_seek(source, position - 1, size);
    if (!source_fill(source,
                     text->dialect.head.size > CUT_WINDOW_BYTES ? text->dialect.head.size
                                                                : CUT_WINDOW_BYTES,
                     error))
        return false;
    size_t start;
    while ((start = records_find_start(text->dialect.syntax, text->dialect.width,
                                       buffer_bytes(&source->window), source->at_end)) == SIZE_MAX)
        if (!source_grow(source, error))
            return false;
    *cut = position - 1 + start;
    return true;
}

static bool fail_to_cut(struct error *error) {
    return fail(error, "a quoted value is never closed, or has so many lines that the file cannot "
                       "be shared among workers; a gzipped file is read by one worker");
}

static bool enter_partition(struct text_reader *text, struct error *error) {
    const struct partition *partition = &text->reader->partition;
    struct source *source = &text->source;
    bool is_whole = partition_is_whole(partition) || !source_is_plain(source);
    uint64_t end = store_size(source->file);
    text->begin = text->dialect.data_start;
    text->lines = is_whole || partition->begin == 0 ? text->dialect.lines_above_data : 0;
    if (is_whole) {
        store_announce(&partition->entry, 0, STORE_TO_END);
        source_drop(source, text->begin);
        return true;
    }
    /* The far end first, so that we need not wait for all between to arrive. */
    if (!find_cut(text, partition->end, &end, error))
        return false;
    uint64_t from = partition->begin > 0 ? partition->begin - 1 : 0;
    store_announce(&partition->entry, from, end > from ? end - from : 0);
    if (!find_cut(text, partition->begin, &text->begin, error))
        return false;
    source_seek(source, text->begin, end);
    return text->begin <= end || fail_to_cut(error);
}

static bool open_text(struct reader *reader, struct error *error) {
    struct text_reader *text = reader->state = NEW(struct text_reader);
    const struct read_options *options = reader->options;
    struct source *source = &text->source;
    text->reader = reader;
    if (!source_open(source, reader->file, json_get_text(options->spec, "encoding"), error))
        return false;
    if (!source_is_plain(source) && !partition_is_whole(&reader->partition) &&
        !partition_holds_middle(&reader->partition))
        return true;
    if (options->findings != NULL)
        store_keep(reader->file);
    if (!source_fill(source, FORMAT_HEAD_BYTES, error))
        return false;
    bool is_csv = has_named_separator(buffer_bytes(&source->window), options->spec);
    if ((!is_csv && !check_is_text(buffer_bytes(&source->window), error)) ||
        !dialect_read_head(&text->dialect, source, error))
        return false;
    is_csv = is_csv || !libsvm_recognises(dialect_head(&text->dialect));
    text->kind = is_csv ? &csv_kind : &libsvm_kind;
    return text->kind->open(text, error) && enter_partition(text, error);
}

static struct short_text place(struct reader *reader, size_t row) {
    struct text_reader *text = reader->state;
    uint64_t before = 0;
    struct error unreadable;
    struct short_text place;
    bool is_known = reader->partition.begin == 0 || !source_is_plain(&text->source);
    if (!is_known && text->begin <= COUNTED_BYTES_MAX) {
        store_announce(&reader->partition.entry, 0, text->begin);
        is_known = source_count_lines(&text->source, text->begin, &before, &unreadable);
    }
    uint64_t byte =
        text->source.offset + (uint64_t)(text->rows.items[row].data - text->source.window.data);
    snprintf(place.text, sizeof(place.text), "%s %" PRIu64, is_known ? "line" : "byte",
             is_known ? before + text->row_lines.items[row] : byte);
    return place;
}

bool text_fail_at(struct text_reader *text, size_t row, struct error *error) {
    return fail_in(error, "%s", place(text->reader, row).text);
}

bool text_reject_row(struct text_reader *text, size_t row, struct error *error) {
    const struct read_options *options = text->reader->options;
    text->bad_rows.items[row] = true;
    if (json_get_bool(options->spec, "drop-bad-rows"))
        return true;
    if (options->is_tolerant && findings_have_note(options->findings, "rows"))
        return true;
    if (options->findings != NULL)
        error_set(error, ERROR_FAILED, "%s; --drop-bad-rows drops such rows", error->message);
    text_fail_at(text, row, error);
    if (options->is_tolerant)
        findings_note(options->findings, "rows", "problem", "%s: %s",
                      url_shown(text->reader->partition.entry.path).text, error->message);
    return options->is_tolerant;
}

/* A row as wide as the table, whose cells are all missing. A rule of dashes is not one. */
static bool is_empty_row(const struct dialect *dialect, struct bytes row) {
    struct cells cells = {0};
    bool is_row = record_split(dialect->syntax, row, &cells) == dialect->width;
    array_each (cell, &cells.items)
        is_row &= token_read(*cell, 0).class <= TOKEN_GAP;
    array_free(&cells.items);
    return is_row;
}

static bool is_skipped(const struct dialect *dialect, struct bytes row) {
    if (dialect->syntax.keeps_empty_lines)
        return false;
    if (record_is_blank(dialect->syntax, row))
        return !dialect->keeps_empty_rows || !is_empty_row(dialect, row);
    /* Files that were joined end to end repeat their header. */
    return bytes_equal(row, dialect->header) ||
           (dialect->has_comments && token_trim(row).data[0] == '#');
}

static bool add_row(struct text_reader *text, struct record_extent record, struct error *error) {
    uint8_t *start = text->source.window.data + text->block_size;
    struct bytes row = {start, record.text_size};
    const struct dialect *dialect = &text->dialect;
    if (is_skipped(dialect, row)) {
        memset(start, '\n', record.size); /* Arrow then skips it too. */
        return true;
    }
    array_push(&text->rows, row);
    array_push(&text->row_lines, text->lines + 1);
    if (record.has_spaced_quote)
        record_mend_quotes(dialect->syntax, start, row.size);
    if (!record.is_runaway)
        return true;
    if (text->source.end < store_size(text->source.file) && record.size == record.text_size)
        fail_to_cut(error);
    else
        error_set(error, ERROR_FAILED,
                  "a quote opens here, and is not closed at the end of a field");
    return text_fail_at(text, text->rows.count - 1, error);
}

static size_t choose_block_bytes(const struct text_reader *text) {
    size_t wanted =
        text->dialect.sample.count > 0 ? text->dialect.sample.items[0].size * BLOCK_ROWS_WANTED : 0;
    wanted = MIN(MAX(wanted, BLOCK_BYTES_MIN), BLOCK_BYTES_MAX);
    uint64_t fitting =
        memory_room() / ROOM_PARTS / (TEXT_COPIES + CELL_BYTES / CELL_TEXT_BYTES_MIN);
    return MAX(1, MIN(wanted, fitting));
}

/* Only a row that is longer than a block can need more than there is. The buffers of the block
 * before stay during a wait, but they are smaller than what is waited for. */
static bool claim_block(const struct text_reader *text, struct error *error) {
    const struct reader *reader = text->reader;
    uint64_t cells = reader->is_sparse ? text->block_size / CELL_TEXT_BYTES_MIN / 2
                                       : text->rows.count * text->dialect.width;
    uint64_t bytes = reader->options->visitor_bytes + text->dialect.head.size +
                     text->source.window.size + text->block_size * (TEXT_COPIES - 1) +
                     cells * CELL_BYTES + text->dialect.width * COLUMN_BYTES;
    if (!memory_check(bytes, error, "reading rows of %s",
                      format_bytes(text->block_size / MAX(text->rows.count, 1)).text))
        return false;
    /* With some to spare, as the next block may be a little larger. */
    if (!memory_claim_try(bytes))
        memory_claim_wait(MIN(bytes + bytes / 8, memory_room()));
    return true;
}

/* Leaves no rows only at the end of the partition. */
static bool read_block(struct text_reader *text, struct error *error) {
    struct source *source = &text->source;
    size_t wanted = choose_block_bytes(text), rows_max = text->reader->options->batch_rows_max;
    rows_max = rows_max > 0 ? MIN(rows_max, BLOCK_ROWS_MAX) : BLOCK_ROWS_MAX;
    text->rows.count = text->row_lines.count = 0;
    while (text->rows.count == 0 && !text->is_last_block) {
        source_drop(source, text->block_size);
        text->block_size = 0;
        if (!source_fill(source, wanted, error))
            return false;
        while (text->rows.count < rows_max && text->block_size < MIN(source->window.size, wanted)) {
            struct bytes rest = {source->window.data + text->block_size,
                                 source->window.size - text->block_size};
            struct record_extent record = record_scan(text->dialect.syntax, rest, source->at_end);
            if (record.size == 0)
                break;
            if (!add_row(text, record, error))
                return false;
            text->block_size += record.size;
            text->lines += record.lines;
        }
        text->is_last_block = source->at_end && text->block_size == source->window.size;
        if (text->block_size == 0 && !text->is_last_block && !source_grow(source, error))
            return false;
    }
    memset(array_reserve(&text->bad_rows, text->rows.count + 1), 0, text->rows.count);
    return text->rows.count == 0 || claim_block(text, error);
}

static void finish(struct text_reader *text) {
    struct reader *reader = text->reader;
    if (reader->options->findings == NULL)
        return;
    if (text->kind->finish != NULL)
        text->kind->finish(text);
    if (source_is_plain(&text->source) && reader->partition.end < reader->partition.entry.size)
        findings_add_lines(reader->options->findings,
                           (struct findings_place){url_shown(reader->partition.entry.path).text,
                                                   reader->partition.begin},
                           text->lines);
}

static bool next_batch(struct reader *reader, struct batch *batch, struct error *error) {
    struct text_reader *text = reader->state;
    for (text->picks.count = 0; text->kind != NULL && text->picks.count == 0;) {
        if (!read_block(text, error))
            return false;
        size_t rows = text->rows.count;
        if (rows == 0) {
            finish(text);
            return true;
        }
        if (!text->kind->convert(text, batch, error))
            return false;
        for (uint32_t row = 0; row < text->rows.count; row++)
            if (!text->bad_rows.items[row])
                array_push(&text->picks, row);
        reader->dropped_rows += rows - text->picks.count;
    }
    batch->picks = (struct picks){text->picks.count < text->rows.count ? text->picks.items : NULL,
                                  text->picks.count};
    return true;
}

static void close_text(struct reader *reader) {
    struct text_reader *text = reader->state;
    if (text->kind != NULL)
        text->kind->close(text);
    source_close(&text->source);
    dialect_free(&text->dialect);
    array_free(&text->rows);
    array_free(&text->row_lines);
    array_free(&text->bad_rows);
    array_free(&text->picks);
    free(text);
}

const struct format text_format = {open_text, next_batch, place, close_text};
