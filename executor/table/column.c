#include "executor/table/column.h"

#include "common/text.h"

#include <math.h>

static const char *const kind_names[KIND_COUNT] = {
    "empty", "boolean", "integer", "number", "time", "text", "nested",
};

const char *kind_name(enum column_kind kind) {
    return kind_names[kind];
}

enum column_kind kind_from_name(const char *name) {
    enum column_kind kind = KIND_EMPTY;
    while (kind < KIND_COUNT && (name == NULL || strcmp(name, kind_names[kind]) != 0))
        kind++;
    return kind;
}

static const struct field formats[] = {
    {NULL, "n", KIND_EMPTY, STORAGE_NONE, 0, 1},
    {NULL, "b", KIND_BOOLEAN, STORAGE_BITS, 0, 1},
    {NULL, "c", KIND_INTEGER, STORAGE_I8, 1, 1},
    {NULL, "C", KIND_INTEGER, STORAGE_U8, 1, 1},
    {NULL, "s", KIND_INTEGER, STORAGE_I16, 2, 1},
    {NULL, "S", KIND_INTEGER, STORAGE_U16, 2, 1},
    {NULL, "i", KIND_INTEGER, STORAGE_I32, 4, 1},
    {NULL, "I", KIND_INTEGER, STORAGE_U32, 4, 1},
    {NULL, "l", KIND_INTEGER, STORAGE_I64, 8, 1},
    {NULL, "L", KIND_INTEGER, STORAGE_U64, 8, 1},
    {NULL, "f", KIND_REAL, STORAGE_F32, 4, 1},
    {NULL, "g", KIND_REAL, STORAGE_F64, 8, 1},
    {NULL, "d:", KIND_REAL, STORAGE_DECIMAL, 16, 1},
    {NULL, "u", KIND_TEXT, STORAGE_TEXT, 0, 1},
    {NULL, "z", KIND_TEXT, STORAGE_TEXT, 0, 1},
    {NULL, "tdD", KIND_TIME, STORAGE_I32, 4, 1.0 / 86400},
    {NULL, "tdm", KIND_TIME, STORAGE_I64, 8, 1e3},
    {NULL, "tts", KIND_TIME, STORAGE_I32, 4, 1},
    {NULL, "ttm", KIND_TIME, STORAGE_I32, 4, 1e3},
    {NULL, "ttu", KIND_TIME, STORAGE_I64, 8, 1e6},
    {NULL, "ttn", KIND_TIME, STORAGE_I64, 8, 1e9},
    {NULL, "tss", KIND_TIME, STORAGE_I64, 8, 1},
    {NULL, "tsm", KIND_TIME, STORAGE_I64, 8, 1e3},
    {NULL, "tsu", KIND_TIME, STORAGE_I64, 8, 1e6},
    {NULL, "tsn", KIND_TIME, STORAGE_I64, 8, 1e9},
    {NULL, "tDs", KIND_TIME, STORAGE_I64, 8, 1},
    {NULL, "tDm", KIND_TIME, STORAGE_I64, 8, 1e3},
    {NULL, "tDu", KIND_TIME, STORAGE_I64, 8, 1e6},
    {NULL, "tDn", KIND_TIME, STORAGE_I64, 8, 1e9},
};

struct field field_make(const char *name, const char *format) {
    struct field field = {.kind = KIND_NESTED, .storage = STORAGE_NONE};
    for (size_t i = 0; i < COUNT_OF(formats) && field.kind == KIND_NESTED; i++)
        if (text_starts_with(format, formats[i].format))
            field = formats[i];
    field.name = name;
    field.format = format;
    if (field.storage == STORAGE_DECIMAL) { /* d:precision,scale[,bits] */
        char *rest = strchr(format, ',');
        field.scale = (int)strtol(rest + 1, &rest, 10);
        field.divisor = pow(10, field.scale);
        field.kind = field.scale == 0 ? KIND_INTEGER : KIND_REAL;
        if (*rest == ',')
            field.width = strtoul(rest + 1, NULL, 10) / 8;
    }
    return field;
}

bool column_stored_integer(const struct column *column, size_t row, __int128_t *out) {
    const struct field *field = &column->field;
    const uint8_t *bytes = (const uint8_t *)column->values + (column->offset + row) * field->width;
    size_t width = field->width < sizeof(*out) ? field->width : sizeof(*out);
    bool is_unsigned = field->storage >= 'A' && field->storage <= 'Z';
    bool is_negative = !is_unsigned && bytes[width - 1] >= 0x80;
    *out = is_negative ? -1 : 0;
    memcpy(out, bytes, width);
    for (size_t at = width; at < field->width; at++)
        if (bytes[at] != (is_negative ? 0xff : 0))
            return false;
    return true;
}

/* A little-endian two's complement integer of a multiple of four bytes. */
static double decimal_digits(const uint8_t *bytes, size_t width) {
    int32_t top;
    memcpy(&top, bytes + width - 4, 4);
    long double value = top;
    for (size_t at = width - 4; at > 0; at -= 4) {
        uint32_t limb;
        memcpy(&limb, bytes + at - 4, 4);
        value = value * 0x1p32L + limb;
    }
    return (double)value;
}

#define WIDEN(type)                                                                                \
    for (size_t i = 0; i < picks.count; i++)                                                       \
    out[i] = (double)((const type *)column->values)[column->offset + picked(picks, i)]

static void widen(const struct column *column, struct picks picks, double *out) {
    const uint8_t *bytes = column->values;
    switch (column->field.storage) {
    case STORAGE_I8: WIDEN(int8_t); break;
    case STORAGE_U8: WIDEN(uint8_t); break;
    case STORAGE_I16: WIDEN(int16_t); break;
    case STORAGE_U16: WIDEN(uint16_t); break;
    case STORAGE_I32: WIDEN(int32_t); break;
    case STORAGE_U32: WIDEN(uint32_t); break;
    case STORAGE_I64: WIDEN(int64_t); break;
    case STORAGE_U64: WIDEN(uint64_t); break;
    case STORAGE_F32: WIDEN(float); break;
    case STORAGE_F64: WIDEN(double); break;
    case STORAGE_BITS:
        for (size_t i = 0; i < picks.count; i++) {
            size_t bit = column->offset + picked(picks, i);
            out[i] = bytes[bit / 8] >> (bit % 8) & 1;
        }
        break;
    case STORAGE_DECIMAL:
        for (size_t i = 0, width = column->field.width; i < picks.count; i++)
            out[i] = decimal_digits(bytes + (column->offset + picked(picks, i)) * width, width);
        break;
    case STORAGE_NONE:
    case STORAGE_TEXT:
        for (size_t i = 0; i < picks.count; i++)
            out[i] = NAN;
        break;
    }
}

/* Adding one of these needs no branch, and missing values come at random. */
static const float gap_unless[2] = {NAN, -0.0F};

void column_to_doubles(const struct column *column, struct picks picks, double *out) {
    widen(column, picks, out);
    double divisor = column->field.divisor;
    if (divisor != 1 && divisor != 0) {
        double factor = round(1 / divisor);
        for (size_t i = 0; i < picks.count; i++)
            out[i] = divisor < 1 ? out[i] * factor : out[i] / divisor;
    }
    if (column->valid != NULL)
        for (size_t i = 0; i < picks.count; i++)
            out[i] += gap_unless[column_has(column, picked(picks, i))];
}

double column_number(const struct column *column, size_t row) {
    double number;
    column_to_doubles(column, (struct picks){&(uint32_t){row}, 1}, &number);
    return number;
}

void column_copy_floats(const struct column *column, size_t count, float *out) {
    const float *values = (const float *)column->values + column->offset;
    const uint8_t *valid = column->valid;
    if (valid == NULL) {
        memcpy(out, values, count * sizeof(float));
        return;
    }
    for (size_t i = 0, bit = column->offset; i < count; i++, bit++)
        out[i] = values[i] + gap_unless[valid[bit / 8] >> (bit % 8) & 1];
}

static const uint8_t *take_bits(const uint8_t *bits, size_t offset, struct picks picks,
                                struct buffer *out) {
    uint8_t *taken = memset(buffer_reserve(out, picks.count / 8 + 1), 0, picks.count / 8 + 1);
    for (size_t i = 0; i < picks.count; i++) {
        size_t bit = offset + picked(picks, i);
        taken[i / 8] |= (bits[bit / 8] >> (bit % 8) & 1) << (i % 8);
    }
    return taken;
}

void column_take(const struct column *column, struct picks picks, struct column_copy *out) {
    const uint8_t *bytes = column->values;
    size_t width = column->field.width;
    out->values.size = out->starts.size = 0;
    out->column = (struct column){.field = column->field};
    if (column->field.storage == STORAGE_NONE)
        return;
    if (column->valid != NULL)
        out->column.valid = take_bits(column->valid, column->offset, picks, &out->valid);
    buffer_reserve(&out->values, picks.count * width + 1);
    if (column->field.storage == STORAGE_BITS) {
        take_bits(bytes, column->offset, picks, &out->values);
    } else if (column->field.storage == STORAGE_TEXT) {
        int32_t *starts = (int32_t *)buffer_reserve(&out->starts, (picks.count + 1) * 4);
        starts[0] = 0;
        for (size_t i = 0; i < picks.count; i++) {
            struct bytes text = column_text(column, picked(picks, i));
            buffer_append(&out->values, text.data, text.size);
            starts[i + 1] = (int32_t)out->values.size;
        }
        out->column.starts = starts;
    } else {
        for (size_t i = 0; i < picks.count; i++)
            buffer_append(&out->values, bytes + (column->offset + picked(picks, i)) * width, width);
    }
    out->column.values = out->values.data;
}

void column_copy_free(struct column_copy *copy) {
    buffer_free(&copy->valid);
    buffer_free(&copy->values);
    buffer_free(&copy->starts);
}
