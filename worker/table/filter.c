#include "worker/table/filter.h"

#include "worker/table/hive.h"

#define ORDER_OF(a, b)                                                                             \
    ((a) < (b) ? ORDER_LESS : (a) > (b) ? ORDER_GREATER : (a) == (b) ? ORDER_EQUAL : 0)

/* A condition made ready for one column. */
struct test {
    const struct condition *condition;
    const struct column *column;
    struct token value;
    bool is_ordering; /* not = or != */
};

bool filter_init(struct filter *filter, const json_t *spec, struct error *error) {
    *filter = (struct filter){.markers = markers_make(json_object_get(spec, "missing"))};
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

static bool mention(const struct conditions *conditions, const char *column) {
    for (size_t i = 0; i < conditions->all.count; i++)
        if (strcmp(conditions->all.items[i].column, column) == 0)
            return true;
    return false;
}

bool filter_tests(const struct filter *filter, const char *column) {
    return mention(&filter->where, column) || mention(&filter->valid_where, column);
}

static bool is_number(enum token_class class) {
    return class == TOKEN_INTEGER || class == TOKEN_REAL;
}

static struct test test_make(const struct condition *condition, const struct column *column) {
    struct test test = {condition, column,
                        token_read(bytes_of_text(condition->value), DECIMAL_POINT)};
    test.is_ordering = !(condition->passes & ORDER_LESS) != !(condition->passes & ORDER_GREATER);
    if (test.value.class == TOKEN_TIME)
        test.value.real = (double)test.value.integer / 1e6;
    if (column->field.kind == KIND_BOOLEAN &&
        (test.value.class == TOKEN_BOOLEAN || test.value.class == TOKEN_YES_NO))
        test.value =
            (struct token){TOKEN_INTEGER, 0, test.value.integer, (double)test.value.integer};
    if (column->field.storage == STORAGE_F32)
        test.value.real = (float)test.value.real;
    return test;
}

static bool test_suits_column(const struct test *test) {
    enum column_kind kind = test->column->field.kind;
    if (kind == KIND_EMPTY || kind == KIND_TEXT)
        return true;
    return kind == KIND_TIME ? test->value.class == TOKEN_TIME
                             : kind != KIND_NESTED && is_number(test->value.class);
}

/* Text is ordered by its bytes, but not against a number or a date: "9" is not after "10". */
static bool test_reads_text(const struct test *test) {
    return test->is_ordering && (is_number(test->value.class) || test->value.class == TOKEN_TIME);
}

/* 0 if the value is missing, and -1 if it is text that is not what it is compared with. */
static int order_of_row(const struct test *test, size_t row) {
    const struct column *column = test->column;
    if (!column_has(column, row))
        return 0;
    if (column->field.kind == KIND_TEXT) {
        struct bytes text = column_text(column, row), value = bytes_of_text(test->condition->value);
        if (!test_reads_text(test)) {
            int order =
                memcmp(text.data, value.data, text.size < value.size ? text.size : value.size);
            return order != 0 ? ORDER_OF(order, 0) : ORDER_OF(text.size, value.size);
        }
        struct token token = token_read(token_trim(text), DECIMAL_POINT);
        if (token.class == TOKEN_TIME && test->value.class == TOKEN_TIME)
            return ORDER_OF(token.integer, test->value.integer);
        if (is_number(token.class) && is_number(test->value.class))
            return ORDER_OF(token.real, test->value.real);
        return token.class <= TOKEN_GAP ? 0 : -1;
    }
    if (column->field.kind == KIND_INTEGER && column->field.width == 8 &&
        test->value.class == TOKEN_INTEGER) {
        int64_t value = ((const int64_t *)column->values)[column->offset + row];
        return value < 0 && column->field.storage == STORAGE_U64
                   ? ORDER_GREATER
                   : ORDER_OF(value, test->value.integer);
    }
    double number = column_number(column, row);
    return ORDER_OF(number, test->value.real);
}

static bool fail_unsuited(const struct test *test, struct error *error) {
    enum column_kind kind = test->column->field.kind;
    return fail(error, "column \"%s\" is %s, and cannot be compared with \"%s\"%s",
                test->condition->column, kind_name(kind), test->condition->value,
                kind == KIND_TIME ? "; write a date as 2026-01-31" : "");
}

/* Leaves in `rows` those that pass. */
static bool narrow(const struct filter *filter, const struct conditions *conditions,
                   const struct batch *batch, uint32_t *rows, size_t *count, struct error *error) {
    for (size_t c = 0; c < conditions->all.count; c++) {
        const struct condition *condition = &conditions->all.items[c];
        const struct column *column = batch_column(batch, condition->column);
        if (column == NULL)
            return batch_fail_absent(batch, condition->column, error);
        struct test test = test_make(condition, column);
        /* These rows may be the numbers of a column that turns out to be text. */
        bool differs =
            !test_suits_column(&test) && !test.is_ordering && test.value.class >= TOKEN_YES_NO &&
            batch->reader->options->findings != NULL && batch->reader->format == &text_format;
        size_t kept = 0;
        for (size_t i = 0; i < *count; i++) {
            char digits[CELL_DIGITS_BYTES];
            struct bytes name;
            if (filter->markers.texts.count > 0 &&
                column_name(column, rows[i], &filter->markers, digits, &name) == CELL_MISSING)
                continue;
            int order = differs                    ? ORDER_LESS * column_has(column, rows[i])
                        : test_suits_column(&test) ? order_of_row(&test, rows[i])
                                                   : -1;
            if (order < 0)
                return fail_unsuited(&test, error) || batch_fail_at(batch, rows[i], error);
            if (order & condition->passes)
                rows[kept++] = rows[i];
        }
        *count = kept;
    }
    return true;
}

bool filter_apply(struct filter *filter, struct batch *batch, struct error *error) {
    if (filter->where.all.count == 0 && filter->valid_where.all.count == 0)
        return true;
    size_t count = batch->picks.count, rows = picked(batch->picks, count - 1) + 1;
    uint32_t *passed = array_reserve(&filter->passed, count);
    for (size_t i = 0; i < count; i++)
        passed[i] = picked(batch->picks, i);
    if (!narrow(filter, &filter->where, batch, passed, &count, error))
        return false;
    batch->picks = (struct picks){count < rows ? passed : NULL, count};
    if (filter->valid_where.all.count == 0)
        return true;
    uint32_t *held = memcpy(array_reserve(&filter->held, rows), passed, count * sizeof(uint32_t));
    if (!narrow(filter, &filter->valid_where, batch, held, &count, error))
        return false;
    batch->held_out = memset(array_reserve(&filter->held_out, rows), 0, rows);
    for (size_t i = 0; i < count; i++)
        filter->held_out.items[held[i]] = true;
    return true;
}

/* Whether the rows from `low` to `high` bound values that all fail. */
static bool excludes(const struct filter *filter, const struct column *column, size_t low,
                     size_t high) {
    for (size_t i = 0; i < filter->where.all.count; i++) {
        const struct condition *condition = &filter->where.all.items[i];
        struct test test = test_make(condition, column);
        if (strcmp(condition->column, column->field.name) != 0 || !test_suits_column(&test) ||
            (low != high && column->field.kind == KIND_TEXT && test_reads_text(&test)))
            continue;
        int lowest = order_of_row(&test, low), highest = order_of_row(&test, high);
        if (lowest < 0 || highest < 0 || (low != high && (lowest == 0 || lowest > highest)))
            continue;
        unsigned between = lowest == ORDER_LESS && highest == ORDER_GREATER ? ORDER_EQUAL : 0;
        if (!((lowest | highest | between) & condition->passes))
            return true;
    }
    return false;
}

bool filter_excludes_range(const struct filter *filter, const struct column *bounds) {
    return excludes(filter, bounds, 0, 1);
}

static bool excludes_folder(const struct filter *filter, const json_t *spec,
                            const struct store_entry *entry) {
    struct hive hive = hive_parse(entry);
    struct error left_to_the_reader;
    bool excluded = false;
    array_each (column, &hive.columns)
        excluded =
            excluded || (hive_convert(column, &(struct read_options){spec}, &left_to_the_reader) &&
                         excludes(filter, &column->converter.result.column, 0, 0));
    hive_free(&hive);
    return excluded;
}

bool filter_listing(const json_t *spec, struct store_listing *listing, struct error *error) {
    struct filter filter;
    bool ok = filter_init(&filter, spec, error);
    size_t kept = 0, before = listing->entries.count;
    array_each (entry, &listing->entries) {
        if (ok && filter.where.all.count > 0 && excludes_folder(&filter, spec, entry)) {
            free(entry->path);
            free(entry->version);
        } else {
            listing->entries.items[kept++] = *entry;
        }
    }
    listing->entries.count = kept;
    filter_free(&filter);
    return ok && (kept > 0 || before == 0 ||
                  fail(error, "--where \"%s\" leaves none of the folders of %s file%s",
                       json_get_text(spec, "where"), format_count(before).text, plural(before)));
}
