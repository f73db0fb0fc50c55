#include "worker/table/reader.h"

#include "common/url.h"
#include "worker/table/dictionary.h"

/* Below this, one request for the whole file beats several for parts of it. */
#define RANGED_FILE_BYTES_MIN (32U << 20)

static const struct format *const formats[] = {&parquet_format};

const struct column *batch_column(const struct batch *batch, const char *name) {
    for (size_t i = 0; i < batch->column_count; i++)
        if (strcmp(batch->columns[i].field.name, name) == 0)
            return &batch->columns[i];
    return NULL;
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
    for (size_t i = 0; i < COUNT_OF(formats) && reader->format == NULL; i++)
        if (formats[i]->recognises(start))
            reader->format = formats[i];
    if (reader->format == NULL)
        return fail(error, "not a Parquet file");
    return reader->format->open(reader, error) && check_names(reader, error);
}

static bool visit_batches(struct reader *reader, const struct scan_visitor *visitor,
                          struct error *error) {
    for (;;) {
        struct batch batch = {.reader = reader};
        if (!reader->format->next(reader, &batch, error))
            return fail_in_file(reader, error);
        if (batch.picks.count == 0)
            break;
        if (!visitor->batch(visitor->context, &batch, error))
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

bool scan_share(const json_t *share, const struct read_options *options,
                const struct scan_visitor *visitor, struct error *error) {
    for (size_t i = 0; i < json_array_size(share); i++) {
        struct reader reader = reader_for(json_array_get(share, i), options);
        if (reader.announced)
            store_announce(&reader.partition.entry, 0, STORE_TO_END);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(share); i++) {
        struct reader reader = reader_for(json_array_get(share, i), options);
        ok = open_reader(&reader, error) ? visit_batches(&reader, visitor, error)
                                         : fail_in_file(&reader, error);
        if (reader.format != NULL)
            reader.format->close(&reader);
        array_free(&reader.names);
        store_close(reader.file);
    }
    return ok;
}

/* Parquet files state their types, so there is nothing to settle. */
bool formats_settle(const json_t *findings, const struct read_options *options, json_t **types,
                    struct error *error) {
    (void)findings, (void)options, (void)error;
    *types = NULL;
    return true;
}
