/* dump_table FILE WORKERS [SPEC]: prints what Copse reads when so many workers share the file, as a
 * JSON object of arrays: numbers, text in hexadecimal, null, or "nested". Sparse rows are arrays of
 * [index, value] under "". SPEC holds a job's options as JSON. */
#include "executor/lake/tables.h"
#include "executor/table/filter.h"
#include "executor/table/text/types.h"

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

static json_t *cells_of(json_t *table, const char *name) {
    if (json_object_get(table, name) == NULL)
        json_object_set_new(table, name, json_array());
    return json_object_get(table, name);
}

static json_t *sparse_row(const struct sparse_rows *sparse, size_t row) {
    json_t *entries = json_array();
    for (size_t at = sparse->starts[row]; at < sparse->starts[row + 1]; at++)
        json_array_append_new(
            entries, json_pack("[io]", sparse->indices[at], json_finite(sparse->values[at])));
    return entries;
}

static bool add_batch(void *table, const struct batch *batch, struct error *error) {
    (void)error;
    for (size_t i = 0; i < batch->column_count; i++) {
        const struct column *column = &batch->columns[i];
        json_t *cells = cells_of(table, column->field.name);
        for (size_t row = 0; row < batch->picks.count; row++)
            json_array_append_new(cells, cell(column, picked(batch->picks, row)));
    }
    for (size_t row = 0; batch->sparse.starts != NULL && row < batch->picks.count; row++)
        json_array_append_new(cells_of(table, ""),
                              sparse_row(&batch->sparse, picked(batch->picks, row)));
    return true;
}

static bool is_not_dropped(const void *spec, const struct heading *heading) {
    return !heading->is_covered && !json_has_text(json_object_get(spec, "drop"), heading->name);
}

/* Sets `*types` if the table must be read again with them. */
static bool read_table(const json_t *shares, const json_t *spec, json_t *table, json_t **types,
                       struct error *error) {
    json_t *findings = json_object(), *given = *types;
    bool ok = true;
    json_object_clear(table);
    *types = NULL;
    for (size_t i = 0; ok && i < json_array_size(shares); i++) {
        struct read_options options = {spec, given, is_not_dropped, .context = spec,
                                       .findings = json_object()};
        ok = scan_share(json_array_get(shares, i), &options,
                        &(struct scan_visitor){add_batch, NULL, table}, error);
        findings_append(findings, options.findings);
        json_decref(options.findings);
    }
    ok = ok && types_settle((struct type_evidence){findings}, spec, NULL, NULL, types, error);
    json_decref(findings);
    json_decref(given);
    return ok;
}

int main(int argc, char **argv) {
    uint32_t threads[] = {1, 1, 1, 1, 1, 1, 1, 1};
    size_t workers = argc >= 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (workers == 0 || workers > COUNT_OF(threads))
        return 2;
    store_set_scratch(".");
    struct store_listing listing = {0};
    struct error error;
    json_t *spec = argc > 3 ? json_loads(argv[3], 0, NULL) : NULL, *types = NULL;
    json_t *snapshots = json_object();
    bool ok = table_or_files_list(spec, argv[1], snapshots, &listing, &error) &&
              filter_listing(spec, &listing, &error);
    json_t *table = json_object(), *files = plan_whole_files(&listing);
    json_t *shares = plan_deal(files, threads, workers);
    json_decref(files);
    do
        ok = ok && read_table(shares, spec, table, &types, &error);
    while (ok && types != NULL);
    if (ok)
        json_dumpf(table, stdout, JSON_COMPACT);
    else
        fprintf(stderr, "%s\n", error.message);
    json_decref(table);
    json_decref(shares);
    json_decref(spec);
    json_decref(snapshots);
    json_decref(store_finish_task());
    store_listing_free(&listing);
    return !ok;
}
