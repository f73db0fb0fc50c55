#include "executor/table/reader.h"

#include "common/url.h"
#include "executor/lake/deletions.h"
#include "executor/memory_budget.h"
#include "executor/source/hive.h"
#include "executor/table/filter.h"
#include "executor/table/parquet_footer.h"

#include <stdarg.h>

/* Below this, one request for the whole file beats several for parts of it. */
#define RANGED_FILE_BYTES_MIN (32U << 20)
#define TOLERATED_FILES_MAX 20
#define WARNINGS_MAX 20

struct scan {
    const struct read_options *options;
    const struct scan_visitor *visitor;
    struct filter filter;
    struct deletions *deletions; /* NULL before the first file of a table */
    /* Of the open partition. */
    struct hive hive;
    ARRAY(struct converter) converters; /* for Parquet's text that is something else to the job */
    ARRAY(struct column) columns, verbatim;
};

void read_warn(const struct read_options *options, const char *subject, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    findings_note(options->findings, subject, "warn", "%s", buffer_text(&text));
    if (options->warnings != NULL && json_object_size(options->warnings) < WARNINGS_MAX)
        json_object_set_new(options->warnings, buffer_text(&text), json_true());
    buffer_free(&text);
}

const struct column *batch_column(const struct batch *batch, const char *name) {
    for (size_t i = 0; i < batch->column_count; i++)
        if (strcmp(batch->columns[i].field.name, name) == 0)
            return &batch->columns[i];
    return NULL;
}

const struct column *batch_verbatim(const struct batch *batch, const struct heading *heading) {
    for (size_t i = 0; i < batch->verbatim_count; i++)
        if (strcmp(batch->verbatim[i].field.name, heading->name) == 0)
            return &batch->verbatim[i];
    return batch_column(batch, heading->name);
}

/* The store's errors name the file already. */
static bool fail_in_file(const struct reader *reader, struct error *error) {
    if (strstr(error->message, url_shown(reader->partition.entry.path).text) == NULL)
        error_prefix(error, "%s", url_shown(reader->partition.entry.path).text);
    return false;
}

bool batch_fail_at(const struct batch *batch, size_t row, struct error *error) {
    struct reader *reader = batch->reader;
    return fail_in(error, "%s: %s", url_shown(reader->partition.entry.path).text,
                   reader->format->place(reader, row).text);
}

static bool choose_format(struct reader *reader, struct error *error) {
    if (!store_open(&reader->partition.entry, &reader->file, error))
        return false;
    uint8_t head[FORMAT_HEAD_BYTES];
    uint64_t size = store_size(reader->file);
    struct bytes start = {head, size < sizeof(head) ? size : sizeof(head)};
    if (!store_read(reader->file, 0, start.size, head, error))
        return false;
    reader->format = is_parquet(start) || reader->partition.entry.table != NULL ? &parquet_format
                     : is_arrow_ipc(start)                                      ? &ipc_format
                                                                                : &text_format;
    return true;
}

static bool open_reader(struct reader *reader, struct error *error) {
    if (reader->format == &frame_format)
        return frame_format.open(reader, error);
    /* The plan leaves one byte of a file that has no rows to give, so that its columns are seen. */
    if (reader->partition.end == 1 && !reader->announced) {
        store_announce(&reader->partition.entry, 0, FORMAT_HEAD_BYTES);
        parquet_footer_announce(&reader->partition.entry);
    }
    if (choose_format(reader, error))
        return reader->format->open(reader, error);
    return reader->partition.entry.table != NULL &&
           fail_as(error, error->code,
                   "%s; the table lists this file, so has its version been vacuumed?",
                   error->message);
}

static void close_reader(struct reader *reader) {
    if (reader->state != NULL)
        reader->format->close(reader);
    array_each (name, &reader->owned_names)
        free(*name);
    array_free(&reader->owned_names);
    array_free(&reader->headings);
    heading_index_free(&reader->index);
    store_close(reader->file);
    memory_claim_release();
}

static bool wants_none(const void *context, const struct heading *heading) {
    (void)context, (void)heading;
    return false;
}

bool file_is_filtered_out(const struct store_entry *entry, const json_t *spec, bool *out,
                          struct error *error) {
    struct filter filter;
    struct hive hive = hive_parse(entry);
    struct read_options options = {spec, .wants = wants_none, .findings = json_object()};
    struct reader reader = {.partition = {*entry},
                            .options = &options,
                            .hive = &hive,
                            .filter = &filter,
                            .announced = true};
    /* A file of another format fails for want of a footer, which saves a request for its head. */
    reader.format = &parquet_format;
    parquet_footer_announce(entry);
    bool ok = filter_init(&filter, spec, error) && store_open(entry, &reader.file, error) &&
              reader.format->open(&reader, error);
    *out = ok && parquet_is_filtered_out(&reader);
    close_reader(&reader);
    json_decref(options.findings);
    hive_free(&hive);
    filter_free(&filter);
    return ok;
}

static bool open_folders(struct scan *scan, const struct reader *reader, struct error *error) {
    array_each (heading, &reader->headings) {
        if (heading->origin < ORIGIN_FOLDER)
            continue;
        struct hive_column *folder = hive_find(&scan->hive, heading->name);
        if (!hive_convert(folder, heading, scan->options, error))
            return false;
        if (folder->converter.is_provisional)
            findings_add_census(scan->options->findings, (struct findings_place){""}, heading->name,
                                &folder->converter.census);
    }
    return true;
}

static struct converter *converter_for(struct scan *scan, const char *name) {
    array_each (converter, &scan->converters)
        if (converter->name == name)
            return converter;
    array_push(&scan->converters, converter_make(name, scan->options));
    return &scan->converters.items[scan->converters.count - 1];
}

/* Text in a typed file is read as a CSV cell would be, if the job takes it for something else. */
static bool convert_text(struct scan *scan, const struct batch *batch, struct column *column,
                         struct error *error) {
    if (column->field.kind != KIND_TEXT || !types_convert(scan->options->types, column->field.name))
        return true;
    struct converter *converter = converter_for(scan, column->field.name);
    size_t row;
    if (!converter_run_column(converter, column, batch->picks, &scan->filter.markers, &row, error))
        return batch_fail_at(batch, row, error);
    array_push(&scan->verbatim, *column);
    *column = converter->result.column;
    return true;
}

/* Makes the format's batch the job's: with converted text, and the folders' columns. */
static bool complete_batch(struct scan *scan, struct batch *batch, struct error *error) {
    scan->columns.count = scan->verbatim.count = 0;
    for (size_t i = 0; i < batch->verbatim_count; i++)
        array_push(&scan->verbatim, batch->verbatim[i]);
    for (size_t i = 0; i < batch->column_count; i++) {
        array_push(&scan->columns, batch->columns[i]);
        if (!convert_text(scan, batch, &scan->columns.items[i], error))
            return false;
    }
    size_t rows = picked(batch->picks, batch->picks.count - 1) + 1;
    array_each (folder, &scan->hive.columns) {
        if (folder->converter.name != NULL)
            array_push(&scan->columns, hive_repeat(&folder->converter, rows, &folder->repeated));
        if (folder->copier.name != NULL)
            array_push(&scan->verbatim, hive_repeat(&folder->copier, rows, &folder->repeated_copy));
    }
    batch->columns = scan->columns.items;
    batch->column_count = scan->columns.count;
    batch->verbatim = scan->verbatim.items;
    batch->verbatim_count = scan->verbatim.count;
    return true;
}

static void remove_only_tested(struct scan *scan, struct batch *batch) {
    array_each (heading, &batch->reader->headings) {
        if (!heading->is_only_tested || heading->is_kept)
            continue;
        size_t at = (size_t)(batch_column(batch, heading->name) - batch->columns);
        memmove(scan->columns.items + at, scan->columns.items + at + 1,
                (--batch->column_count - at) * sizeof(struct column));
    }
}

static bool visit_batches(struct scan *scan, struct reader *reader, struct error *error) {
    const struct scan_visitor *visitor = scan->visitor;
    for (;;) {
        struct batch batch = {.reader = reader};
        if (!reader->format->next(reader, &batch, error))
            return fail_in_file(reader, error);
        if (batch.picks.count == 0)
            break;
        if (!complete_batch(scan, &batch, error) || !filter_apply(&scan->filter, &batch, error))
            return false;
        remove_only_tested(scan, &batch);
        if (batch.picks.count > 0 && !visitor->batch(visitor->context, &batch, error))
            return false;
    }
    return visitor->partition_done == NULL ||
           visitor->partition_done(visitor->context, reader, error);
}

static struct reader reader_for(const json_t *partition, const struct read_options *options) {
    struct reader reader = {.partition = partition_from_json(partition), .options = options};
    const struct store_entry *entry = &reader.partition.entry;
    bool ranged = options->few_columns && entry->size >= RANGED_FILE_BYTES_MIN;
    reader.announced = entry->whole_only || (partition_is_whole(&reader.partition) && !ranged);
    return reader;
}

/* Delete files are read first, as a thread may have only one Parquet file open. */
static bool find_deletions(struct scan *scan, struct reader *reader, struct error *error) {
    if (reader->partition.entry.table == NULL)
        return true;
    reader->deletions = scan->deletions = scan->deletions ? scan->deletions : deletions_new();
    return deletions_load(scan->deletions, &reader->partition.entry, error);
}

static bool scan_partition(struct scan *scan, struct reader reader, struct error *error) {
    reader.hive = &scan->hive;
    reader.filter = &scan->filter;
    scan->hive = hive_parse(&reader.partition.entry);
    bool ok = find_deletions(scan, &reader, error) && open_reader(&reader, error) &&
                      open_folders(scan, &reader, error)
                  ? visit_batches(scan, &reader, error)
                  : fail_in_file(&reader, error);
    close_reader(&reader);
    hive_free(&scan->hive);
    array_each (converter, &scan->converters)
        column_copy_free(&converter->result);
    scan->converters.count = 0;
    return ok;
}

static void scan_free(struct scan *scan) {
    filter_free(&scan->filter);
    deletions_free(scan->deletions);
    array_free(&scan->converters);
    array_free(&scan->columns);
    array_free(&scan->verbatim);
}

bool scan_frame(struct bytes partition, const struct read_options *options,
                const struct scan_visitor *visitor, struct error *error) {
    struct scan scan = {.options = options, .visitor = visitor};
    struct reader reader = {&frame_format, {{"the frame"}}, options, .frame = partition};
    bool ok =
        filter_init(&scan.filter, options->spec, error) && scan_partition(&scan, reader, error);
    scan_free(&scan);
    return ok;
}

bool scan_share(const json_t *share, const struct read_options *options,
                const struct scan_visitor *visitor, struct error *error) {
    struct scan scan = {.options = options, .visitor = visitor};
    bool ok = filter_init(&scan.filter, options->spec, error);
    for (size_t i = 0; ok && i < json_array_size(share); i++) {
        struct reader reader = reader_for(json_array_get(share, i), options);
        if (reader.announced)
            store_announce(&reader.partition.entry, 0, STORE_TO_END);
    }
    for (size_t i = 0, failures = 0; ok && i < json_array_size(share); i++) {
        uint64_t refusals = memory_refusal_count();
        ok = scan_partition(&scan, reader_for(json_array_get(share, i), options), error);
        bool is_files_fault = !ok && memory_refusal_count() == refusals;
        if (is_files_fault && options->is_tolerant && failures++ < TOLERATED_FILES_MAX) {
            findings_note(options->findings,
                          partition_from_json(json_array_get(share, i)).entry.path, "problem", "%s",
                          error->message);
            ok = true;
        }
    }
    scan_free(&scan);
    return ok;
}
