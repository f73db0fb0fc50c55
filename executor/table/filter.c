#include "executor/table/filter.h"

#include "executor/source/hive.h"

/* Besides the bits of `enum order`. */
enum { ORDER_UNSUITED = -1 };

/* A condition made ready for one column. */
struct test {
    const struct condition *condition;
    unsigned conventions;
    enum token_class class; /* of the condition's value */
    struct value value;     /* what that spells */
    struct value text;      /* and it as it stands */
    bool is_ordering;       /* not = or != */
    bool is_guessed;        /* these rows may be the numbers of a column that is text elsewhere */
};

static bool parse_tests(struct filter *filter, const struct column_lookup *columns,
                        struct error *error) {
    const json_t *spec = filter->spec;
    return conditions_parse("where", json_get_text(spec, "where"), columns, &filter->where,
                            error) &&
           conditions_parse("valid-where", json_get_text(spec, "valid-where"), columns,
                            &filter->valid_where, error);
}

bool filter_init(struct filter *filter, const json_t *spec, struct error *error) {
    *filter = (struct filter){.spec = spec,
                              .markers = markers_make(json_object_get(spec, "missing")),
                              .conventions = DECIMAL_POINT |
                                             convention_named(json_get_text(spec, "date-order"))};
    return parse_tests(filter, NULL, error);
}

bool filter_bind(struct filter *filter, struct column_lookup columns, struct error *error) {
    return !(filter->where.depends_on_columns || filter->valid_where.depends_on_columns) ||
           parse_tests(filter, &columns, error);
}

void filter_free(struct filter *filter) {
    conditions_free(&filter->where);
    conditions_free(&filter->valid_where);
    markers_free(&filter->markers);
    array_free(&filter->passed);
    array_free(&filter->held);
    array_free(&filter->held_out);
}

static struct test test_make(const struct filter *filter, const struct condition *condition,
                             bool is_float32) {
    struct bytes text = bytes_of_text(condition->value ? condition->value : "");
    struct test test = {.condition = condition,
                        .conventions = filter->conventions,
                        .class = token_read(token_trim(text), filter->conventions).class,
                        .value = value_of_text(text, filter->conventions),
                        .text = {KIND_TEXT, .text = text},
                        .is_ordering = condition_is_ordering(condition)};
    if (is_float32 && value_is_number(test.value))
        test.value = (struct value){KIND_REAL, .number = (float)test.value.number};
    return test;
}

static bool names_unknown_time(const struct test *test) {
    return test->class == TOKEN_UNKNOWN_TIME || test->class == TOKEN_UNCLEAR_DATE;
}

/* Text is compared by its bytes, but not always: "9" is not after "10", and "t" is true. */
static bool reads_text(const struct test *test) {
    return test->class == TOKEN_TIME ||
           (test->is_ordering ? test->class == TOKEN_INTEGER || test->class == TOKEN_REAL
                              : test->class == TOKEN_BOOLEAN);
}

static int order_between(struct value cell, struct value value) {
    int order = value_compare(cell, value);
    return order < 0 ? ORDER_LESS : order > 0 ? ORDER_GREATER : ORDER_EQUAL;
}

static bool is_comparable(const struct test *test, struct value cell) {
    if (cell.kind == KIND_TIME || test->class == TOKEN_TIME)
        return cell.kind == KIND_TIME && test->class == TOKEN_TIME;
    if (test->class == TOKEN_YES || test->class == TOKEN_NO)
        return cell.kind == KIND_BOOLEAN;
    return value_is_number(cell) && value_is_number(test->value);
}

static int order_of_text(const struct test *test, struct value cell) {
    if (test->is_ordering && names_unknown_time(test))
        return ORDER_UNSUITED;
    if (!reads_text(test))
        return order_between(cell, test->text);
    struct value spelt = value_of_text(cell.text, test->conventions);
    if (is_comparable(test, spelt) && !(test->is_ordering && spelt.kind == KIND_BOOLEAN))
        return order_between(spelt, test->value);
    if (!test->is_ordering)
        return order_between(cell, test->text);
    return token_read(token_trim(cell.text), 0).class <= TOKEN_GAP ? ORDER_MISSING : ORDER_UNSUITED;
}

static int order_of(const struct test *test, struct value cell) {
    if (cell.kind == KIND_EMPTY)
        return ORDER_MISSING;
    if (test->condition->value == NULL)
        return ORDER_EQUAL;
    if (cell.kind == KIND_TEXT)
        return order_of_text(test, cell);
    if (is_comparable(test, cell))
        return order_between(cell, test->value);
    bool is_word =
        (test->class >= TOKEN_YES || test->class <= TOKEN_GAP) && !names_unknown_time(test);
    return test->is_guessed && is_word && !test->is_ordering ? ORDER_LESS : ORDER_UNSUITED;
}

static bool fail_unsuited(const struct test *test, enum column_kind kind, struct error *error) {
    const struct condition *condition = test->condition;
    if (kind == KIND_TEXT && names_unknown_time(test))
        return fail(error,
                    "column \"%s\" cannot be ordered against \"%s\", which looks like a time that "
                    "Copse cannot read; write dates as 2026-01-31, or say --date-order",
                    condition->column, condition->value);
    if (condition->value == NULL)
        return fail(error, "column \"%s\" is nested, and cannot be tested", condition->column);
    return fail(error, "column \"%s\" is %s, and cannot be compared with \"%s\"%s",
                condition->column, kind_name(kind), condition->value,
                kind == KIND_TIME ? "; write a date as 2026-01-31" : "");
}

/* `region = NA` can never pass where NA is read as missing. */
static bool check_can_pass(const struct test *test, const struct heading *heading,
                           const struct read_options *options, struct error *error) {
    const char *value = test->condition->value;
    if (!heading->is_untyped || test->class != TOKEN_MISSING || value == NULL || *value == '\0' ||
        test->condition->passes != ORDER_EQUAL ||
        json_get_bool(options->spec, "no-default-missing") ||
        json_has_text(types_get(options->types, heading->name).fragile_categories, value))
        return true;
    return fail(error,
                "column \"%s\": %s means missing in CSV files and folders, and so passes no test; "
                "with --no-default-missing it is text",
                heading->name, value);
}

/* Leaves in `rows` those that pass. */
static bool narrow_by_condition(const struct filter *filter, const struct condition *condition,
                                const struct batch *batch, uint32_t *rows, size_t *count,
                                struct error *error) {
    const struct read_options *options = batch->reader->options;
    const struct heading *heading = reader_find(batch->reader, condition->column);
    if (heading == NULL)
        return reader_fail_absent(batch->reader, condition->column, error);
    const struct column *column = batch_column(batch, heading->name);
    struct test test = test_make(filter, condition, column->field.storage == STORAGE_F32);
    test.is_guessed = heading->is_untyped && !types_convert(options->types, heading->name);
    if (!check_can_pass(&test, heading, options, error))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        int order = column->field.kind == KIND_NESTED
                        ? ORDER_UNSUITED
                        : order_of(&test, value_unless_marked(column, rows[i], &filter->markers));
        if (order == ORDER_UNSUITED)
            return fail_unsuited(&test, column->field.kind, error) ||
                   batch_fail_at(batch, rows[i], error);
        if (order & condition->passes)
            rows[kept++] = rows[i];
    }
    *count = kept;
    return true;
}

/* The rows, in rising order, that have passed so far. */
struct narrowing {
    const struct filter *filter;
    const struct conditions *conditions;
    const struct batch *batch;
    uint32_t *rows;
    size_t count;
};

static bool narrow(struct narrowing *narrowing, const struct clause *clause, struct error *error);

/* Each part is tried only on the rows that no earlier one has passed. */
static bool narrow_to_any(struct narrowing *narrowing, const struct clause *clause,
                          struct error *error) {
    const struct picks picks = narrowing->batch->picks;
    bool *has_passed = xcalloc(picked(picks, picks.count - 1) + 1, sizeof(bool)), ok = true;
    struct narrowing rest = *narrowing;
    rest.rows = xcalloc(narrowing->count + 1, sizeof(uint32_t));
    array_each (part, &clause->parts) {
        rest.count = 0;
        for (size_t i = 0; i < narrowing->count; i++)
            if (!has_passed[narrowing->rows[i]])
                rest.rows[rest.count++] = narrowing->rows[i];
        ok = ok && narrow(&rest, part, error);
        for (size_t i = 0; i < rest.count; i++)
            has_passed[rest.rows[i]] = true;
    }
    size_t kept = 0;
    for (size_t i = 0; i < narrowing->count; i++)
        if (has_passed[narrowing->rows[i]])
            narrowing->rows[kept++] = narrowing->rows[i];
    narrowing->count = kept;
    free(rest.rows);
    free(has_passed);
    return ok;
}

static bool narrow(struct narrowing *narrowing, const struct clause *clause, struct error *error) {
    if (clause->kind == CLAUSE_CONDITION)
        return narrow_by_condition(narrowing->filter,
                                   &narrowing->conditions->all.items[clause->condition],
                                   narrowing->batch, narrowing->rows, &narrowing->count, error);
    if (clause->kind == CLAUSE_ANY && clause->parts.count > 1)
        return narrow_to_any(narrowing, clause, error);
    array_each (part, &clause->parts)
        if (!narrow(narrowing, part, error))
            return false;
    return true;
}

bool filter_apply(struct filter *filter, struct batch *batch, struct error *error) {
    if (filter->where.all.count == 0 && filter->valid_where.all.count == 0)
        return true;
    size_t count = batch->picks.count, rows = picked(batch->picks, count - 1) + 1;
    uint32_t *passed = array_reserve(&filter->passed, count);
    for (size_t i = 0; i < count; i++)
        passed[i] = picked(batch->picks, i);
    struct narrowing narrowing = {filter, &filter->where, batch, passed, count};
    if (!narrow(&narrowing, &filter->where.whole, error))
        return false;
    count = narrowing.count;
    batch->picks = (struct picks){count < rows ? passed : NULL, count};
    if (filter->valid_where.all.count == 0 || count == 0)
        return true;
    uint32_t *held = memcpy(array_reserve(&filter->held, rows), passed, count * sizeof(uint32_t));
    narrowing = (struct narrowing){filter, &filter->valid_where, batch, held, count};
    if (!narrow(&narrowing, &filter->valid_where.whole, error))
        return false;
    batch->held_out = memset(array_reserve(&filter->held_out, rows), 0, rows);
    for (size_t i = 0; i < narrowing.count; i++)
        filter->held_out.items[held[i]] = true;
    return true;
}

/* Any value may be a marker for missing, so nothing is known to fail "is null". */
bool filter_excludes_range(const struct filter *filter, const struct condition *condition,
                           struct bounds bounds) {
    struct test test = test_make(filter, condition, bounds.is_float32);
    if (condition->passes & ORDER_MISSING || bounds.are_all_missing)
        return !(condition->passes & ORDER_MISSING);
    if (bounds.low.kind == KIND_TEXT && reads_text(&test))
        return false;
    int lowest = order_of(&test, bounds.low), highest = order_of(&test, bounds.high);
    if (lowest == ORDER_UNSUITED || lowest > highest || highest == ORDER_MISSING)
        return false;
    unsigned between = lowest == ORDER_LESS && highest == ORDER_GREATER ? ORDER_EQUAL : 0;
    return !((lowest | highest | between) & condition->passes);
}

/* Text, read as a number or the like if it spells one. */
static struct value spelt_value(const struct filter *filter, struct bytes text) {
    text = token_trim(text);
    if (markers_have_text(&filter->markers, text) || token_read(text, 0).class <= TOKEN_GAP)
        return (struct value){KIND_EMPTY};
    return value_of_text(text, filter->conventions);
}

static bool fails(const struct test *test, struct value cell) {
    int order = order_of(test, cell);
    return order != ORDER_UNSUITED && !(order & test->condition->passes);
}

/* A model may know it as text or as what it spells, so it has to fail as both. */
static bool excludes_text(const struct filter *filter, const struct condition *condition,
                          struct bytes text, bool is_among_words) {
    struct test test = test_make(filter, condition, false);
    struct value spelt = spelt_value(filter, text);
    test.is_guessed = true;
    return !(condition->passes & ORDER_MISSING) &&
           fails(&test, (struct value){KIND_TEXT, .text = text}) &&
           ((is_among_words && spelt.kind != KIND_TEXT) || fails(&test, spelt));
}

bool filter_excludes_unread_range(const struct filter *filter, const struct condition *condition,
                                  struct bounds bounds) {
    if (bounds.low.kind != KIND_TEXT || bounds.high.kind != KIND_TEXT)
        return filter_excludes_range(filter, condition, bounds);
    if (bytes_equal(bounds.low.text, bounds.high.text))
        return excludes_text(filter, condition, bounds.low.text, false);
    return test_make(filter, condition, false).class == TOKEN_WORD &&
           filter_excludes_range(filter, condition, bounds);
}

static const struct hive_column *folder_named(const struct hive *hive, const char *name) {
    const struct hive_column *folder = hive_find(hive, name);
    return folder != NULL && strcmp(folder->name, name) == 0 ? folder : NULL;
}

/* The names of the folders among which there is a word. That makes them all text, so that 007 is
 * then not 7. */
static struct dictionary find_wordy_folders(const struct filter *filter,
                                            const struct store_listing *listing) {
    struct dictionary names = {0};
    array_each (entry, &listing->entries) {
        struct hive hive = hive_parse(entry);
        array_each (folder, &hive.columns)
            if (folder == folder_named(&hive, folder->name) &&
                spelt_value(filter, bytes_of_text(folder->value)).kind == KIND_TEXT)
                dictionary_add(&names, bytes_of_text(folder->name));
        hive_free(&hive);
    }
    return names;
}

struct folder_pruning {
    const struct filter *filter;
    struct dictionary wordy_folders;
    struct hive hive; /* of one file */
};

static bool excludes_folder(const void *context, const struct condition *condition) {
    const struct folder_pruning *pruning = context;
    const struct hive_column *folder = folder_named(&pruning->hive, condition->column);
    if (folder == NULL || folder->is_null)
        return folder != NULL && !(condition->passes & ORDER_MISSING);
    return excludes_text(pruning->filter, condition, bytes_of_text(folder->value),
                         dictionary_has(&pruning->wordy_folders, folder->name));
}

static bool has_folder(const void *hive, const char *name) {
    return hive_find(hive, name) != NULL;
}

static void remove_folders(struct filter *filter, struct store_listing *listing) {
    struct folder_pruning pruning = {filter, find_wordy_folders(filter, listing)};
    struct store_listing removed = {0};
    bool depends_on_columns = filter->where.depends_on_columns;
    size_t kept = 0;
    array_each (entry, &listing->entries) {
        pruning.hive = hive_parse(entry);
        /* If the tests cannot be read by the folders alone, they need the file's columns. */
        bool is_clear = !depends_on_columns ||
                        conditions_parse("where", json_get_text(filter->spec, "where"),
                                         &(struct column_lookup){has_folder, &pruning.hive},
                                         &filter->where, &(struct error){0});
        if (is_clear && conditions_exclude(&filter->where, excludes_folder, &pruning))
            array_push(&removed.entries, *entry);
        else
            listing->entries.items[kept++] = *entry;
        hive_free(&pruning.hive);
    }
    listing->entries.count = kept;
    store_listing_free(&removed);
    dictionary_free(&pruning.wordy_folders);
}

bool filter_listing(const json_t *spec, struct store_listing *listing, struct error *error) {
    struct filter filter;
    bool ok = filter_init(&filter, spec, error);
    size_t before = listing->entries.count;
    if (ok && filter.where.all.count > 0)
        remove_folders(&filter, listing);
    filter_free(&filter);
    return ok && (listing->entries.count > 0 || before == 0 ||
                  fail(error, "--where \"%s\" leaves none of the folders of %s file%s",
                       json_get_text(spec, "where"), format_count(before).text, plural(before)));
}
