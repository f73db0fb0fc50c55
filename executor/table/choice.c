/* Which of a partition's columns are read, and under which names. */
#include "common/url.h"
#include "executor/source/hive.h"
#include "executor/table/filter.h"
#include "executor/table/name_patterns.h"
#include "proto/release.h"

static void reindex(struct reader *reader) {
    heading_index_build(&reader->index, reader->headings.items, reader->headings.count);
}

struct heading *reader_find(const struct reader *reader, const char *name) {
    size_t position = heading_index_find(&reader->index, name);
    return position == NO_HEADING ? NULL : &reader->headings.items[position];
}

bool reader_fail_absent(const struct reader *reader, const char *name, struct error *error) {
    enum { SHOWN_MAX = 12 };
    struct nearest search = {.wanted = name};
    struct buffer hint = {0};
    size_t count = reader->headings.count;
    array_each (other, &reader->headings)
        nearest_offer(&search, other->name);
    if (search.best != NULL) {
        buffer_printf(&hint, "; did you mean \"%s\"?", search.best);
    } else {
        for (size_t i = 0; i < count && i < SHOWN_MAX; i++)
            buffer_printf(&hint, "%s\"%s\"", i ? ", " : "; it has ",
                          reader->headings.items[i].name);
        if (count > SHOWN_MAX)
            buffer_printf(&hint, " and %zu more", count - SHOWN_MAX);
    }
    error_set(error, ERROR_FAILED, "%s has no column \"%s\"%s",
              url_shown(reader->partition.entry.path).text, name, buffer_text(&hint));
    buffer_free(&hint);
    return false;
}

/* A file's own column wins over a folder's, and an inner folder over an outer one. */
static void add_folders(struct reader *reader) {
    size_t own_count = reader->headings.count;
    for (size_t i = reader->hive->columns.count; i-- > 0;) {
        const struct hive_column *folder = &reader->hive->columns.items[i];
        bool is_hidden = false;
        for (size_t other = 0; !is_hidden && other < reader->headings.count; other++)
            is_hidden = strcmp(reader->headings.items[other].name, folder->name) == 0;
        if (!is_hidden)
            array_push(&reader->headings,
                       (struct heading){folder->name,
                                        folder->is_given ? ORIGIN_GIVEN_FOLDER : ORIGIN_FOLDER});
    }
    for (size_t i = 0; i < reader->headings.count; i++)
        reader->headings.items[i].is_untyped =
            i >= own_count || (reader->format == &text_format && !reader->is_sparse);
}

typedef ARRAY(const char *) name_list;

static name_list names_in_spec(const json_t *spec) {
    static const char *const options[] = {"label",       "label-upper", "weight", "group",
                                          "base-margin", "features",    "drop",   "categorical",
                                          "fold-by",     "fold-key"};
    name_list names = {0};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const json_t *value = json_object_get(spec, options[i]);
        if (json_is_string(value))
            array_push(&names, json_string_value(value));
        for (size_t at = 0; at < json_array_size(value); at++)
            array_push(&names, json_string_value(json_array_get(value, at)));
    }
    return names;
}

/* Marks the columns that are asked for by name. One that differs only in letter case takes the name
 * as it was asked for, so that all files agree. */
static void mark_named(struct reader *reader, bool *is_named) {
    const struct dictionary *more = reader->options->named;
    name_list names = names_in_spec(reader->options->spec);
    for (size_t code = 0; more != NULL && code < dictionary_count(more); code++) {
        array_push(&reader->owned_names, bytes_to_text(dictionary_name(more, code)));
        array_push(&names, reader->owned_names.items[reader->owned_names.count - 1]);
    }
    array_each (name, &names) {
        size_t position = heading_index_exact(&reader->index, *name);
        if (position != NO_HEADING)
            is_named[position] = true;
    }
    bool is_renamed = false;
    array_each (name, &names) {
        size_t position = heading_index_find(&reader->index, *name);
        if (position == NO_HEADING || is_named[position])
            continue;
        reader->headings.items[position].name = *name;
        is_named[position] = is_renamed = true;
    }
    if (is_renamed)
        reindex(reader);
    array_free(&names);
}

static void mark_covered(struct reader *reader, const char *option) {
    const json_t *words = json_object_get(reader->options->spec, option);
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));
        if (reader_find(reader, word) != NULL)
            continue;
        array_each (heading, &reader->headings)
            heading->is_covered |= name_is_covered(word, heading->name);
    }
}

static void choose_wanted(struct reader *reader, const bool *is_named) {
    const struct read_options *options = reader->options;
    for (size_t i = 0; i < reader->headings.count; i++) {
        struct heading *heading = &reader->headings.items[i];
        if (strcmp(heading->name, "__null_dask_index__") == 0)
            heading->origin = ORIGIN_INDEX;
        if (heading->origin == ORIGIN_INDEX && spec_is_of_0_1(options->spec))
            heading->origin = ORIGIN_FILE;
        bool is_offered = heading->origin == ORIGIN_FILE || heading->origin == ORIGIN_FOLDER;
        bool is_used = read_wants(options, heading);
        heading->is_wanted = is_used && (is_offered || is_named[i]);
        if (is_used && !heading->is_wanted && heading->origin == ORIGIN_INDEX)
            findings_note(options->findings, "row labels", "say",
                          "column \"%s\" only labels the rows, and is no feature unless --features "
                          "names it",
                          heading->name);
    }
}

static void choose_tested(struct reader *reader, const struct conditions *conditions) {
    array_each (condition, &conditions->all) {
        struct heading *heading = reader_find(reader, condition->column);
        if (heading == NULL)
            continue;
        heading->is_only_tested |= !heading->is_wanted && heading->origin == ORIGIN_INDEX;
        heading->is_wanted = true;
    }
}

static void choose_kept(struct reader *reader) {
    const json_t *keep = json_object_get(reader->options->spec, "keep");
    for (size_t i = 0; i < json_array_size(keep); i++) {
        struct heading *heading = reader_find(reader, json_string_value(json_array_get(keep, i)));
        if (heading != NULL)
            heading->is_kept = true;
    }
}

static bool check_names(const struct reader *reader, struct error *error) {
    for (size_t i = 0; i < reader->headings.count; i++) {
        const struct heading *heading = &reader->headings.items[i];
        size_t first = heading_index_exact(&reader->index, heading->name);
        const struct heading *namesake = &reader->headings.items[first];
        if (!utf8_is_valid(bytes_of_text(heading->name)))
            return fail(error, "the name of column %zu is not UTF-8", i + 1);
        if (first != i && (namesake->is_wanted || namesake->is_kept))
            return fail(error, "two columns are named \"%s\": rename one, or --drop both",
                        heading->name);
    }
    return true;
}

static bool has_column(const void *reader, const char *name) {
    return reader_find(reader, name) != NULL;
}

bool reader_choose_columns(struct reader *reader, struct error *error) {
    const struct read_options *options = reader->options;
    add_folders(reader);
    reindex(reader);
    bool *is_named = xcalloc(reader->headings.count + 1, sizeof(bool));
    mark_named(reader, is_named);
    mark_covered(reader, "features");
    mark_covered(reader, "drop");
    choose_wanted(reader, is_named);
    free(is_named);
    choose_kept(reader);
    /* A file with no columns at all has no rows either, and nothing to match. */
    bool has_columns =
        reader->headings.count > 0 && reader->headings.items[0].origin < ORIGIN_FOLDER;
    if (options->match != NULL && has_columns && !options->match(options->context, reader, error))
        return false;
    if (has_columns &&
        !filter_bind(reader->filter, (struct column_lookup){has_column, reader}, error))
        return false;
    choose_tested(reader, &reader->filter->where);
    choose_tested(reader, &reader->filter->valid_where);
    return check_names(reader, error);
}
