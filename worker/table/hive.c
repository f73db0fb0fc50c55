#include "worker/table/hive.h"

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
    const char *end = url_query(entry->path);
    for (const char *folder = entry->path, *slash;
         (slash = memchr(folder, '/', (size_t)(end - folder))); folder = slash + 1) {
        const char *equals = memchr(folder, '=', (size_t)(slash - folder));
        if (equals == NULL || equals == folder)
            continue;
        struct hive_column column = {unescape(folder, (size_t)(equals - folder)),
                                     unescape(equals + 1, (size_t)(slash - equals - 1)),
                                     folder < entry->path + entry->root_size};
        if (strcmp(column.value, "__HIVE_DEFAULT_PARTITION__") == 0)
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
        column_copy_free(&column->repeated);
    }
    array_free(&hive->columns);
}

bool hive_convert(struct hive_column *column, const struct read_options *options,
                  struct error *error) {
    struct markers markers = markers_make(json_object_get(options->spec, "missing"));
    struct bytes cell = bytes_of_text(column->value);
    struct cell_batch batch = {1, &cell, &(uint64_t){0}, &markers, &(bool){false}};
    column_copy_free(&column->converter.result);
    column->converter = converter_make(column->name, options);
    column->converter.census.is_lenient = true;
    column->converter.drops_bad_rows = false;
    bool ok = converter_run(&column->converter, &batch, error);
    cell_batch_free(&batch);
    markers_free(&markers);
    return ok;
}

struct column hive_repeat(struct hive_column *column, size_t rows) {
    uint32_t *zeros = xcalloc(rows, sizeof(uint32_t));
    column_take(&column->converter.result.column, (struct picks){zeros, rows}, &column->repeated);
    free(zeros);
    return column->repeated.column;
}
