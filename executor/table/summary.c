#include "executor/table/summary.h"

#include "common/text.h"

#include <math.h>

void keep_first(char **place, const char *text) {
    if (*place == NULL && text != NULL)
        *place = xstrdup(text);
}

const struct column_summary *summary_find(const struct summary *summary, const char *name) {
    uint32_t slot = dictionary_find(&summary->slots, bytes_of_text(name));
    return slot == NO_CODE ? NULL : &summary->columns.items[slot];
}

struct column_summary *summary_column(struct summary *summary, const char *name) {
    uint32_t slot = dictionary_add(&summary->slots, bytes_of_text(name));
    if (slot == summary->columns.count) {
        struct column_summary column = {xstrdup(name), .min = INFINITY, .max = -INFINITY};
        if (summary->rows > 0)
            keep_first(&column.absent_from, summary->dense_file);
        array_push(&summary->columns, column);
    }
    return &summary->columns.items[slot];
}

void summary_count_name(struct column_summary *column, uint32_t code, uint64_t count) {
    while (column->counts.count <= code)
        array_push(&column->counts, 0);
    column->counts.items[code] += count;
}

void summary_note_integer(struct column_summary *column, enum column_storage storage) {
    if (storage == 0 || storage == column->integer)
        return;
    if (column->integer == 0)
        column->integer = storage;
    else if (column->integer != STORAGE_U64)
        column->integer = storage == STORAGE_U64 ? STORAGE_U64 : STORAGE_I64;
}

void summary_count_sparse(struct summary *summary, size_t feature, uint64_t count) {
    while (summary->sparse_present.count <= feature)
        array_push(&summary->sparse_present, 0);
    summary->sparse_present.items[feature] += count;
}

static json_t *readable(const char *text) {
    return text ? json_readable(bytes_of_text(text)) : json_null();
}

static json_t *column_to_json(const struct column_summary *column) {
    json_t *kinds = json_object(), *values = column->values.many ? json_null() : json_array();
    for (enum column_kind kind = 0; kind < KIND_COUNT; kind++)
        if (column->kind_files[kind] != NULL)
            json_object_set_new(kinds, kind_name(kind),
                                json_pack("{so so}", "file", readable(column->kind_files[kind]),
                                          "example", readable(column->kind_examples[kind])));
    float *sorted = value_set_sorted(&column->values);
    for (size_t i = 0; i < column->values.count; i++)
        json_array_append_new(values, json_real(sorted[i]));
    free(sorted);
    json_t *counts = json_array();
    array_each (count, &column->counts)
        json_array_append_new(counts, json_integer((json_int_t)*count));
    return json_pack("{ss so so sI so so so so si sb so so so}", "name", column->name, "counts",
                     counts, "sum", json_finite(column->sum), "present",
                     (json_int_t)column->present, "kinds", kinds, "absent_from",
                     readable(column->absent_from), "problem", readable(column->problem), "names",
                     dictionary_to_json(&column->names), "integer", column->integer, "loses_digits",
                     column->loses_digits, "values", values, "min", json_finite(column->min), "max",
                     json_finite(column->max));
}

json_t *summary_to_json(const struct summary *summary) {
    json_t *columns = json_array(), *present = json_array();
    array_each (column, &summary->columns)
        json_array_append_new(columns, column_to_json(column));
    array_each (count, &summary->sparse_present)
        json_array_append_new(present, json_integer((json_int_t)*count));
    return json_pack("{sI sI so so so so so}", "rows", (json_int_t)summary->rows, "dropped_rows",
                     (json_int_t)summary->dropped_rows, "dense_file", readable(summary->dense_file),
                     "sparse_file", readable(summary->sparse_file), "columns", columns, "all_names",
                     dictionary_to_json(&summary->all_names), "sparse_present", present);
}

static void add_names(struct dictionary *dictionary, const json_t *names) {
    for (size_t i = 0; i < json_array_size(names); i++)
        dictionary_add(dictionary, bytes_of_text(json_string_value(json_array_get(names, i))));
}

static void merge_column(struct column_summary *column, const json_t *later) {
    column->present += json_get_int(later, "present", 0);
    for (enum column_kind kind = 0; kind < KIND_COUNT; kind++) {
        const json_t *seen = json_object_get(json_object_get(later, "kinds"), kind_name(kind));
        keep_first(&column->kind_files[kind], json_get_text(seen, "file"));
        keep_first(&column->kind_examples[kind], json_get_text(seen, "example"));
    }
    keep_first(&column->absent_from, json_get_text(later, "absent_from"));
    keep_first(&column->problem, json_get_text(later, "problem"));
    const json_t *counts = json_object_get(later, "counts"), *name;
    size_t index;
    json_array_foreach (json_object_get(later, "names"), index, name) {
        uint32_t code = dictionary_add(&column->names, bytes_of_text(json_string_value(name)));
        if (index < json_array_size(counts))
            summary_count_name(column, code, json_integer_value(json_array_get(counts, index)));
    }
    column->sum += json_get_number(later, "sum", 0);
    summary_note_integer(column, json_get_int(later, "integer", 0));
    column->loses_digits |= json_get_bool(later, "loses_digits");
    const json_t *values = json_object_get(later, "values");
    if (json_is_null(values))
        value_set_give_up(&column->values);
    for (size_t i = 0; i < json_array_size(values); i++)
        value_set_add(&column->values, &(float){json_number_value(json_array_get(values, i))}, 1,
                      LABEL_VALUES_MAX);
    column->min = fminf(column->min, json_get_number(later, "min", INFINITY));
    column->max = fmaxf(column->max, json_get_number(later, "max", -INFINITY));
}

void summary_merge(struct summary *summary, const json_t *later) {
    summary->dropped_rows += json_get_int(later, "dropped_rows", 0);
    if (json_get_int(later, "rows", 0) == 0)
        return;
    struct dictionary merged = {0};
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(later, "columns"), index, item) {
        merge_column(summary_column(summary, json_get_text(item, "name")), item);
        dictionary_add(&merged, bytes_of_text(json_get_text(item, "name")));
    }
    array_each (column, &summary->columns)
        if (!dictionary_has(&merged, column->name))
            keep_first(&column->absent_from, json_get_text(later, "dense_file"));
    dictionary_free(&merged);
    json_array_foreach (json_object_get(later, "sparse_present"), index, item)
        summary_count_sparse(summary, index, json_integer_value(item));
    add_names(&summary->all_names, json_object_get(later, "all_names"));
    keep_first(&summary->dense_file, json_get_text(later, "dense_file"));
    keep_first(&summary->sparse_file, json_get_text(later, "sparse_file"));
    summary->rows += json_get_int(later, "rows", 0);
}

void summary_free(struct summary *summary) {
    array_each (column, &summary->columns) {
        for (enum column_kind kind = 0; kind < KIND_COUNT; kind++) {
            free(column->kind_files[kind]);
            free(column->kind_examples[kind]);
        }
        free(column->name);
        free(column->absent_from);
        free(column->problem);
        dictionary_free(&column->names);
        array_free(&column->counts);
        value_set_free(&column->values);
    }
    array_free(&summary->columns);
    dictionary_free(&summary->slots);
    dictionary_free(&summary->all_names);
    array_free(&summary->sparse_present);
    free(summary->dense_file);
    free(summary->sparse_file);
    *summary = (struct summary){0};
}

char *summary_suggest_column(const struct summary *summary, const char *wanted) {
    json_t *names = dictionary_to_json(&summary->all_names);
    struct nearest search = {.wanted = wanted};
    for (size_t i = 0; i < json_array_size(names); i++)
        nearest_offer(&search, json_string_value(json_array_get(names, i)));
    char *hint = search.best ? xasprintf("; did you mean \"%s\"?", search.best) : xstrdup("");
    json_decref(names);
    return hint;
}
