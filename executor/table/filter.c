#include "executor/table/filter.h"

#include "executor/source/hive.h"

/* Besides the bits of `enum order`. */
enum { ORDER_MISSING = 0, ORDER_UNSUITED = -1 };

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

bool filter_init(struct filter *filter, const json_t *spec, struct error *error) {
    *filter = (struct filter){.markers = markers_make(json_object_get(spec, "missing")),
                              .conventions = DECIMAL_POINT |
                                             convention_named(json_get_text(spec, "date-order"))};
    return conditions_parse("where", json_get_text(spec, "where"), &filter->where, error) &&
           conditions_parse("valid-where", json_get_text(spec, "valid-where"), &filter->valid_where,
                            error);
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
                             enum column_storage storage) {
    struct bytes text = bytes_of_text(condition->value);
    struct test test = {.condition = condition,
                        .conventions = filter->conventions,
                        .class = token_read(token_trim(text), filter->conventions).class,
                        .value = value_of_text(text, filter->conventions),
                        .text = {KIND_TEXT, .text = text},
                        .is_ordering = !(condition->passes & ORDER_LESS) !=
                                       !(condition->passes & ORDER_GREATER)};
    if (storage == STORAGE_F32 && value_is_number(test.value))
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
    return fail(error, "column \"%s\" is %s, and cannot be compared with \"%s\"%s",
                condition->column, kind_name(kind), condition->value,
                kind == KIND_TIME ? "; write a date as 2026-01-31" : "");
}

/* `region = NA` can never pass where NA is read as missing. */
static bool check_can_pass(const struct test *test, const struct heading *heading,
                           const struct read_options *options, struct error *error) {
    const char *value = test->condition->value;
    if (!heading->is_untyped || test->class != TOKEN_MISSING || *value == '\0' ||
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
static bool narrow(const struct filter *filter, const struct condition *condition,
                   const struct batch *batch, uint32_t *rows, size_t *count, struct error *error) {
    const struct read_options *options = batch->reader->options;
    const struct heading *heading = reader_find(batch->reader, condition->column);
    if (heading == NULL)
        return reader_fail_absent(batch->reader, condition->column, error);
    const struct column *column = batch_column(batch, heading->name);
    struct test test = test_make(filter, condition, column->field.storage);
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

bool filter_apply(struct filter *filter, struct batch *batch, struct error *error) {
    if (filter->where.all.count == 0 && filter->valid_where.all.count == 0)
        return true;
    size_t count = batch->picks.count, rows = picked(batch->picks, count - 1) + 1;
    uint32_t *passed = array_reserve(&filter->passed, count);
    for (size_t i = 0; i < count; i++)
        passed[i] = picked(batch->picks, i);
    array_each (condition, &filter->where.all)
        if (!narrow(filter, condition, batch, passed, &count, error))
            return false;
    batch->picks = (struct picks){count < rows ? passed : NULL, count};
    if (filter->valid_where.all.count == 0)
        return true;
    uint32_t *held = memcpy(array_reserve(&filter->held, rows), passed, count * sizeof(uint32_t));
    array_each (condition, &filter->valid_where.all)
        if (!narrow(filter, condition, batch, held, &count, error))
            return false;
    batch->held_out = memset(array_reserve(&filter->held_out, rows), 0, rows);
    for (size_t i = 0; i < count; i++)
        filter->held_out.items[held[i]] = true;
    return true;
}

bool filter_excludes_range(const struct filter *filter, const struct condition *condition,
                           const struct column *bounds) {
    struct test test = test_make(filter, condition, bounds->field.storage);
    if (bounds->field.kind == KIND_TEXT && reads_text(&test))
        return false;
    int lowest = order_of(&test, value_at(bounds, 0)),
        highest = order_of(&test, value_at(bounds, 1));
    if (lowest <= ORDER_MISSING || lowest > highest)
        return false;
    unsigned between = lowest == ORDER_LESS && highest == ORDER_GREATER ? ORDER_EQUAL : 0;
    return !((lowest | highest | between) & condition->passes);
}

/* A folder's value, read as a number or the like if it spells one. */
static struct value folder_value(const struct filter *filter, const struct hive_column *folder) {
    struct bytes text = token_trim(bytes_of_text(folder->value));
    if (markers_have_text(&filter->markers, text) || token_read(text, 0).class <= TOKEN_GAP)
        return (struct value){KIND_EMPTY};
    return value_of_text(text, filter->conventions);
}

static const struct hive_column *tested_folder(const struct hive *hive, const struct test *test) {
    const struct hive_column *folder = hive_find(hive, test->condition->column);
    return folder != NULL && strcmp(folder->name, test->condition->column) == 0 ? folder : NULL;
}

/* One word among the folders makes them all text, so that 007 is then not 7. */
static bool folders_have_words(const struct filter *filter, const struct test *test,
                               const struct store_listing *listing) {
    bool has_words = false;
    for (size_t i = 0; !has_words && i < listing->entries.count; i++) {
        struct hive hive = hive_parse(&listing->entries.items[i]);
        const struct hive_column *folder = tested_folder(&hive, test);
        has_words = folder != NULL && folder_value(filter, folder).kind == KIND_TEXT;
        hive_free(&hive);
    }
    return has_words;
}

static bool fails(const struct test *test, struct value cell) {
    int order = order_of(test, cell);
    return order != ORDER_UNSUITED && !(order & test->condition->passes);
}

/* A model may know the folder as text or as what it spells, so it has to fail as both. */
static bool excludes_folder(const struct filter *filter, const struct test *test, bool is_text,
                            const struct store_entry *entry) {
    struct hive hive = hive_parse(entry);
    const struct hive_column *folder = tested_folder(&hive, test);
    bool is_excluded = folder != NULL && folder->is_null;
    if (folder != NULL && !folder->is_null) {
        struct value spelt = folder_value(filter, folder);
        is_excluded =
            fails(test, (struct value){KIND_TEXT, .text = bytes_of_text(folder->value)}) &&
            ((is_text && spelt.kind != KIND_TEXT) || fails(test, spelt));
    }
    hive_free(&hive);
    return is_excluded;
}

static void remove_folders(const struct filter *filter, const struct condition *condition,
                           struct store_listing *listing) {
    struct test test = test_make(filter, condition, STORAGE_NONE);
    test.is_guessed = true;
    bool is_text = folders_have_words(filter, &test, listing);
    struct store_listing removed = {0};
    size_t kept = 0;
    array_each (entry, &listing->entries) {
        if (excludes_folder(filter, &test, is_text, entry))
            array_push(&removed.entries, *entry);
        else
            listing->entries.items[kept++] = *entry;
    }
    listing->entries.count = kept;
    store_listing_free(&removed);
}

bool filter_listing(const json_t *spec, struct store_listing *listing, struct error *error) {
    struct filter filter;
    bool ok = filter_init(&filter, spec, error);
    size_t before = listing->entries.count;
    for (size_t i = 0; ok && i < filter.where.all.count; i++)
        remove_folders(&filter, &filter.where.all.items[i], listing);
    filter_free(&filter);
    return ok && (listing->entries.count > 0 || before == 0 ||
                  fail(error, "--where \"%s\" leaves none of the folders of %s file%s",
                       json_get_text(spec, "where"), format_count(before).text, plural(before)));
}
