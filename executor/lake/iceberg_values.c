/* The partition values and bounds in a manifest. */
#include "executor/lake/iceberg.h"

#include <sodium.h>
#include <time.h>

#define PARTITION "102"
#define LOWER_BOUNDS "125"
#define UPPER_BOUNDS "128"

static struct buffer bytes_from_hex(const char *digits) {
    struct buffer bytes = {0};
    size_t size = digits ? strlen(digits) : 0;
    sodium_hex2bin(buffer_reserve(&bytes, size / 2 + 1), size / 2, digits ? digits : "", size, NULL,
                   &bytes.size, NULL);
    return bytes;
}

json_t *text_from_hex(const char *digits) {
    struct buffer bytes = bytes_from_hex(digits);
    json_t *text = digits ? json_stringn((const char *)bytes.data, bytes.size) : NULL;
    buffer_free(&bytes);
    return text;
}

/* Its digits are a big-endian integer. */
static json_t *decimal_text(struct bytes bytes, int scale) {
    if (bytes.size == 0 || bytes.size > sizeof(__uint128_t))
        return NULL;
    bool is_negative = bytes.data[0] >= 0x80;
    __uint128_t digits = is_negative ? ~(__uint128_t)0 : 0;
    for (size_t i = 0; i < bytes.size; i++)
        digits = digits << 8 | bytes.data[i];
    digits = is_negative ? -digits : digits;
    char text[64], *at = text + sizeof(text);
    *--at = '\0';
    for (int place = 0; digits > 0 || place <= scale; place++, digits /= 10) {
        if (place == scale && scale > 0)
            *--at = '.';
        *--at = (char)('0' + digits % 10);
    }
    return json_sprintf("%s%s", is_negative ? "-" : "", at);
}

/* A column that has been widened keeps its narrower bounds, which for a date are in other units. */
static json_t *number_from(const struct field *type, struct bytes bytes) {
    union {
        int32_t narrow;
        int64_t wide;
        float single;
        double real;
    } number;
    bool is_wide = bytes.size == sizeof(int64_t);
    if ((!is_wide && bytes.size != sizeof(int32_t)) ||
        (type->kind == KIND_TIME && bytes.size != type->width))
        return NULL;
    memcpy(&number, bytes.data, bytes.size);
    if (type->kind == KIND_REAL)
        return json_finite(is_wide ? number.real : number.single);
    return json_integer(is_wide ? number.wide : number.narrow);
}

static struct field type_of(const json_t *field) {
    const char *format = json_get_text(field, "format");
    return field_make("", format ? format : "n");
}

/* NULL if it is not known. */
static json_t *decode_bound(const json_t *field, const char *digits) {
    struct field type = type_of(field);
    if (type.kind == KIND_TEXT)
        return json_get_bool(field, "is_uuid") ? NULL : text_from_hex(digits);
    struct buffer bytes = bytes_from_hex(digits);
    json_t *value = type.storage == STORAGE_DECIMAL ? decimal_text(buffer_bytes(&bytes), type.scale)
                                                    : number_from(&type, buffer_bytes(&bytes));
    buffer_free(&bytes);
    return value;
}

/* Avro gives all but decimals, UUIDs and bytes in the form that a constant has. */
static json_t *decode_partition_value(const json_t *field, json_t *value) {
    enum { UUID_DIGITS = 32 };
    struct field type = type_of(field);
    const char *hex = json_string_value(value);
    if (hex != NULL && json_get_bool(field, "is_uuid") && strlen(hex) == UUID_DIGITS)
        return json_sprintf("%.8s-%.4s-%.4s-%.4s-%s", hex, hex + 8, hex + 12, hex + 16, hex + 20);
    if (hex != NULL && type.format[0] == 'z')
        return json_pack("{sO}", "hex", value);
    json_t *decimal =
        hex != NULL && type.storage == STORAGE_DECIMAL ? decode_bound(field, hex) : NULL;
    return decimal ? decimal : json_incref(value);
}

static const json_t *find_field(const json_t *fields, int64_t id) {
    const json_t *found = NULL;
    for (size_t i = 0; found == NULL && i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        found = json_get_int(field, "id", -1) == id
                    ? field
                    : find_field(json_object_get(field, "fields"), id);
    }
    return found;
}

/* The members of the partition are in the order of the spec. */
static json_t *partition_value(const struct iceberg_file *file, size_t index) {
    json_t *partition = json_object_get(file->record, PARTITION);
    void *member = json_object_iter(partition);
    while (member != NULL && index-- > 0)
        member = json_object_iter_next(partition, member);
    return json_object_iter_value(member);
}

static bool has_transform(const json_t *part, const char *name) {
    const char *transform = json_get_text(part, "transform");
    return transform != NULL && strcmp(transform, name) == 0;
}

json_t *iceberg_constants(const struct iceberg_file *file) {
    json_t *constants = json_object(), *part;
    size_t index;
    json_array_foreach (file->spec, index, part) {
        const json_t *field = has_transform(part, "identity")
                                  ? find_field(file->fields, json_get_int(part, "source-id", -1))
                                  : NULL;
        if (field != NULL)
            json_object_set_new(constants, json_get_text(field, "key"),
                                decode_partition_value(field, partition_value(file, index)));
    }
    return constants;
}

/* A map is an array of records, each of a key and a value. */
const char *iceberg_bound(const json_t *record, bool is_upper, int64_t id) {
    json_t *pair;
    size_t index;
    json_array_foreach (json_object_get(record, is_upper ? UPPER_BOUNDS : LOWER_BOUNDS), index,
                        pair) {
        void *key = json_object_iter(pair);
        if (json_integer_value(json_object_iter_value(key)) == id)
            return json_string_value(json_object_iter_value(json_object_iter_next(pair, key)));
    }
    return NULL;
}

/* When the year, month, day or hour of that number since 1970 begins. KIND_EMPTY for any other. */
static struct value period_start(const json_t *part, int64_t number) {
    enum { PERIODS_MAX = 100000000 };
    struct tm start = {.tm_year = 70, .tm_mday = 1};
    int *unit = has_transform(part, "year")    ? &start.tm_year
                : has_transform(part, "month") ? &start.tm_mon
                : has_transform(part, "day")   ? &start.tm_mday
                : has_transform(part, "hour")  ? &start.tm_hour
                                               : NULL;
    /* Early writers rounded the times before 1970 the wrong way. */
    if (unit == NULL || number < 1 || number > PERIODS_MAX)
        return (struct value){KIND_EMPTY};
    *unit += (int)number;
    time_t seconds = timegm(&start);
    return (struct value){KIND_TIME, (__int128_t)seconds * 1000000, (double)seconds};
}

static struct value keep_value(const struct iceberg_file *file, const json_t *field,
                               json_t *value) {
    json_array_append_new(file->made, value);
    return field_value(field, value);
}

void iceberg_find_bounds(void *context, const field_path *column, struct bounds *out) {
    const struct iceberg_file *file = context;
    const json_t *field = column->items[column->count - 1], *part;
    int64_t id = json_get_int(field, "id", -1);
    size_t index;
    out->low = keep_value(file, field, decode_bound(field, iceberg_bound(file->record, false, id)));
    out->high = keep_value(file, field, decode_bound(field, iceberg_bound(file->record, true, id)));
    json_array_foreach (file->spec, index, part) {
        json_t *value =
            json_get_int(part, "source-id", -1) == id ? partition_value(file, index) : NULL;
        if (value != NULL && has_transform(part, "identity")) {
            out->low = out->high = keep_value(file, field, decode_partition_value(field, value));
            out->are_all_missing = json_is_null(value) && type_of(field).kind != KIND_REAL;
        } else if (json_is_integer(value) && out->low.kind == KIND_EMPTY &&
                   json_integer_value(value) < INT32_MAX) {
            out->low = period_start(part, json_integer_value(value));
            out->high = period_start(part, json_integer_value(value) + 1);
            out->high.whole--;
        }
    }
}
