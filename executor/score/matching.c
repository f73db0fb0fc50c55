#include "executor/score/matching.h"

#define FIRST_COLUMNS_WARNING                                                                      \
    "the data has more columns than the model has features, so the first ones are taken; if one "  \
    "of those is the label or an id, name it with --label or --keep"

typedef ARRAY(size_t) positions;
typedef ARRAY(struct heading *) heading_list;

static void warn(const struct matching *matching, const char *warning) {
    json_object_set_new(matching->warnings, warning, json_true());
}

static bool has_role(const struct matching *matching, const struct heading *heading) {
    array_each (other, &matching->info)
        if (*other == heading)
            return true;
    return heading == matching->group;
}

static bool names_label(const struct reader *reader) {
    return json_object_get(reader->options->spec, "label") != NULL;
}

/* The model's own label is not to be found under an invented name, which is only a position. */
static void find_roles(struct matching *matching, const struct reader *reader) {
    const struct roles *roles = matching->roles;
    matching->info.count = 0;
    array_each (column, &roles->info) {
        struct heading *heading = reader_find(reader, column->name);
        bool is_guess = column->role == ROLE_LABEL && reader->has_invented_names &&
                        !names_label(reader) && heading != NULL && heading->origin < ORIGIN_FOLDER;
        array_push(&matching->info, is_guess ? NULL : heading);
    }
    matching->group = roles->group != NULL ? reader_find(reader, roles->group) : NULL;
}

static struct heading *find_named(const struct matching *matching, const struct reader *reader,
                                  size_t feature) {
    const struct schema *schema = matching->schema;
    char invented[32];
    snprintf(invented, sizeof(invented), "f%zu", feature);
    const char *name = schema->features.count > 0 ? schema->features.items[feature].name : invented;
    struct heading *heading = reader_find(reader, name);
    if (heading == NULL || (reader->has_invented_names && heading->origin < ORIGIN_FOLDER))
        return NULL;
    /* In another letter case, it may be another feature's column. */
    bool is_other = strcmp(heading->name, name) != 0 &&
                    dictionary_has(&matching->roles->features, heading->name);
    return is_other || has_role(matching, heading) ? NULL : heading;
}

/* Returns the features that are left. */
static positions match_names(struct matching *matching, const struct reader *reader) {
    positions left = {0};
    matching->features.count = 0;
    for (size_t i = 0; i < matching->schema->width; i++) {
        array_push(&matching->features, find_named(matching, reader, i));
        if (matching->features.items[i] == NULL)
            array_push(&left, i);
    }
    return left;
}

/* What may be left out of the columns that are counted, as bits. */
enum omission { OMIT_KEPT = 1, OMIT_SPARE = 2, OMIT_FOLDERS = 4, OMIT_ROLES = 8 };

static heading_list list_columns(const struct matching *matching, const struct reader *reader,
                                 unsigned omitted) {
    heading_list columns = {0};
    array_each (heading, &reader->headings) {
        bool is_omitted = heading->origin == ORIGIN_INDEX ||
                          heading->origin == ORIGIN_GIVEN_FOLDER ||
                          (omitted & OMIT_KEPT && heading->is_kept) ||
                          (omitted & OMIT_SPARE && heading->origin == ORIGIN_SPARE) ||
                          (omitted & OMIT_FOLDERS && heading->origin == ORIGIN_FOLDER) ||
                          (omitted & OMIT_ROLES && has_role(matching, heading));
        if (!is_omitted)
            array_push(&columns, heading);
    }
    return columns;
}

/* The likeliest choice of columns that has `count` of them, or none. */
static heading_list choose_columns(const struct matching *matching, const struct reader *reader,
                                   unsigned always_omitted, unsigned maybe_omitted, size_t count) {
    for (unsigned omitted = maybe_omitted + 1; omitted-- > 0;) {
        if (omitted & ~maybe_omitted)
            continue;
        heading_list columns = list_columns(matching, reader, always_omitted | omitted);
        if (columns.count == count)
            return columns;
        array_free(&columns);
    }
    return (heading_list){0};
}

static size_t number_of_feature(const struct matching *matching, size_t feature) {
    const struct schema *schema = matching->schema;
    return schema->features.count > 0 ? invented_name_number(schema->features.items[feature].name)
                                      : feature;
}

static size_t number_of_label(const struct matching *matching, size_t label) {
    return invented_name_number(json_string_value(json_array_get(matching->schema->labels, label)));
}

static bool are_numbered(const struct matching *matching, const positions *features) {
    array_each (feature, features)
        if (number_of_feature(matching, *feature) == SIZE_MAX)
            return false;
    return true;
}

/* How many columns the training files had, if their names were positions; otherwise 0. A model of
 * release 0.1 does not say, and then they had at least so many. */
static size_t training_width(const struct matching *matching, const positions *features) {
    const struct schema *schema = matching->schema;
    size_t width = schema->unnamed_columns;
    if (schema->features.count == 0 || schema->labels == NULL || schema->is_foreign ||
        !are_numbered(matching, features))
        return 0;
    array_each (feature, features)
        if (number_of_feature(matching, *feature) >= width)
            width = number_of_feature(matching, *feature) + 1;
    for (size_t i = 0; i < json_array_size(schema->labels); i++) {
        if (number_of_label(matching, i) == SIZE_MAX)
            return 0;
        width = number_of_label(matching, i) >= width ? number_of_label(matching, i) + 1 : width;
    }
    return width;
}

/* Whether the labels that were found stand elsewhere than in training. */
static bool labels_moved(const struct matching *matching, const heading_list *columns) {
    for (size_t i = 0; i < roles_count(matching->roles, ROLE_LABEL); i++) {
        const struct heading *label = matching->info.items[i];
        if (label != NULL && (i >= json_array_size(matching->schema->labels) ||
                              columns->items[number_of_label(matching, i)] != label))
            return true;
    }
    return false;
}

static size_t count_kept(const heading_list *columns) {
    size_t count = 0;
    array_each (column, columns)
        count += (*column)->is_kept;
    return count;
}

/* The file is laid out as the training files without a header were, with their label. */
static bool match_training_layout(struct matching *matching, const struct reader *reader,
                                  const positions *features, size_t width) {
    heading_list columns = choose_columns(matching, reader, OMIT_FOLDERS, OMIT_SPARE, width);
    bool fits = columns.count > 0 && !labels_moved(matching, &columns), keeps_feature = false;
    for (size_t i = 0; fits && i < features->count; i++) {
        struct heading *column = columns.items[number_of_feature(matching, features->items[i])];
        matching->features.items[features->items[i]] = column;
        keeps_feature |= column->is_kept;
    }
    for (size_t i = 0;
         fits && !names_label(reader) && i < json_array_size(matching->schema->labels); i++)
        matching->info.items[i] = columns.items[number_of_label(matching, i)];
    if (keeps_feature && !names_label(reader) && width - count_kept(&columns) == features->count)
        warn(matching, "the data is taken to have the label where the training data had it; if "
                       "--keep names an id in its place, name that with --label too");
    array_free(&columns);
    return fits;
}

/* The same, but without the label, or with it somewhere else. */
static bool match_layout_less_labels(struct matching *matching, const struct reader *reader,
                                     const positions *features, size_t width) {
    size_t label_count = json_array_size(matching->schema->labels);
    unsigned omitted = OMIT_FOLDERS | (names_label(reader) ? OMIT_ROLES : 0);
    heading_list columns =
        choose_columns(matching, reader, omitted, OMIT_SPARE | OMIT_KEPT, width - label_count);
    bool fits = columns.count > 0;
    for (size_t i = 0; fits && i < features->count; i++) {
        size_t number = number_of_feature(matching, features->items[i]), position = number;
        for (size_t label = 0; label < label_count; label++)
            position -= number_of_label(matching, label) < number;
        matching->features.items[features->items[i]] = columns.items[position];
    }
    array_free(&columns);
    return fits;
}

static int compare_numbers(const void *left, const void *right, void *matching) {
    size_t a = number_of_feature(matching, *(const size_t *)left),
           b = number_of_feature(matching, *(const size_t *)right);
    return (a > b) - (a < b);
}

/* A column for each feature from `first` on, and `label_count` more that are the labels. */
static bool match_in_order(struct matching *matching, const struct reader *reader,
                           const positions *features, size_t first, size_t label_count) {
    size_t count = features->count - first, after = matching->schema->features_after_label;
    size_t label_position = after < count ? count - after : 0;
    bool has_names = matching->schema->features.count > 0;
    heading_list columns =
        choose_columns(matching, reader, OMIT_ROLES | (has_names ? OMIT_FOLDERS : 0),
                       OMIT_SPARE | OMIT_KEPT | OMIT_FOLDERS, count + label_count);
    /* For predicting, --label may name a column that this file does without. */
    if (columns.count == 0 && label_count == 0 && !matching->needs_targets &&
        reader->has_invented_names && roles_count(matching->roles, ROLE_MARGIN) == 0)
        columns = choose_columns(matching, reader, OMIT_FOLDERS, OMIT_SPARE, count);
    bool fits = columns.count > 0;
    for (size_t i = 0, feature = first; i < columns.count; i++) {
        if (i >= label_position && i < label_position + label_count)
            matching->info.items[i - label_position] = columns.items[i];
        else
            matching->features.items[features->items[feature++]] = columns.items[i];
    }
    array_free(&columns);
    return fits;
}

/* Each feature takes the column of its number, whatever else the file has. */
static bool match_numbers(struct matching *matching, const struct reader *reader,
                          const positions *features) {
    heading_list columns = list_columns(matching, reader, OMIT_FOLDERS);
    bool fits = reader->has_invented_names;
    for (size_t i = 0; fits && i < features->count; i++) {
        size_t number = number_of_feature(matching, features->items[i]);
        fits = number < columns.count && !has_role(matching, columns.items[number]);
        matching->features.items[features->items[i]] = fits ? columns.items[number] : NULL;
    }
    for (size_t i = 0;
         fits && !names_label(reader) && i < json_array_size(matching->schema->labels); i++)
        if (number_of_label(matching, i) < columns.count)
            matching->info.items[i] = columns.items[number_of_label(matching, i)];
    array_free(&columns);
    return fits;
}

static bool fail_to_match(const struct matching *matching, const struct reader *reader,
                          size_t count, struct error *error) {
    heading_list columns = list_columns(matching, reader, OMIT_KEPT | OMIT_SPARE | OMIT_ROLES);
    size_t found = columns.count;
    array_free(&columns);
    if (matching->schema->features.count == 0)
        return fail(
            error,
            "the model has no feature names, so it needs the columns f0 to f%zu, or just %zu "
            "columns besides those of --keep and --label; the data has %zu",
            count - 1, count, found);
    return fail(error,
                "columns are matched by position, so the model needs just %zu besides those of "
                "--keep and --label; the data has %zu",
                count, found);
}

static bool match_positions(struct matching *matching, const struct reader *reader,
                            positions *features, struct error *error) {
    const struct schema *schema = matching->schema;
    size_t width = training_width(matching, features),
           label_count = json_array_size(schema->labels);
    bool is_numbered = are_numbered(matching, features);
    if (!reader->has_invented_names)
        warn(matching, "the model has no feature names, so the columns are taken in their order");
    if (width > 0 && (match_training_layout(matching, reader, features, width) ||
                      match_layout_less_labels(matching, reader, features, width)))
        return true;
    if (width > 0)
        qsort_r(features->items, features->count, sizeof(size_t), compare_numbers, matching);
    if (match_in_order(matching, reader, features, 0, 0)) {
        if (matching->skips_feature_0 && matching->info.items[0] == NULL)
            warn(matching,
                 "the model does not use feature 0, so the first column is not either; if "
                 "another column is the label, name it with --label");
        return true;
    }
    /* LIBSVM indices often start at 1. */
    if (matching->skips_feature_0 && match_in_order(matching, reader, features, 1, 0))
        return true;
    if (width == 0 && schema->features.count > 0 && !schema->is_foreign && !names_label(reader) &&
        match_in_order(matching, reader, features, 0, label_count)) {
        warn(matching, "the data has no header, and is taken to have the label where the training "
                       "data had it; say which column it is with --label");
        return true;
    }
    if (!is_numbered || !match_numbers(matching, reader, features))
        return fail_to_match(matching, reader, features->count, error);
    warn(matching, FIRST_COLUMNS_WARNING);
    return true;
}

static bool match_features(struct matching *matching, const struct reader *reader,
                           struct error *error) {
    const struct schema *schema = matching->schema;
    positions left = match_names(matching, reader);
    bool is_nameless = schema->features.count == 0;
    bool lacks_only_0 =
        is_nameless && schema->sparse && left.count == 1 && left.items[0] == 0 && schema->width > 1;
    if (left.count == 0 || lacks_only_0) {
        array_free(&left);
        return true;
    }
    /* Names that some columns have are names; the others are then really lacking. */
    bool has_some_names = false;
    array_each (heading, &matching->features)
        has_some_names |= *heading != NULL && (*heading)->origin < ORIGIN_FOLDER;
    bool ok;
    if (!is_nameless && !reader->has_invented_names &&
        (has_some_names || training_width(matching, &left) == 0)) {
        ok = reader_fail_absent(reader, schema->features.items[left.items[0]].name, error);
    } else {
        for (size_t i = 0; has_some_names && i < schema->width; i++) {
            left.count = i;
            array_push(&left, i);
            matching->features.items[i] = NULL;
        }
        ok = match_positions(matching, reader, &left, error);
    }
    array_free(&left);
    return ok;
}

static bool check_roles(const struct matching *matching, const struct reader *reader,
                        struct error *error) {
    const struct roles *roles = matching->roles;
    for (size_t i = 0; i < roles->info.count; i++) {
        const struct role_column *column = &roles->info.items[i];
        if (matching->info.items[i] != NULL ||
            !(matching->needs_targets || column->role == ROLE_MARGIN))
            continue;
        if (column->role == ROLE_LABEL && (roles->label_implied || reader->has_invented_names) &&
            !names_label(reader))
            return fail_usage(error, "say which column is the label with --label");
        return reader_fail_absent(reader, column->name, error);
    }
    return roles->group == NULL || matching->group != NULL ||
           reader_fail_absent(reader, roles->group, error);
}

/* A longer list than in training is likely one of other values. */
static void warn_about_longer_lists(const struct matching *matching, const struct reader *reader) {
    const struct dictionary *features = &matching->roles->features;
    array_each (heading, &reader->headings) {
        const char *dot = strrchr(heading->name, '.');
        int64_t number;
        if (dot == NULL || !text_to_integer(dot + 1, &number) || number < 1 ||
            dictionary_has(features, heading->name))
            continue;
        int size = (int)(dot - heading->name);
        char *first = xasprintf("%.*s.0", size, heading->name),
             *before = xasprintf("%.*s.%lld", size, heading->name, (long long)number - 1),
             *warning = xasprintf("column \"%.*s\" has more elements than the model takes of it",
                                  size, heading->name);
        if (dictionary_has(features, first) && dictionary_has(features, before))
            warn(matching, warning);
        free(first);
        free(before);
        free(warning);
    }
}

bool matching_run(struct matching *matching, struct reader *reader, struct error *error) {
    find_roles(matching, reader);
    warn_about_longer_lists(matching, reader);
    matching->features.count = 0;
    return (reader->is_sparse || match_features(matching, reader, error)) &&
           check_roles(matching, reader, error);
}

void matching_free(struct matching *matching) {
    array_free(&matching->features);
    array_free(&matching->info);
}
