#include "worker/score/cells.h"

#include "common/text.h"
#include "worker/table/arrow_text.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

static const uint8_t *value_at(const struct column *column, size_t row) {
    return (const uint8_t *)column->values + (column->offset + row) * column->field.width;
}

/* Of an integer, a time or a decimal of up to 38 digits. */
static __int128_t stored_integer(const struct column *column, size_t row) {
    const uint8_t *bytes = value_at(column, row);
    size_t width = column->field.width < 16 ? column->field.width : 16;
    bool is_unsigned = column->field.storage >= 'A' && column->field.storage <= 'Z';
    __int128_t value = !is_unsigned && bytes[width - 1] >= 0x80 ? -1 : 0;
    memcpy(&value, bytes, width);
    return value;
}

static void append_decimal(struct buffer *out, __int128_t value, int scale) {
    char digits[48], *end = digits + sizeof(digits), *at = end;
    __uint128_t size = value < 0 ? -(__uint128_t)value : (__uint128_t)value;
    for (int place = 0; size > 0 || place <= scale; place++, size /= 10) {
        if (place == scale && scale > 0)
            *--at = '.';
        *--at = (char)('0' + (int)(size % 10));
    }
    if (value < 0)
        *--at = '-';
    buffer_append(out, at, (size_t)(end - at));
}

static void append_time(struct buffer *out, const struct column *column, size_t row) {
    const struct field *field = &column->field;
    int64_t ticks = (int64_t)stored_integer(column, row),
            per_second = field->divisor < 1 ? 1 : (int64_t)field->divisor;
    int places = (int)lround(log10((double)per_second));
    int64_t fraction = (ticks % per_second + per_second) % per_second;
    time_t seconds =
        field->divisor < 1 ? ticks * 86400 : ticks / per_second - (ticks % per_second < 0);
    struct tm when;
    char text[48], kind = field->format[1];
    if (kind == 'D' || gmtime_r(&seconds, &when) == NULL) { /* a duration, in seconds */
        append_decimal(out, ticks, places);
        return;
    }
    buffer_append(out, text,
                  strftime(text, sizeof(text),
                           kind == 'd'   ? "%F"
                           : kind == 't' ? "%T"
                                         : "%F %T",
                           &when));
    if (fraction > 0)
        buffer_printf(out, ".%0*" PRId64, places, fraction);
    if (kind == 's' && strlen(field->format) > strlen("tsu:"))
        buffer_printf(out, "Z");
}

/* A present value, so that it reads back the same. */
static void append_value(struct buffer *out, const struct column *column, size_t row) {
    const struct field *field = &column->field;
    int scale = field->storage == STORAGE_DECIMAL ? (int)lround(log10(field->divisor)) : 0;
    if (field->kind == KIND_TEXT) {
        struct bytes text = column_text(column, row);
        buffer_append(out, text.data, text.size);
    } else if (field->kind == KIND_TIME) {
        append_time(out, column, row);
    } else if (field->kind == KIND_BOOLEAN) {
        buffer_printf(out, column_number(column, row) != 0 ? "true" : "false");
    } else if (field->kind == KIND_INTEGER || (field->storage == STORAGE_DECIMAL &&
                                               field->width <= 16 && scale >= 0 && scale <= 38)) {
        append_decimal(out, stored_integer(column, row), scale);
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

void csv_append_rows(struct buffer *out, const struct column *columns, size_t count, size_t rows) {
    for (size_t row = 0; row < rows; row++) {
        for (const struct column *column = columns; column < columns + count; column++) {
            if (column_has(column, row) && column->field.kind == KIND_TEXT)
                csv_append_text(out, column_text(column, row));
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

bool column_spells_integers(const struct column *column, size_t rows) {
    for (size_t row = 0; row < rows; row++)
        if (column_has(column, row) && !read_spelt_integer(column_text(column, row), &(int64_t){0}))
            return false;
    return true;
}

const char *format_covering(const json_t *formats) {
    const char *format, *only = "u";
    const json_t *seen;
    size_t count = 0, signed_integers = 0, within_double = 0;
    json_object_foreach ((json_t *)formats, format, seen) {
        if (strcmp(format, "n") == 0)
            continue;
        only = format;
        count++;
        signed_integers += format[1] == '\0' && strchr("cCsSiIl", *format) != NULL;
        within_double += format[1] == '\0' && strchr("cCsSiIfg", *format) != NULL;
    }
    return count <= 1 ? only : signed_integers == count ? "l" : within_double == count ? "g" : "u";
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

static void append_converted(struct column_copy *builder, size_t index, const struct column *column,
                             size_t row) {
    const struct field *field = &builder->column.field;
    bool present = column_has(column, row);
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
    } else {
        int64_t whole;
        if (column->field.kind == KIND_TEXT)
            read_spelt_integer(column_text(column, row), &whole);
        else
            whole = (int64_t)stored_integer(column, row);
        buffer_append(&builder->values, &whole, sizeof(whole));
    }
}

void builder_append(struct column_copy *builder, size_t filled, const struct column *column,
                    size_t rows) {
    const struct field *field = &builder->column.field;
    bool is_same = field->width > 0 && strcmp(field->format, column->field.format) == 0;
    if (is_same)
        buffer_append(&builder->values, value_at(column, 0), rows * field->width);
    for (size_t row = 0; row < rows; row++) {
        append_bit(&builder->valid, filled + row, column_has(column, row));
        if (!is_same)
            append_converted(builder, filled + row, column, row);
    }
    builder->column.valid = builder->valid.data;
    builder->column.values = builder->values.data;
    builder->column.starts = (const int32_t *)builder->starts.data;
}
