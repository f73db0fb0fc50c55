/* As JSON, a census is {"counts": [..., bits], "as": read_as, "examples": [...]}, and an example is
 * null or [order, file, begin, line, text]. */
#include "executor/table/text/census.h"

#include "common/text.h"

enum { EXAMPLE_ORDER, EXAMPLE_FILE, EXAMPLE_BEGIN, EXAMPLE_LINE, EXAMPLE_TEXT };
enum { STRETCH_FILE, STRETCH_BEGIN, STRETCH_LINES };

#define BIT(number) (1U << (number))
#define NUMBERS (BIT(TOKEN_INTEGER) | BIT(TOKEN_REAL))
#define LIKE_NUMBERS (NUMBERS | BIT(TOKEN_UNCLEAR_NUMBER) | BIT(TOKEN_MEASURE))
#define LIKE_TIMES (BIT(TOKEN_TIME) | BIT(TOKEN_UNCLEAR_DATE))
#define BOOLEANS (BIT(TOKEN_BOOLEAN) | BIT(TOKEN_YES) | BIT(TOKEN_NO))
/* These are kept with the bits of "as". */
#define LENIENT BIT(TYPE_COUNT)
#define PRESUMES_DAY_FIRST BIT(TYPE_COUNT + 1)
#define SHOWS_MONTH_FIRST BIT(TYPE_COUNT + 2)
#define PRESENT (BIT(TOKEN_CLASS_COUNT) - 1 - BIT(TOKEN_MISSING) - BIT(TOKEN_GAP))

static const char *const type_names[TYPE_COUNT] = {"", "number", "boolean", "time", "text"};

const char *text_type_name(enum text_type type) {
    return type_names[type];
}

enum text_type text_type_from_name(const char *name) {
    for (enum text_type type = TYPE_NUMBER; name != NULL && type < TYPE_COUNT; type++)
        if (strcmp(name, type_names[type]) == 0)
            return type;
    return TYPE_UNKNOWN;
}

static uint64_t count_of(const uint64_t counts[TOKEN_CLASS_COUNT], unsigned classes) {
    uint64_t sum = 0;
    for (unsigned class = 0; class < TOKEN_CLASS_COUNT; class ++)
        sum += classes & BIT(class) ? counts[class] : 0;
    return sum;
}

enum text_type census_fitting_type(const uint64_t counts[TOKEN_CLASS_COUNT], uint64_t bits) {
    uint64_t present = count_of(counts, PRESENT);
    if (present == 0)
        return TYPE_UNKNOWN;
    if (count_of(counts, NUMBERS) == present)
        return TYPE_NUMBER;
    /* Letters alone may be names, and one of them among ones and zeros may be a stray. */
    bool is_proven =
        counts[TOKEN_BOOLEAN] > 0 || (bits > 0 && counts[TOKEN_YES] > 0 && counts[TOKEN_NO] > 0);
    if (is_proven && count_of(counts, BOOLEANS) + bits == present)
        return TYPE_BOOLEAN;
    return counts[TOKEN_TIME] == present ? TYPE_TIME : TYPE_TEXT;
}

enum text_type census_likely_type(const uint64_t counts[TOKEN_CLASS_COUNT], uint64_t bits) {
    enum text_type type = census_fitting_type(counts, bits);
    uint64_t half = count_of(counts, PRESENT) / 2;
    if (type == TYPE_TEXT && count_of(counts, LIKE_NUMBERS) > half)
        return TYPE_NUMBER;
    return type == TYPE_TEXT && count_of(counts, LIKE_TIMES) > half ? TYPE_TIME : type;
}

bool column_is_lenient(const json_t *spec, const char *column) {
    const char *group = json_get_text(spec, "group");
    return json_has_text(json_object_get(spec, "categorical"), column) ||
           (group != NULL && strcmp(group, column) == 0);
}

struct example example_make(uint64_t line, struct bytes text) {
    struct example example = {line};
    size_t size = text.size < EXAMPLE_BYTES ? text.size : EXAMPLE_BYTES - 4;
    while (size < text.size && size > 0 && (text.data[size] & 0xc0) == 0x80)
        size--;
    snprintf(example.text, EXAMPLE_BYTES, "%.*s%s", (int)size, size ? (const char *)text.data : "",
             size < text.size ? "..." : "");
    return example;
}

bool fail_stray(const char *column, enum text_type type, enum token_class class, const char *text,
                bool is_settled, struct error *error) {
    if (type == TYPE_NUMBER && class == TOKEN_UNCLEAR_NUMBER)
        return fail(error,
                    "column \"%s\": the mark in \"%s\" may part decimals or thousands, and "
                    "the file does not settle which; say --decimal point or --decimal comma",
                    column, text);
    if (type == TYPE_TIME && class == TOKEN_UNCLEAR_DATE)
        return fail(error,
                    "column \"%s\": \"%s\" may start with the day or the month, and the "
                    "file does not settle which; say --date-order dmy or --date-order mdy",
                    column, text);
    const char *wanted = type == TYPE_TIME ? "date" : type_names[type];
    if (is_settled)
        return fail(error,
                    "column \"%s\": \"%s\" is not a %s, which the model takes; use --missing "
                    "\"%s\" if it means that",
                    column, text, wanted, text);
    if (type == TYPE_NUMBER && class == TOKEN_MEASURE)
        return fail(error,
                    "column \"%s\": \"%s\" is a number with a unit; take the units out of "
                    "the file, or use --categorical or --drop for the column",
                    column, text);
    return fail(
        error,
        "column \"%s\": \"%s\" is not a %s; use --missing \"%s\" if it means "
        "that, --drop-bad-rows to leave such rows out, or --categorical or --drop for the column",
        column, text, wanted, text);
}

bool fail_presumed_order(const char *column, struct error *error) {
    return fail(error,
                "column \"%s\": dates such as 01.02.2026 usually start with the day, but others in "
                "the data start with the month; say --date-order dmy or --date-order mdy",
                column);
}

static json_t *member(json_t *object, const char *name, json_t *(*make)(void)) {
    if (json_object_get(object, name) == NULL)
        json_object_set_new(object, name, make());
    return json_object_get(object, name);
}

static json_int_t integer_at(const json_t *array, size_t index) {
    return json_integer_value(json_array_get(array, index));
}

static json_t *census_of(json_t *columns, const char *name) {
    json_t *census = member(columns, name, json_object);
    json_t *counts = member(census, "counts", json_array),
           *examples = member(census, "examples", json_array);
    while (json_array_size(counts) <= TOKEN_CLASS_COUNT) {
        json_array_append_new(counts, json_integer(0));
        json_array_append_new(examples, json_null());
    }
    return census;
}

static void add_count(json_t *census, size_t index, uint64_t count) {
    json_t *sum = json_array_get(json_object_get(census, "counts"), index);
    json_integer_set(sum, json_integer_value(sum) + (json_int_t)count);
}

static void add_read_as(json_t *census, unsigned read_as) {
    json_object_set_new(census, "as", json_integer(json_get_int(census, "as", 0) | read_as));
}

void findings_add_census(json_t *findings, struct findings_place place, const char *column,
                         const struct census *census) {
    json_t *sum = census_of(member(findings, "columns", json_object), column);
    json_t *examples = json_object_get(sum, "examples");
    /* Grows with each partition, and so orders the examples of different files. */
    json_int_t order = json_get_int(sum, "partitions", 0);
    json_object_set_new(sum, "partitions", json_integer(order + 1));
    for (size_t class = 0; class < TOKEN_CLASS_COUNT; class ++) {
        const struct example *example = &census->examples[class];
        add_count(sum, class, census->counts[class]);
        if (census->counts[class] > 0 && PRESENT & BIT(class) &&
            json_is_null(json_array_get(examples, class)))
            json_array_set_new(examples, class,
                               json_pack("[IoIIo]", order, json_readable(bytes_of_text(place.file)),
                                         (json_int_t)place.begin, (json_int_t)example->line,
                                         json_readable(bytes_of_text(example->text))));
    }
    add_count(sum, TOKEN_CLASS_COUNT, census->bits);
    add_read_as(sum, census->read_as | (census->is_lenient ? LENIENT : 0) |
                         (census->presumes_day_first ? PRESUMES_DAY_FIRST : 0) |
                         (census->shows_month_first ? SHOWS_MONTH_FIRST : 0));
}

void findings_add_lines(json_t *findings, struct findings_place place, uint64_t lines) {
    json_array_append_new(member(findings, "stretches", json_array),
                          json_pack("[oII]", json_readable(bytes_of_text(place.file)),
                                    (json_int_t)place.begin, (json_int_t)lines));
}

bool findings_have_note(const json_t *findings, const char *subject) {
    return json_object_get(json_object_get(findings, "notes"), subject) != NULL;
}

void findings_note(json_t *findings, const char *subject, const char *how, const char *format,
                   ...) {
    if (findings == NULL || findings_have_note(findings, subject))
        return;
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    json_object_set_new(member(findings, "notes", json_object), subject,
                        json_pack("{so}", how, json_readable(buffer_bytes(&text))));
    buffer_free(&text);
}

/* The latest stretch of the file that `stretches` has, or NULL. */
static json_t *find_stretch(const json_t *stretches, const json_t *file) {
    for (size_t i = json_array_size(stretches); i-- > 0;)
        if (json_equal(json_array_get(json_array_get(stretches, i), STRETCH_FILE), file))
            return json_array_get(stretches, i);
    return NULL;
}

static void add_to(json_t *array, size_t index, json_int_t more) {
    json_integer_set(json_array_get(array, index), integer_at(array, index) + more);
}

/* A copy whose line is counted from where the earlier rows of its file begin. */
static json_t *place_example(const json_t *example, const json_t *stretches,
                             json_int_t partitions) {
    json_t *placed = json_deep_copy(example);
    const json_t *stretch = find_stretch(stretches, json_array_get(example, EXAMPLE_FILE));
    add_to(placed, EXAMPLE_ORDER, partitions);
    if (stretch != NULL && integer_at(example, EXAMPLE_BEGIN) > 0) {
        add_to(placed, EXAMPLE_LINE, integer_at(stretch, STRETCH_LINES));
        json_integer_set(json_array_get(placed, EXAMPLE_BEGIN), integer_at(stretch, STRETCH_BEGIN));
    }
    return placed;
}

static void append_census(json_t *sum, const json_t *later, const json_t *stretches) {
    json_t *examples = json_object_get(sum, "examples");
    json_int_t partitions = json_get_int(sum, "partitions", 0);
    for (size_t i = 0; i <= TOKEN_CLASS_COUNT; i++) {
        const json_t *example = json_array_get(json_object_get(later, "examples"), i);
        add_count(sum, i, integer_at(json_object_get(later, "counts"), i));
        if (json_is_array(example) && json_is_null(json_array_get(examples, i)))
            json_array_set_new(examples, i, place_example(example, stretches, partitions));
    }
    add_read_as(sum, json_get_int(later, "as", 0));
    json_object_set_new(sum, "partitions",
                        json_integer(partitions + json_get_int(later, "partitions", 0)));
}

static void append_stretches(json_t *stretches, const json_t *later) {
    /* Later rows can go on only with the last file of DATA and of each --valid. */
    enum { STRETCHES_MAX = 64 };
    size_t index;
    const json_t *stretch;
    json_array_foreach (later, index, stretch) {
        json_t *before = find_stretch(stretches, json_array_get(stretch, STRETCH_FILE));
        if (before != NULL && integer_at(stretch, STRETCH_BEGIN) > 0)
            add_to(before, STRETCH_LINES, integer_at(stretch, STRETCH_LINES));
        else
            json_array_append_new(stretches, json_deep_copy(stretch));
    }
    while (json_array_size(stretches) > STRETCHES_MAX)
        json_array_remove(stretches, 0);
}

void findings_append(json_t *findings, const json_t *later) {
    json_t *stretches = member(findings, "stretches", json_array), *census;
    json_t *columns = member(findings, "columns", json_object);
    const char *name;
    json_object_foreach (json_object_get(later, "columns"), name, census)
        append_census(census_of(columns, name), census, stretches);
    append_stretches(stretches, json_object_get(later, "stretches"));
    json_object_update_missing(member(findings, "notes", json_object),
                               json_object_get(later, "notes"));
}

static bool comes_before(const json_t *a, const json_t *b) {
    json_int_t left = integer_at(a, EXAMPLE_ORDER), right = integer_at(b, EXAMPLE_ORDER);
    return left < right ||
           (left == right && integer_at(a, EXAMPLE_LINE) < integer_at(b, EXAMPLE_LINE));
}

static void name_first_stray(const char *column, const json_t *examples, unsigned strays,
                             uint64_t count, struct verdict *out) {
    const json_t *first = NULL;
    enum token_class first_class = TOKEN_WORD;
    for (enum token_class class = 0; class < TOKEN_CLASS_COUNT; class ++) {
        const json_t *example = json_array_get(examples, class);
        if (strays & BIT(class) && json_is_array(example) &&
            (first == NULL || comes_before(example, first))) {
            first = example;
            first_class = class;
        }
    }
    fail_stray(column, out->type, first_class,
               json_string_value(json_array_get(first, EXAMPLE_TEXT)), false, &out->problem);
    if (count > 1)
        error_set(&out->problem, ERROR_FAILED, "%s (%s such values)", out->problem.message,
                  format_count(count).text);
    error_prefix(&out->problem, "%s: line %lld",
                 json_string_value(json_array_get(first, EXAMPLE_FILE)),
                 integer_at(first, EXAMPLE_LINE));
}

static void doubt_categories(const char *column, const uint64_t counts[TOKEN_CLASS_COUNT],
                             const json_t *examples, struct verdict *out) {
    static const struct {
        enum token_class class;
        const char *what, *advice;
    } doubts[] = {
        {TOKEN_COUNTED, "numbers with units", "take the units out to have numbers"},
        {TOKEN_UNKNOWN_TIME, "times that Copse cannot read",
         "write them as 2026-01-31 13:45+01:00 to have times"},
    };
    for (size_t i = 0; i < COUNT_OF(doubts); i++) {
        const json_t *example = json_array_get(examples, doubts[i].class);
        if (counts[doubts[i].class] > count_of(counts, PRESENT) / 2)
            error_set(&out->problem, ERROR_NONE,
                      "column \"%s\" holds %s, such as \"%s\", and is read as categories; %s, or "
                      "confirm with --categorical",
                      column, doubts[i].what,
                      json_string_value(json_array_get(example, EXAMPLE_TEXT)), doubts[i].advice);
    }
}

void census_judge(const char *column, const json_t *census, const json_t *spec,
                  struct verdict *out) {
    const json_t *examples = json_object_get(census, "examples");
    uint64_t counts[TOKEN_CLASS_COUNT + 1];
    for (size_t i = 0; i <= TOKEN_CLASS_COUNT; i++)
        counts[i] = integer_at(json_object_get(census, "counts"), i);
    unsigned read_as = json_get_int(census, "as", 0);
    enum text_type fitting = census_fitting_type(counts, counts[TOKEN_CLASS_COUNT]);
    bool is_all_markers = fitting == TYPE_UNKNOWN && counts[TOKEN_GAP] > 0;
    if (is_all_markers && json_get_bool(spec, "no-default-missing"))
        fitting = TYPE_TEXT;
    *out = (struct verdict){read_as & LENIENT || is_all_markers
                                ? fitting
                                : census_likely_type(counts, counts[TOKEN_CLASS_COUNT])};
    if (out->type != fitting) {
        /* What a flag would settle is no reason to lose a row. */
        unsigned unclear =
            BIT(out->type == TYPE_NUMBER ? TOKEN_UNCLEAR_NUMBER : TOKEN_UNCLEAR_DATE);
        unsigned fit = out->type == TYPE_NUMBER ? NUMBERS : BIT(TOKEN_TIME),
                 strays = PRESENT & ~fit;
        if (json_get_bool(spec, "drop-bad-rows") &&
            count_of(counts, fit) > count_of(counts, strays))
            strays = unclear;
        if (count_of(counts, strays) > 0)
            name_first_stray(column, examples, strays, count_of(counts, strays), out);
    } else if (fitting == TYPE_TEXT && !(read_as & LENIENT)) {
        doubt_categories(column, counts, examples, out);
    }
    if (out->type == TYPE_TIME && read_as & PRESUMES_DAY_FIRST && read_as & SHOWS_MONTH_FIRST)
        fail_presumed_order(column, &out->problem);
    out->was_read_as_text = read_as & BIT(TYPE_TEXT);
    out->spells_booleans =
        count_of(counts, BOOLEANS) + counts[TOKEN_CLASS_COUNT] == count_of(counts, PRESENT);
    unsigned harmless = LENIENT | PRESUMES_DAY_FIRST | SHOWS_MONTH_FIRST | BIT(out->type) |
                        (out->type != TYPE_TEXT ? BIT(TYPE_UNKNOWN) : 0);
    out->must_read_again = (read_as & ~harmless) != 0;
}
