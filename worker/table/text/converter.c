#include "worker/table/text/converter.h"

#include "common/text.h"
#include "worker/table/text/dialect.h"

/* Of one batch. */
struct tally {
    uint64_t counts[TOKEN_CLASS_COUNT], bits;
};

/* 0 for NULL. */
static unsigned convention_named(const char *name) {
    static const char *const by_bit[] = {"point", "comma", "dmy", "mdy"};
    for (size_t i = 0; name != NULL && i < COUNT_OF(by_bit); i++)
        if (strcmp(name, by_bit[i]) == 0)
            return 1U << i;
    return 0;
}

struct converter converter_make(const char *name, const struct read_options *options) {
    const json_t *spec = options->spec;
    struct converter converter = {name, text_type_from_name(json_get_text(options->types, name))};
    converter.census.is_lenient = column_is_lenient(spec, name);
    converter.is_provisional = read_is_provisional(options, name);
    converter.is_tolerant = options->is_tolerant;
    converter.drops_bad_rows = json_get_bool(spec, "drop-bad-rows");
    converter.known = convention_named(json_get_text(spec, "decimal")) |
                      convention_named(json_get_text(spec, "date-order"));
    const json_t *trained = json_object_get(options->types, "");
    for (size_t i = 0; i < json_array_size(trained); i++)
        converter.trained |= convention_named(json_string_value(json_array_get(trained, i)));
    /* 01.02.2026 is never unclear, so what overrides its default has to be in force at once. */
    if (!(converter.known & ORDER_EITHER))
        converter.known |= converter.trained & MONTH_FIRST;
    return converter;
}

void cell_batch_free(struct cell_batch *batch) {
    array_free(&batch->classes);
    array_free(&batch->integers);
}

static bool is_marker(const struct markers *markers, struct bytes cell) {
    for (size_t i = 0; i < markers->texts.count; i++)
        if (bytes_equal(markers->texts.items[i], cell))
            return true;
    return false;
}

/* Leaves each cell's value in `integers` and, as a double, in the result. */
static struct tally classify(struct converter *converter, struct cell_batch *batch) {
    struct tally tally = {0};
    converter->result.values.size = 0;
    double *reals =
        (double *)buffer_reserve(&converter->result.values, batch->count * sizeof(double));
    uint8_t *classes = array_reserve(&batch->classes, batch->count);
    int64_t *integers = array_reserve(&batch->integers, batch->count);
    struct bytes *cells = batch->cells;
    const unsigned known = converter->known;
    const bool has_markers = batch->markers->texts.count > 0;
    unsigned proven = 0;
    for (size_t i = 0, count = batch->count; i < count; i++) {
        struct token token;
        if (known & DECIMAL_COMMA || !token_read_plain(cells[i], known & DECIMAL_POINT, &token))
            token = token_read(cells[i] = token_trim(cells[i]), known);
        if (has_markers && is_marker(batch->markers, cells[i]))
            token = (struct token){TOKEN_MISSING};
        classes[i] = token.class;
        integers[i] = token.integer;
        reals[i] = token.real;
        proven |= token.proves;
        tally.counts[token.class]++;
        tally.bits += token.class == TOKEN_INTEGER && (uint64_t)token.integer <= 1;
    }
    converter->proven |= proven;
    return tally;
}

static unsigned one_of(unsigned conventions, unsigned pair) {
    return (conventions & pair) == pair ? 0 : conventions & pair;
}

/* The decimal mark of a column that proves none itself. Taking a point for thousands would change a
 * value a thousandfold, so only the column's own cells or a flag can bring that about. */
static unsigned presume_decimal(const struct converter *converter, const struct cell_batch *batch,
                                unsigned in_file) {
    const uint8_t *first = memchr(batch->classes.items, TOKEN_UNCLEAR_NUMBER, batch->count);
    struct bytes cell = batch->cells[first - batch->classes.items];
    char separator = converter->dialect != NULL ? converter->dialect->syntax.separator : ',';
    in_file = one_of(in_file, DECIMAL_EITHER);
    if (memchr(cell.data, ',', cell.size) != NULL)
        return in_file;
    return in_file == DECIMAL_POINT || (in_file == 0 && separator != ';') ? DECIMAL_POINT : 0;
}

/* Returns whether it learnt anything. */
static bool learn_conventions(struct converter *converter, const struct cell_batch *batch,
                              const struct tally *tally) {
    bool needs_mark =
        tally->counts[TOKEN_UNCLEAR_NUMBER] > 0 && !(converter->known & DECIMAL_EITHER);
    bool needs_order = tally->counts[TOKEN_UNCLEAR_DATE] > 0 && !(converter->known & ORDER_EITHER);
    unsigned before = converter->known, own = converter->proven, in_file = 0;
    bool is_proven = (!needs_mark || own & DECIMAL_EITHER) && (!needs_order || own & ORDER_EITHER);
    struct dialect *dialect = converter->dialect;
    if (!is_proven && dialect != NULL) {
        own |= dialect_proven(dialect, converter->index);
        in_file = dialect_proven(dialect, dialect->width);
    }
    if (!(own & DECIMAL_EITHER) && (in_file & DECIMAL_EITHER & ~converter->trained) == 0)
        own |= converter->trained & DECIMAL_EITHER;
    if (!(in_file & ORDER_EITHER))
        in_file |= converter->trained & ORDER_EITHER;
    if (needs_mark)
        converter->known |= own & DECIMAL_EITHER ? one_of(own, DECIMAL_EITHER)
                                                 : presume_decimal(converter, batch, in_file);
    if (needs_order)
        converter->known |= one_of(own & ORDER_EITHER ? own : in_file, ORDER_EITHER);
    return converter->known != before;
}

static void record_census(struct converter *converter, const struct cell_batch *batch,
                          const struct tally *tally, enum text_type type) {
    struct census *census = &converter->census;
    for (size_t class = 0; class < TOKEN_CLASS_COUNT; class ++) {
        if (census->counts[class] == 0 && tally->counts[class] > 0) {
            const uint8_t *first = memchr(batch->classes.items, (int)class, batch->count);
            size_t row = (size_t)(first - batch->classes.items);
            census->examples[class] = example_make(batch->lines[row], batch->cells[row]);
        }
        census->counts[class] += tally->counts[class];
    }
    census->bits += tally->bits;
    if (type != TYPE_UNKNOWN || tally->counts[TOKEN_GAP] > 0)
        census->read_as |= 1U << type;
}

static bool fits(enum text_type type, enum token_class class, int64_t integer) {
    switch (class) {
    case TOKEN_MISSING: return false;
    case TOKEN_INTEGER:
        return type == TYPE_NUMBER || type == TYPE_TEXT ||
               (type == TYPE_BOOLEAN && (uint64_t)integer <= 1);
    case TOKEN_REAL: return type == TYPE_NUMBER || type == TYPE_TEXT;
    case TOKEN_BOOLEAN:
        return type != TYPE_TIME && type != TYPE_UNKNOWN; /* as Python's models need */
    case TOKEN_YES_NO: return type == TYPE_BOOLEAN || type == TYPE_TEXT;
    case TOKEN_TIME: return type == TYPE_TIME || type == TYPE_TEXT;
    default: return type == TYPE_TEXT;
    }
}

static uint8_t *clear_bits(struct buffer *bits, size_t count) {
    bits->size = 0;
    return memset(buffer_reserve(bits, count / 8 + 1), 0, count / 8 + 1);
}

static bool mark_valid(struct converter *converter, struct cell_batch *batch, enum text_type type,
                       struct error *error) {
    uint8_t *valid = clear_bits(&converter->result.valid, batch->count);
    converter->result.column.valid = valid;
    for (size_t i = 0; i < batch->count; i++) {
        enum token_class class = batch->classes.items[i];
        bool present = fits(type, class, batch->integers.items[i]);
        valid[i / 8] |= present << i % 8;
        if (present || class <= TOKEN_GAP)
            continue;
        bool is_unclear =
            class == (type == TYPE_NUMBER ? TOKEN_UNCLEAR_NUMBER : TOKEN_UNCLEAR_DATE);
        if (converter->is_tolerant && (is_unclear || !converter->drops_bad_rows))
            continue;
        if (!converter->is_provisional && (is_unclear || !converter->drops_bad_rows)) {
            batch->failed_row = i;
            return fail_stray(converter->name, type, class, example_make(0, batch->cells[i]).text,
                              true, error);
        }
        batch->bad_rows[i] = true;
    }
    return true;
}

static bool gather_text(struct converter *converter, struct cell_batch *batch,
                        struct error *error) {
    struct column_copy *result = &converter->result;
    result->values.size = result->starts.size = 0;
    int32_t *starts =
        (int32_t *)buffer_reserve(&result->starts, (batch->count + 1) * sizeof(int32_t));
    starts[0] = 0;
    for (size_t i = 0; i < batch->count; i++) {
        struct bytes cell = batch->cells[i];
        uint8_t any = 0;
        for (size_t at = 0; at < cell.size; at++)
            any |= cell.data[at];
        if (any >= 0x80 && !utf8_is_valid(cell)) {
            batch->failed_row = i;
            return fail(error,
                        "column \"%s\" is not UTF-8; name the file's encoding, as in "
                        "--encoding windows-1252",
                        converter->name);
        }
        if (batch->classes.items[i] != TOKEN_MISSING)
            buffer_append(&result->values, cell.data, cell.size);
        starts[i + 1] = (int32_t)result->values.size;
    }
    buffer_reserve(&result->values, 1);
    result->column.starts = starts;
    return true;
}

/* Returns the values' format. */
static const char *gather_values(struct converter *converter, const struct cell_batch *batch,
                                 const struct tally *tally, enum text_type type) {
    struct buffer *values = &converter->result.values;
    if (type == TYPE_BOOLEAN) {
        uint8_t *bits = clear_bits(values, batch->count);
        for (size_t i = 0; i < batch->count; i++)
            bits[i / 8] |= (batch->integers.items[i] == 1) << i % 8;
        return "b";
    }
    if (type == TYPE_NUMBER && tally->counts[TOKEN_REAL] > 0)
        return "g";
    memcpy(values->data, batch->integers.items, batch->count * sizeof(int64_t));
    return type == TYPE_TIME ? "tsu:" : type == TYPE_NUMBER ? "l" : "n";
}

static struct tally classify_verbatim(const struct converter *converter, struct cell_batch *batch) {
    array_reserve(&batch->classes, batch->count);
    array_reserve(&batch->integers, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        if (converter->dialect != NULL && converter->dialect->is_spaced)
            text_take(&batch->cells[i], " ");
        batch->classes.items[i] = batch->cells[i].size > 0 ? TOKEN_WORD : TOKEN_MISSING;
        batch->integers.items[i] = 0;
    }
    return (struct tally){0};
}

bool converter_run(struct converter *converter, struct cell_batch *batch, struct error *error) {
    enum text_type type = converter->is_verbatim ? TYPE_TEXT : converter->type;
    struct tally tally =
        converter->is_verbatim ? classify_verbatim(converter, batch) : classify(converter, batch);
    if (type != TYPE_TEXT && learn_conventions(converter, batch, &tally))
        tally = classify(converter, batch);
    if (type == TYPE_UNKNOWN)
        type = (converter->is_provisional && !converter->census.is_lenient
                    ? census_likely_type
                    : census_fitting_type)(tally.counts, tally.bits);
    record_census(converter, batch, &tally, type);

    struct column *column = &converter->result.column;
    *column = (struct column){0};
    bool all_numbers = type == TYPE_NUMBER &&
                       tally.counts[TOKEN_INTEGER] + tally.counts[TOKEN_REAL] == batch->count;
    if ((!all_numbers && !mark_valid(converter, batch, type, error)) ||
        (type == TYPE_TEXT && !gather_text(converter, batch, error)))
        return false;
    column->field = field_make(
        converter->name, type == TYPE_TEXT ? "u" : gather_values(converter, batch, &tally, type));
    column->values = converter->result.values.data;
    return true;
}
