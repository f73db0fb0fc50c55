/* dump_table FILE WORKERS: prints what Copse reads when so many workers share the file, as a JSON
 * object of arrays: numbers, text in hexadecimal, null, or "nested". */
#include "worker/table/reader.h"

#include <stdio.h>

static json_t *cell(const struct column *column, size_t row) {
    if (column->field.kind == KIND_NESTED)
        return json_string("nested");
    if (column->field.kind != KIND_TEXT || !column_has(column, row))
        return json_finite(column_number(column, row));
    struct bytes text = column_text(column, row);
    struct buffer hex = {0};
    for (size_t i = 0; i < text.size; i++)
        buffer_printf(&hex, "%02x", text.data[i]);
    json_t *string = json_string(buffer_text(&hex));
    buffer_free(&hex);
    return string;
}

static bool add_batch(void *table, const struct batch *batch, struct error *error) {
    (void)error;
    for (size_t i = 0; i < batch->column_count; i++) {
        const struct column *column = &batch->columns[i];
        if (json_object_get(table, column->field.name) == NULL)
            json_object_set_new(table, column->field.name, json_array());
        json_t *cells = json_object_get(table, column->field.name);
        for (size_t row = 0; row < batch->picks.count; row++)
            json_array_append_new(cells, cell(column, picked(batch->picks, row)));
    }
    return true;
}

int main(int argc, char **argv) {
    uint32_t threads[] = {1, 1, 1, 1, 1, 1, 1, 1};
    size_t workers = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (workers == 0 || workers > COUNT_OF(threads))
        return 2;
    struct store_listing listing = {0};
    struct error error;
    bool ok = store_list(argv[1], &listing, &error);
    json_t *table = json_object(), *shares = plan_shares(&listing, threads, workers);
    for (size_t i = 0; ok && i < workers; i++)
        ok = scan_share(json_array_get(shares, i), &(struct read_options){0},
                        &(struct scan_visitor){add_batch, NULL, table}, &error);
    if (ok)
        json_dumpf(table, stdout, JSON_COMPACT);
    else
        fprintf(stderr, "%s\n", error.message);
    json_decref(table);
    json_decref(shares);
    store_listing_free(&listing);
    return !ok;
}
