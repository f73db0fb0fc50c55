#include "executor/table/value.h"

#include "executor/table/text/token.h"

#include <math.h>

#define MICROSECONDS 1000000
/* From here on, a double stands for several whole numbers. */
#define DOUBLE_EXACT_MAX 0x1p53
#define ORDER_OF(left, right) (((left) > (right)) - ((left) < (right)))

static struct value whole_value(enum column_kind kind, __int128_t whole) {
    double number = whole == (int64_t)whole ? (double)(int64_t)whole : (double)whole;
    return (struct value){kind, whole, kind == KIND_TIME ? number / MICROSECONDS : number};
}

static struct value real_value(double number) {
    if (number == trunc(number) && fabs(number) <= DOUBLE_EXACT_MAX)
        return (struct value){KIND_INTEGER, (int64_t)number, number};
    return (struct value){isnan(number) ? KIND_EMPTY : KIND_REAL, .number = number};
}

/* Without its trailing zeros, a decimal rounds to the double that its text would. */
static struct value decimal_value(__int128_t digits, int scale) {
    for (; scale > 0 && digits % 10 == 0; scale--)
        digits /= 10;
    if (scale == 0)
        return whole_value(KIND_INTEGER, digits);
    return (struct value){KIND_REAL, .number = (double)digits / pow(10, scale)};
}

/* Nanoseconds are dropped, as they are from text. */
static struct value time_value(__int128_t ticks, double ticks_per_second) {
    if (ticks_per_second <= MICROSECONDS)
        return whole_value(KIND_TIME, ticks * llround(MICROSECONDS / ticks_per_second));
    int64_t nanoseconds = (int64_t)ticks;
    return whole_value(KIND_TIME, nanoseconds / 1000 - (nanoseconds % 1000 < 0));
}

struct value value_at(const struct column *column, size_t row) {
    const struct field *field = &column->field;
    if (!column_has(column, row))
        return (struct value){KIND_EMPTY, .number = NAN};
    if (field->kind == KIND_TEXT)
        return (struct value){KIND_TEXT, .number = NAN, .text = column_text(column, row)};
    if (field->kind == KIND_BOOLEAN)
        return whole_value(KIND_BOOLEAN, column_number(column, row) != 0);
    __int128_t stored;
    if (field->storage == STORAGE_F32 || field->storage == STORAGE_F64 || field->scale < 0 ||
        !column_stored_integer(column, row, &stored))
        return real_value(column_number(column, row));
    return field->kind == KIND_TIME ? time_value(stored, field->divisor)
                                    : decimal_value(stored, field->scale);
}

struct value value_of_text(struct bytes text, unsigned conventions) {
    text = token_trim(text);
    struct token token = token_read(text, conventions);
    switch (token.class) {
    case TOKEN_MISSING: return (struct value){KIND_EMPTY, .number = NAN};
    case TOKEN_INTEGER: return whole_value(KIND_INTEGER, token.integer);
    case TOKEN_REAL:
        return token.large != 0 ? whole_value(KIND_INTEGER, token.large) : real_value(token.real);
    case TOKEN_TIME: return whole_value(KIND_TIME, token.integer);
    case TOKEN_BOOLEAN:
    case TOKEN_YES:
    case TOKEN_NO: return whole_value(KIND_BOOLEAN, token.integer);
    default: return (struct value){KIND_TEXT, .number = NAN, .text = text};
    }
}

int value_compare(struct value left, struct value right) {
    if (left.kind == KIND_TEXT) {
        size_t size = left.text.size < right.text.size ? left.text.size : right.text.size;
        int order = size > 0 ? memcmp(left.text.data, right.text.data, size) : 0;
        return order != 0 ? order : ORDER_OF(left.text.size, right.text.size);
    }
    if (left.kind == KIND_REAL || right.kind == KIND_REAL)
        return ORDER_OF(left.number, right.number);
    return ORDER_OF(left.whole, right.whole);
}

static struct markers make_markers(const json_t *texts, bool spares_zero) {
    struct markers markers = {0};
    size_t index;
    const json_t *item;
    json_array_foreach (texts, index, item) {
        struct bytes text = bytes_of_text(json_string_value(item));
        struct value value = value_of_text(text, DECIMAL_POINT);
        bool is_number = value.kind == KIND_INTEGER || value.kind == KIND_REAL;
        if (spares_zero && is_number && value.number == 0)
            continue;
        array_push(&markers.texts, text);
        if (is_number || value.kind == KIND_TIME)
            array_push(&markers.values, value);
    }
    return markers;
}

struct markers markers_make(const json_t *texts) {
    return make_markers(texts, false);
}

struct markers markers_make_for_labels(const json_t *texts) {
    return make_markers(texts, true);
}

void markers_free(struct markers *markers) {
    array_free(&markers->texts);
    array_free(&markers->values);
}

bool markers_have_text(const struct markers *markers, struct bytes text) {
    array_each (marker, &markers->texts)
        if (bytes_equal(*marker, text))
            return true;
    return false;
}

bool markers_have_float(const struct markers *markers, float number) {
    array_each (marker, &markers->values)
        if (marker->kind != KIND_TIME && (float)marker->number == number)
            return true;
    return false;
}

static bool is_marked(const struct markers *markers, const struct field *field,
                      struct value value) {
    if (value.kind == KIND_TEXT)
        return markers_have_text(markers, value.text);
    if (field->storage == STORAGE_F32)
        return markers_have_float(markers, (float)value.number);
    array_each (marker, &markers->values) {
        /* A number also marks a time, as its seconds: 0 is a common stand-in for no date. */
        bool is_same = (marker->kind == KIND_TIME) == (value.kind == KIND_TIME)
                           ? value_compare(*marker, value) == 0
                           : value.kind == KIND_TIME && marker->number == value.number;
        if (is_same)
            return true;
    }
    return false;
}

struct value value_unless_marked(const struct column *column, size_t row,
                                 const struct markers *markers) {
    struct value value = value_at(column, row);
    if (markers != NULL && value.kind != KIND_EMPTY && is_marked(markers, &column->field, value))
        return (struct value){KIND_EMPTY, .number = NAN};
    return value;
}

/* Floats find the few cells that are worth an exact look. */
static void blank_marked(const struct column *column, struct picks picks,
                         const struct markers *markers, float *values) {
    array_each (marker, &markers->values) {
        float near = (float)marker->number;
        for (size_t i = 0; i < picks.count; i++)
            if (values[i] == near &&
                value_unless_marked(column, picked(picks, i), markers).kind == KIND_EMPTY)
                values[i] = NAN;
    }
}

bool column_to_floats(const struct column *column, struct picks picks,
                      const struct markers *markers, float *out) {
    enum { STEP = 1024 };
    bool is_exact = true;
    if (column->field.storage == STORAGE_F32 && picks.rows == NULL && picks.count > 0) {
        column_copy_floats(column, picks.count, out);
        blank_marked(column, picks, markers, out);
        return true;
    }
    for (size_t done = 0; done < picks.count; done += STEP) {
        double wide[STEP];
        struct column part = *column;
        struct picks step = {picks.rows ? picks.rows + done : NULL, picks.count - done};
        step.count = step.count < STEP ? step.count : STEP;
        part.offset += picks.rows ? 0 : done;
        column_to_doubles(&part, step, wide);
        for (size_t i = 0; i < step.count; i++)
            out[done + i] = (float)wide[i];
        blank_marked(&part, step, markers, out + done);
        if (column->field.kind == KIND_INTEGER)
            for (size_t i = 0; i < step.count; i++)
                is_exact &= !islessgreater(wide[i], out[done + i]);
    }
    return is_exact;
}

static struct bytes write_digits(__int128_t whole, char digits[CELL_DIGITS_BYTES]) {
    char *end = digits + CELL_DIGITS_BYTES, *at = end;
    __uint128_t large = whole < 0 ? -(__uint128_t)whole : (__uint128_t)whole;
    for (; large > UINT64_MAX; large /= 10)
        *--at = (char)('0' + (int)(large % 10));
    uint64_t rest = (uint64_t)large; /* Dividing 64 bits is many times quicker. */
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (whole < 0)
        *--at = '-';
    return (struct bytes){(const uint8_t *)at, end - at};
}

enum cell_state value_name(struct value value, char digits[CELL_DIGITS_BYTES], struct bytes *out) {
    if (value.kind == KIND_EMPTY)
        return CELL_MISSING;
    if (value.kind == KIND_REAL || (value.kind == KIND_TIME && value.whole % MICROSECONDS != 0))
        return CELL_NOT_WHOLE;
    *out = value.kind == KIND_TEXT   ? value.text
           : value.kind == KIND_TIME ? write_digits(value.whole / MICROSECONDS, digits)
                                     : write_digits(value.whole, digits);
    return CELL_PRESENT;
}
