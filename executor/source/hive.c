#include "executor/source/hive.h"

#include "common/url.h"

#include <curl/curl.h>

static char *unescape(const char *text, size_t size) {
    if (size == 0)
        return xstrdup("");
    char *decoded = curl_easy_unescape(NULL, text, (int)size, NULL);
    char *copy = utf8_is_valid(bytes_of_text(decoded)) ? xstrdup(decoded) : xstrndup(text, size);
    curl_free(decoded);
    return copy;
}

struct hive hive_parse(const struct store_entry *entry) {
    struct hive hive = {0};
    /* A table's folders mean nothing: its log has the values. */
    const char *end = entry->table != NULL ? entry->path : url_query(entry->path);
    for (const char *folder = entry->path, *slash;
         (slash = memchr(folder, '/', (size_t)(end - folder))); folder = slash + 1) {
        const char *equals = memchr(folder, '=', (size_t)(slash - folder));
        if (equals == NULL || equals == folder)
            continue;
        struct hive_column column = {unescape(folder, (size_t)(equals - folder)),
                                     unescape(equals + 1, (size_t)(slash - equals - 1)),
                                     .is_given = folder < entry->path + entry->root_size};
        column.is_null = strcmp(column.value, "__HIVE_DEFAULT_PARTITION__") == 0;
        if (column.is_null)
            column.value[0] = '\0';
        array_push(&hive.columns, column);
    }
    return hive;
}

void hive_free(struct hive *hive) {
    array_each (column, &hive->columns) {
        free(column->name);
        free(column->value);
        column_copy_free(&column->converter.result);
        column_copy_free(&column->copier.result);
        column_copy_free(&column->repeated);
        column_copy_free(&column->repeated_copy);
    }
    array_free(&hive->columns);
}

struct hive_column *hive_find(const struct hive *hive, const char *name) {
    struct hive_column *exact = NULL, *alike = NULL;
    array_each (column, &hive->columns) {
        exact = strcmp(column->name, name) == 0 ? column : exact;
        alike = strcasecmp(column->name, name) == 0 ? column : alike;
    }
    return exact != NULL ? exact : alike;
}

static bool run_converter(const struct hive_column *column, struct converter *converter,
                          struct error *error) {
    struct markers markers = markers_make(json_object_get(converter->options->spec, "missing"));
    struct bytes cell = bytes_of_text(column->value);
    struct cell_batch batch = {.count = 1,
                               .cells = &cell,
                               .quoted = &(bool){!column->is_null},
                               .lines = &(uint64_t){0},
                               .markers = &markers,
                               .bad_rows = &(bool){false}};
    converter->census.is_lenient = true;
    converter->drops_bad_rows = false;
    bool ok = converter_run(converter, &batch, error);
    cell_batch_free(&batch);
    markers_free(&markers);
    return ok;
}

bool hive_convert(struct hive_column *column, const struct heading *heading,
                  const struct read_options *options, struct error *error) {
    if (heading->is_wanted)
        column->converter = converter_make(heading->name, options);
    if (heading->is_kept)
        column->copier = converter_make(heading->name, options);
    column->copier.is_verbatim = true;
    return (!heading->is_wanted || run_converter(column, &column->converter, error)) &&
           (!heading->is_kept || run_converter(column, &column->copier, error));
}

struct column hive_repeat(const struct converter *converter, size_t rows,
                          struct column_copy *room) {
    uint32_t *zeros = xcalloc(rows, sizeof(uint32_t));
    column_take(&converter->result.column, (struct picks){zeros, rows}, room);
    free(zeros);
    return room->column;
}
