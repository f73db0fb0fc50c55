#include "executor/score/cells.h"

#include "common/text.h"
#include "executor/table/arrow_text.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

/* Among formats, says that some time is too far from 1970 to be counted in nanoseconds. */
#define BEYOND_NANOSECONDS "beyond nanoseconds"

static const uint8_t *bytes_at(const struct column *column, size_t row) {
    return (const uint8_t *)column->values + (column->offset + row) * column->field.width;
}

/* Of an integer or a time. */
static int64_t stored_integer(const struct column *column, size_t row) {
    __int128_t stored;
    column_stored_integer(column, row, &stored);
    return (int64_t)stored;
}

/* An integer of up to 256 bits, little-endian, with `scale` of its digits after a point. */
static void append_digits(struct buffer *out, struct bytes stored, bool is_signed, int scale) {
    enum { LIMBS = 8, DIGITS_MAX = 78 };
    bool is_negative = is_signed && stored.data[stored.size - 1] >= 0x80;
    uint32_t limbs[LIMBS];
    memset(limbs, is_negative ? 0xff : 0, sizeof(limbs));
    memcpy(limbs, stored.data, stored.size);
    for (size_t i = 0, carry = 1; is_negative && i < LIMBS; i++) {
        limbs[i] = ~limbs[i] + (uint32_t)carry;
        carry &= limbs[i] == 0;
    }
    char digits[DIGITS_MAX + 4], *end = digits + sizeof(digits), *at = end;
    size_t used = LIMBS;
    for (int place = 0; used > 0 || place <= scale; place++) {
        uint64_t rest = 0;
        for (size_t i = used; i-- > 0; rest %= 10)
            limbs[i] = (uint32_t)((rest = rest << 32 | limbs[i]) / 10);
        while (used > 0 && limbs[used - 1] == 0)
            used--;
        if (place == scale && scale > 0)
            *--at = '.';
        *--at = (char)('0' + rest);
    }
    if (is_negative)
        *--at = '-';
    buffer_append(out, at, (size_t)(end - at));
}

static void append_stored(struct buffer *out, const struct column *column, size_t row, int scale) {
    bool is_signed = column->field.storage < 'A' || column->field.storage > 'Z';
    append_digits(out, (struct bytes){bytes_at(column, row), column->field.width}, is_signed,
                  scale);
}

static void append_time(struct buffer *out, const struct column *column, size_t row) {
    const struct field *field = &column->field;
    int64_t ticks = stored_integer(column, row),
            per_second = field->divisor < 1 ? 1 : (int64_t)field->divisor;
    int places = (int)lround(log10((double)per_second));
    int64_t fraction = (ticks % per_second + per_second) % per_second;
    time_t seconds =
        field->divisor < 1 ? ticks * 86400 : ticks / per_second - (ticks % per_second < 0);
    struct tm when;
    char kind = field->format[1];
    if (kind == 'D' || gmtime_r(&seconds, &when) == NULL) { /* a duration, in seconds */
        append_stored(out, column, row, places);
        return;
    }
    /* strftime leaves out the leading zeros of an early year. */
    if (kind != 't')
        buffer_printf(out, "%04lld-%02d-%02d%s", when.tm_year + 1900LL, when.tm_mon + 1,
                      when.tm_mday, kind == 'd' ? "" : " ");
    if (kind != 'd')
        buffer_printf(out, "%02d:%02d:%02d", when.tm_hour, when.tm_min, when.tm_sec);
    if (fraction > 0)
        buffer_printf(out, ".%0*" PRId64, places, fraction);
    if (kind == 's' && strlen(field->format) > strlen("tsu:"))
        buffer_printf(out, "Z");
}

/* A present value, so that it reads back the same. */
static void append_value(struct buffer *out, const struct column *column, size_t row) {
    const struct field *field = &column->field;
    if (field->kind == KIND_TEXT) {
        struct bytes text = column_text(column, row);
        buffer_append(out, text.data, text.size);
    } else if (field->kind == KIND_TIME) {
        append_time(out, column, row);
    } else if (field->kind == KIND_BOOLEAN) {
        buffer_printf(out, column_number(column, row) != 0 ? "true" : "false");
    } else if (field->kind == KIND_INTEGER ||
               (field->storage == STORAGE_DECIMAL && field->scale >= 0 && field->scale <= 76)) {
        append_stored(out, column, row, field->scale);
    } else {
        double value = column_number(column, row);
        char *text = (char *)buffer_reserve(out, ARROW_NUMBER_BYTES);
        out->size += field->storage == STORAGE_F32 ? arrow_format_float((float)value, text)
                                                   : arrow_format_double(value, text);
    }
}

static bool is_one_of(const char *letters, uint8_t letter) {
    return letter != '\0' && strchr(letters, letter) != NULL;
}

void csv_append_text(struct buffer *out, struct bytes text) {
    size_t first = 0;
    while (first < text.size && text.data[first] == ' ')
        first++;
    bool is_formula = first < text.size && is_one_of("=+-@\t\r", text.data[first]) &&
                      !(arrow_parse_double(text, &(double){0}) && text.data[text.size - 1] <= '9');
    bool needs_quotes = text.size == 0;
    /* A spreadsheet may split at semicolons and tabs too. */
    for (size_t i = 0; i < text.size; i++)
        needs_quotes |= is_one_of(",\"\n\r;\t", text.data[i]);
    buffer_append(out, "\"", needs_quotes);
    buffer_append(out, "'", is_formula);
    for (size_t i = 0; i < text.size; i++) {
        buffer_append(out, "\"", text.data[i] == '"');
        buffer_append(out, text.data + i, 1);
    }
    buffer_append(out, "\"", needs_quotes);
}

/* Bytes that are not text would spoil the whole file, so they are spelt as PostgreSQL does. */
static void csv_append_bytes(struct buffer *out, struct bytes bytes) {
    if (utf8_is_valid(bytes) && (bytes.size == 0 || memchr(bytes.data, 0, bytes.size) == NULL)) {
        csv_append_text(out, bytes);
        return;
    }
    buffer_printf(out, "\\x");
    for (size_t i = 0; i < bytes.size; i++)
        buffer_printf(out, "%02x", bytes.data[i]);
}

void csv_append_rows(struct buffer *out, const struct column *columns, size_t count, size_t rows) {
    for (size_t row = 0; row < rows; row++) {
        for (const struct column *column = columns; column < columns + count; column++) {
            if (column_has(column, row) && column->field.kind == KIND_TEXT)
                csv_append_bytes(out, column_text(column, row));
            else if (column_has(column, row))
                append_value(out, column, row);
            buffer_append(out, column + 1 < columns + count ? "," : "\n", 1);
        }
    }
}

static bool read_spelt_integer(struct bytes text, int64_t *out) {
    size_t first = text.size > 0 && text.data[0] == '-';
    *out = 0;
    for (size_t i = first; i < text.size; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(*out, 10, out) ||
            __builtin_add_overflow(*out, first ? -digit : digit, out))
            return false;
    }
    return text.size > first && (text.data[first] != '0' || text.size == 1);
}

/* Some writers quote even the empty cell of a missing number. */
static bool spells_integers(const struct column *column, size_t rows, bool *has_digits) {
    for (size_t row = 0; row < rows; row++) {
        if (!column_has(column, row) || column_text(column, row).size == 0)
            continue;
        if (!read_spelt_integer(column_text(column, row), &(int64_t){0}))
            return false;
        *has_digits = true;
    }
    return true;
}

static bool is_timestamp(const char *format) {
    return text_starts_with(format, "ts");
}

void formats_note(json_t *formats, const struct column *column, size_t rows, bool is_untyped) {
    const char *format = column->field.format;
    bool has_digits = false;
    if (is_untyped && spells_integers(column, rows, &has_digits))
        format = has_digits ? "l" : "n";
    json_object_set_new(formats, format, json_true());
    for (size_t row = 0; is_timestamp(format) && format[2] != 'n' && row < rows; row++)
        if (fabs(column_number(column, row)) > (double)(INT64_MAX / 1000000000))
            json_object_set_new(formats, BEYOND_NANOSECONDS, json_true());
}

/* Whether `wide` holds every value of `narrow`: timestamps of one zone, or decimals of one scale.
 */
static bool covers(const char *wide, const char *narrow, const json_t *formats) {
    struct field a = field_make("", wide), b = field_make("", narrow);
    if (is_timestamp(wide) && is_timestamp(narrow))
        return strcmp(wide + 3, narrow + 3) == 0 && a.divisor >= b.divisor &&
               (wide[2] != 'n' || json_object_get(formats, BEYOND_NANOSECONDS) == NULL);
    if (a.storage == STORAGE_DECIMAL && b.storage == STORAGE_DECIMAL)
        return a.scale == b.scale && a.width == b.width &&
               strtol(wide + 2, NULL, 10) >= strtol(narrow + 2, NULL, 10);
    return strcmp(wide, narrow) == 0;
}

const char *format_covering(const json_t *formats) {
    const char *format, *widest = NULL;
    const json_t *seen;
    size_t count = 0, signed_integers = 0, within_double = 0;
    bool is_covered = true;
    json_object_foreach ((json_t *)formats, format, seen) {
        if (strcmp(format, "n") == 0 || strcmp(format, BEYOND_NANOSECONDS) == 0)
            continue;
        if (widest == NULL || covers(format, widest, formats))
            widest = format;
        else
            is_covered &= covers(widest, format, formats);
        count++;
        signed_integers += format[1] == '\0' && strchr("cCsSiIl", *format) != NULL;
        within_double += format[1] == '\0' && strchr("cCsSiIfg", *format) != NULL;
    }
    if (widest != NULL && is_covered)
        return widest;
    return count == 0 ? "u" : signed_integers == count ? "l" : within_double == count ? "g" : "u";
}

void builder_start(struct column_copy *builder, struct field field) {
    builder->column = (struct column){field};
    builder->valid.size = builder->values.size = builder->starts.size = 0;
    buffer_reserve(&builder->values, 1);
    buffer_append(&builder->starts, &(int32_t){0}, sizeof(int32_t));
}

static void append_bit(struct buffer *bits, size_t index, bool value) {
    if (index % 8 == 0)
        buffer_append(bits, "", 1);
    bits->data[index / 8] |= value << index % 8;
}

/* Empty text is a value only among text. */
static bool is_present_in(const struct field *field, const struct column *column, size_t row) {
    return column_has(column, row) &&
           (field->kind == KIND_TEXT || column->field.kind != KIND_TEXT ||
            column_text(column, row).size > 0);
}

static void append_converted(struct column_copy *builder, size_t index, const struct column *column,
                             size_t row) {
    const struct field *field = &builder->column.field;
    bool present = is_present_in(field, column, row);
    if (field->storage == STORAGE_TEXT) {
        if (present)
            append_value(&builder->values, column, row);
        buffer_append(&builder->starts, &(int32_t){(int32_t)builder->values.size}, sizeof(int32_t));
    } else if (field->storage == STORAGE_BITS) {
        append_bit(&builder->values, index, present && column_number(column, row) != 0);
    } else if (!present) {
        buffer_append(&builder->values, (const uint8_t[32]){0}, field->width);
    } else if (field->storage == STORAGE_F64) {
        buffer_append(&builder->values, &(double){column_number(column, row)}, sizeof(double));
    } else if (field->storage == STORAGE_DECIMAL) {
        buffer_append(&builder->values, bytes_at(column, row), field->width);
    } else {
        int64_t whole;
        if (column->field.kind == KIND_TEXT)
            read_spelt_integer(column_text(column, row), &whole);
        else
            whole = stored_integer(column, row) * llround(field->divisor / column->field.divisor);
        buffer_append(&builder->values, &whole, sizeof(whole));
    }
}

void builder_append(struct column_copy *builder, size_t filled, const struct column *column,
                    size_t rows) {
    const struct field *field = &builder->column.field;
    bool is_same = field->width > 0 && strcmp(field->format, column->field.format) == 0;
    if (is_same)
        buffer_append(&builder->values, bytes_at(column, 0), rows * field->width);
    for (size_t row = 0; row < rows; row++) {
        append_bit(&builder->valid, filled + row, is_present_in(field, column, row));
        if (!is_same)
            append_converted(builder, filled + row, column, row);
    }
    builder->column.valid = builder->valid.data;
    builder->column.values = builder->values.data;
    builder->column.starts = (const int32_t *)builder->starts.data;
}
