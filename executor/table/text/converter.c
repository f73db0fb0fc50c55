#include "executor/table/text/converter.h"

#include "common/text.h"
#include "executor/table/text/dialect.h"
#include "executor/table/text/names.h"
#include "proto/release.h"

#include <math.h>

/* Of one batch. */
struct tally {
    uint64_t counts[TOKEN_CLASS_COUNT], bits;
};

struct converter converter_make(const char *name, const struct read_options *options) {
    const json_t *spec = options->spec;
    struct converter converter = {name, options, types_get(options->types, name)};
    converter.has_default_markers = !json_get_bool(spec, "no-default-missing");
    converter.census.is_lenient = column_is_lenient(spec, name);
    converter.is_provisional = read_is_provisional(options, name);
    converter.is_tolerant = options->is_tolerant;
    converter.drops_bad_rows = json_get_bool(spec, "drop-bad-rows");
    converter.known = convention_named(json_get_text(spec, "decimal")) |
                      convention_named(json_get_text(spec, "date-order")) |
                      (spec_is_of_0_1(spec) ? TIMES_OF_0_1 : 0);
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
        if (known & DECIMAL_COMMA || !token_read_plain(cells[i], known & DECIMAL_POINT, &token)) {
            token = token_read(cells[i] = token_trim(cells[i]), known);
            if (token.class == TOKEN_MISSING && !converter->has_default_markers &&
                cells[i].size > 0)
                token.class = TOKEN_GAP;
        }
        if (has_markers && markers_have_text(batch->markers, cells[i]))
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

/* A column that has relied on the default, and proves no order itself, is judged by the others. */
static bool shows_month_first(const struct converter *converter) {
    struct dialect *dialect = converter->dialect;
    unsigned proven = converter->proven;
    if (dialect == NULL || !(proven & PRESUMED_DAY_FIRST))
        return proven & MONTH_FIRST;
    proven |= dialect_proven(dialect, converter->index);
    return (proven & ORDER_EITHER ? proven : dialect_proven(dialect, dialect->width)) & MONTH_FIRST;
}

static void record_census(struct converter *converter, const struct cell_batch *batch,
                          const struct tally *tally, enum text_type type) {
    struct census *census = &converter->census;
    for (size_t class = 0; converter->is_provisional && class < TOKEN_CLASS_COUNT; class ++) {
        if (census->counts[class] == 0 && tally->counts[class] > 0) {
            const uint8_t *first = memchr(batch->classes.items, (int)class, batch->count);
            size_t row = (size_t)(first - batch->classes.items);
            census->examples[class] = example_make(batch->lines[row], batch->cells[row]);
        }
        census->counts[class] += tally->counts[class];
    }
    census->bits += tally->bits;
    census->presumes_day_first |= (converter->proven & PRESUMED_DAY_FIRST) != 0;
    census->shows_month_first |= shows_month_first(converter);
    if (type != TYPE_UNKNOWN || tally->counts[TOKEN_GAP] > 0)
        census->read_as |= 1U << type;
}

static bool fits(const struct converter *converter, enum text_type type, enum token_class class,
                 double number) {
    switch (class) {
    case TOKEN_MISSING: return false;
    case TOKEN_INTEGER:
    case TOKEN_REAL:
        return type == TYPE_NUMBER || type == TYPE_TEXT ||
               (type == TYPE_BOOLEAN && (number == 0 || number == 1));
    case TOKEN_BOOLEAN:
        return type != TYPE_TIME && type != TYPE_UNKNOWN; /* as Python's models need */
    case TOKEN_YES:
    case TOKEN_NO:
        return type == TYPE_BOOLEAN || type == TYPE_TEXT || converter->settled.is_indicator;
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
    const double *reals = (const double *)converter->result.values.data;
    converter->result.column.valid = valid;
    for (size_t i = 0; i < batch->count; i++) {
        enum token_class class = batch->classes.items[i];
        bool present = fits(converter, type, class, type == TYPE_TEXT ? 0 : reals[i]);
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

/* Whole numbers that neither int64 nor a double would keep apart become decimals. Returns false,
 * and leaves the doubles, if there is none such or some cell is not whole. */
static bool gather_large_wholes(struct converter *converter, const struct cell_batch *batch) {
    const double *reals = (const double *)converter->result.values.data;
    bool has_large = false;
    for (size_t i = 0; i < batch->count; i++)
        has_large |= fabs(reals[i]) >= 0x1p53;
    struct buffer wholes = {0};
    for (size_t i = 0; has_large && i < batch->count; i++) {
        enum token_class class = batch->classes.items[i];
        struct value value = {KIND_INTEGER, batch->integers.items[i]};
        if (class == TOKEN_REAL)
            value = value_of_text(batch->cells[i], converter->known);
        has_large = value.kind == KIND_INTEGER;
        buffer_append(&wholes, &value.whole, sizeof(value.whole));
    }
    if (has_large) {
        converter->result.values.size = 0;
        buffer_append(&converter->result.values, wholes.data, wholes.size);
    }
    buffer_free(&wholes);
    return has_large;
}

/* Returns the values' format. */
static const char *gather_values(struct converter *converter, const struct cell_batch *batch,
                                 const struct tally *tally, enum text_type type) {
    struct buffer *values = &converter->result.values;
    if (type == TYPE_BOOLEAN) {
        int64_t *is_true = batch->integers.items;
        for (size_t i = 0; i < batch->count; i++)
            is_true[i] = ((const double *)values->data)[i] == 1;
        uint8_t *bits = clear_bits(values, batch->count);
        for (size_t i = 0; i < batch->count; i++)
            bits[i / 8] |= is_true[i] << i % 8;
        return "b";
    }
    if (type == TYPE_NUMBER && tally->counts[TOKEN_REAL] > 0)
        return gather_large_wholes(converter, batch) ? "d:38,0" : "g";
    memcpy(values->data, batch->integers.items, batch->count * sizeof(int64_t));
    return type == TYPE_TIME ? "tsu:" : type == TYPE_NUMBER ? "l" : "n";
}

bool converter_run(struct converter *converter, struct cell_batch *batch, struct error *error) {
    enum text_type type = converter->is_verbatim ? TYPE_TEXT : converter->settled.type;
    struct tally tally = {0};
    if (type == TYPE_TEXT)
        names_classify(converter, batch);
    else
        tally = classify(converter, batch);
    if (type != TYPE_TEXT && learn_conventions(converter, batch, &tally))
        tally = classify(converter, batch);
    if (type == TYPE_UNKNOWN)
        type = (converter->is_provisional && !converter->census.is_lenient
                    ? census_likely_type
                    : census_fitting_type)(tally.counts, tally.bits);
    if (type == TYPE_UNKNOWN && !converter->is_provisional && !converter->has_default_markers &&
        tally.counts[TOKEN_GAP] > 0)
        type = TYPE_TEXT;
    record_census(converter, batch, &tally, type);
    /* A provisional column is judged later, by the census of all files. */
    if (type == TYPE_TIME && !converter->is_provisional && !converter->is_tolerant &&
        converter->census.presumes_day_first && converter->census.shows_month_first) {
        batch->failed_row = 0;
        return fail_presumed_order(converter->name, error);
    }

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

bool converter_run_column(struct converter *converter, const struct column *text,
                          struct picks picks, const struct markers *markers, size_t *failed_row,
                          struct error *error) {
    size_t rows = picked(picks, picks.count - 1) + 1;
    struct cell_batch batch = {rows, xcalloc(rows, sizeof(struct bytes)), .markers = markers};
    for (size_t i = 0; i < picks.count; i++)
        if (column_has(text, picked(picks, i)))
            batch.cells[picked(picks, i)] = column_text(text, picked(picks, i));
    converter->drops_bad_rows = converter->is_provisional = false;
    bool ok = converter_run(converter, &batch, error);
    *failed_row = batch.failed_row;
    free(batch.cells);
    cell_batch_free(&batch);
    return ok;
}
