#include "worker/table/reader.h"

#include "common/url.h"
#include "worker/table/dictionary.h"
#include "worker/table/filter.h"
#include "worker/table/hive.h"

/* Below this, one request for the whole file beats several for parts of it. */
#define RANGED_FILE_BYTES_MIN (32U << 20)
#define TOLERATED_FILES_MAX 20

struct scan {
    const struct read_options *asked;
    struct read_options options; /* those, also wanting the columns that the filter tests */
    const struct scan_visitor *visitor;
    struct filter filter;
    struct hive hive; /* of the open partition; only the wanted columns have a converter */
    ARRAY(struct column) columns; /* the format's, and then the folders' */
};

const struct column *batch_column(const struct batch *batch, const char *name) {
    for (size_t i = 0; i < batch->column_count; i++)
        if (strcmp(batch->columns[i].field.name, name) == 0)
            return &batch->columns[i];
    return NULL;
}

const struct column *batch_verbatim(const struct batch *batch, const char *name) {
    for (size_t i = 0; i < batch->verbatim_count; i++)
        if (strcmp(batch->verbatim[i].field.name, name) == 0)
            return &batch->verbatim[i];
    return batch_column(batch, name);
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

bool batch_fail_absent(const struct batch *batch, const char *name, struct error *error) {
    enum { SHOWN_MAX = 12 };
    const struct reader *reader = batch->reader;
    struct nearest search = {.wanted = name};
    struct buffer hint = {0};
    array_each (other, &reader->names)
        nearest_offer(&search, *other);
    if (search.best != NULL) {
        buffer_printf(&hint, "; did you mean \"%s\"?", search.best);
    } else {
        for (size_t i = 0; i < reader->names.count && i < SHOWN_MAX; i++)
            buffer_printf(&hint, "%s\"%s\"", i ? ", " : "; it has ", reader->names.items[i]);
        if (reader->names.count > SHOWN_MAX)
            buffer_printf(&hint, " and %zu more", reader->names.count - SHOWN_MAX);
    }
    error_set(error, ERROR_FAILED, "%s has no column \"%s\"%s",
              url_shown(reader->partition.entry.path).text, name, buffer_text(&hint));
    buffer_free(&hint);
    return false;
}

static bool check_names(const struct reader *reader, struct error *error) {
    struct dictionary seen = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < reader->names.count; i++) {
        const char *name = reader->names.items[i];
        size_t count = dictionary_count(&seen);
        if (!utf8_is_valid(bytes_of_text(name)))
            ok = fail(error, "the name of column %zu is not UTF-8", i + 1);
        else if (read_wants(reader->options, name) &&
                 dictionary_add(&seen, bytes_of_text(name)) < count)
            ok = fail(error, "two columns are named \"%s\": rename one, or --drop both", name);
    }
    dictionary_free(&seen);
    return ok;
}

static bool open_reader(struct reader *reader, struct error *error) {
    if (!store_open(&reader->partition.entry, &reader->file, error))
        return false;
    uint8_t head[FORMAT_HEAD_BYTES];
    uint64_t size = store_size(reader->file);
    struct bytes start = {head, size < sizeof(head) ? size : sizeof(head)};
    if (!store_read(reader->file, 0, start.size, head, error))
        return false;
    reader->format = is_parquet(start) ? &parquet_format : &text_format;
    return reader->format->open(reader, error) && check_names(reader, error);
}

static bool scan_wants(const void *context, const char *name) {
    const struct scan *scan = context;
    return read_wants(scan->asked, name) || filter_tests(&scan->filter, name);
}

static bool has_name(const struct reader *reader, const char *name) {
    for (size_t i = 0; i < reader->names.count; i++)
        if (strcmp(reader->names.items[i], name) == 0)
            return true;
    return false;
}

/* A file's own column wins over a folder's, and an inner folder over an outer one. */
static bool open_folders(struct scan *scan, struct reader *reader, struct error *error) {
    const struct read_options *options = reader->options;
    for (size_t i = scan->hive.columns.count; i-- > 0;) {
        struct hive_column *column = &scan->hive.columns.items[i];
        bool is_kept = json_has_text(options->verbatim, column->name);
        bool is_wanted = is_kept || read_wants(options, column->name);
        bool is_named = is_kept || options->few_columns ||
                        filter_tests(&scan->filter, column->name) ||
                        json_object_get(options->types, column->name) != NULL;
        if (has_name(reader, column->name) || (column->is_typed && !is_named))
            continue;
        array_push(&reader->names, column->name);
        if (is_wanted && !hive_convert(column, options, error))
            return false;
        if (is_wanted && column->converter.is_provisional)
            findings_add_census(options->findings, (struct findings_place){""}, column->name,
                                &column->converter.census);
    }
    return true;
}

static void add_folders(struct scan *scan, struct batch *batch) {
    if (scan->hive.columns.count == 0)
        return;
    scan->columns.count = 0;
    for (size_t i = 0; i < batch->column_count; i++)
        array_push(&scan->columns, batch->columns[i]);
    size_t rows = picked(batch->picks, batch->picks.count - 1) + 1;
    array_each (column, &scan->hive.columns)
        if (column->converter.name != NULL)
            array_push(&scan->columns, hive_repeat(column, rows));
    batch->columns = scan->columns.items;
    batch->column_count = scan->columns.count;
}

static bool visit_batches(struct scan *scan, struct reader *reader, struct error *error) {
    const struct scan_visitor *visitor = scan->visitor;
    for (;;) {
        struct batch batch = {.reader = reader};
        if (!reader->format->next(reader, &batch, error))
            return fail_in_file(reader, error);
        if (batch.picks.count == 0)
            break;
        add_folders(scan, &batch);
        if (!filter_apply(&scan->filter, &batch, error) ||
            (batch.picks.count > 0 && !visitor->batch(visitor->context, &batch, error)))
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

static bool scan_partition(struct scan *scan, const json_t *partition, struct error *error) {
    struct reader reader = reader_for(partition, &scan->options);
    reader.filter = &scan->filter;
    scan->hive = hive_parse(&reader.partition.entry);
    bool ok = open_reader(&reader, error) && open_folders(scan, &reader, error)
                  ? visit_batches(scan, &reader, error)
                  : fail_in_file(&reader, error);
    if (reader.format != NULL)
        reader.format->close(&reader);
    hive_free(&scan->hive);
    array_free(&reader.names);
    store_close(reader.file);
    return ok;
}

bool scan_share(const json_t *share, const struct read_options *options,
                const struct scan_visitor *visitor, struct error *error) {
    struct scan scan = {.asked = options, .options = *options, .visitor = visitor};
    scan.options.wants = scan_wants;
    scan.options.context = &scan;
    bool ok = filter_init(&scan.filter, options->spec, error);
    for (size_t i = 0; ok && i < json_array_size(share); i++) {
        struct reader reader = reader_for(json_array_get(share, i), options);
        if (reader.announced)
            store_announce(&reader.partition.entry, 0, STORE_TO_END);
    }
    for (size_t i = 0, failures = 0; ok && i < json_array_size(share); i++) {
        ok = scan_partition(&scan, json_array_get(share, i), error);
        if (!ok && options->is_tolerant && failures++ < TOLERATED_FILES_MAX) {
            findings_note(options->findings,
                          partition_from_json(json_array_get(share, i)).entry.path, "problem", "%s",
                          error->message);
            ok = true;
        }
    }
    filter_free(&scan.filter);
    array_free(&scan.columns);
    return ok;
}
