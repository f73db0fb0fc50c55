#include "executor/lake/columns.h"

#include "common/text.h"
#include "executor/table/text/token.h"

#include <strings.h>

typedef int name_comparison(const char *, const char *, size_t);

/* Counts the columns of that name, and leaves the path of the last in `out`. */
static size_t count_columns(const json_t *fields, const char *name, name_comparison *compare,
                            field_path *above, field_path *out) {
    size_t count = 0, index;
    const json_t *field;
    json_array_foreach (fields, index, field) {
        const char *own = json_get_text(field, "name");
        size_t size = strlen(own);
        if (compare(name, own, size) != 0)
            continue;
        array_push(above, field);
        if (name[size] == '.')
            count += count_columns(json_object_get(field, "fields"), name + size + 1, compare,
                                   above, out);
        if (name[size] == '\0' && json_object_get(field, "fields") == NULL) {
            out->count = 0;
            array_each (step, above)
                array_push(out, *step);
            count++;
        }
        above->count--;
    }
    return count;
}

field_path table_find_column(const json_t *fields, const char *name) {
    field_path above = {0}, found = {0};
    size_t count = count_columns(fields, name, strncmp, &above, &found);
    if ((count > 0 ? count : count_columns(fields, name, strncasecmp, &above, &found)) != 1)
        array_free(&found);
    array_free(&above);
    return found;
}

json_t *decimal_format(const char *type) {
    enum { PRECISION_MAX = 38 };
    unsigned precision, scale;
    bool is_decimal = sscanf(type, "decimal(%2u ,%2u)", &precision, &scale) == 2 && precision > 0 &&
                      precision <= PRECISION_MAX && scale <= PRECISION_MAX;
    return is_decimal ? json_sprintf("d:%u,%u", precision, scale) : NULL;
}

static struct value spelt_value(const struct field *field, struct bytes text) {
    if (field->kind == KIND_TEXT)
        return (struct value){field->format[0] == 'u' ? KIND_TEXT : KIND_EMPTY, .text = text};
    struct value value = value_of_text(text, DECIMAL_POINT);
    bool fits = field->kind == KIND_TIME ? value.kind == KIND_TIME : value_is_number(value);
    return fits ? value : (struct value){KIND_EMPTY};
}

/* As a double, a decimal may have lost digits. */
static struct value number_value(const struct field *field, const json_t *number) {
    if (field->kind == KIND_REAL && field->storage != STORAGE_DECIMAL)
        return (struct value){KIND_REAL, .number = json_number_value(number)};
    int64_t wide = json_integer_value(number);
    struct column cell = {*field, .values = &wide};
    bool fits =
        json_is_integer(number) && (field->kind == KIND_INTEGER || field->kind == KIND_TIME);
    cell.field.storage = STORAGE_I64;
    cell.field.width = sizeof(wide);
    return fits ? value_at(&cell, 0) : (struct value){KIND_EMPTY};
}

struct value field_value(const json_t *field, const json_t *given) {
    const char *format = json_get_text(field, "format");
    struct field type = field_make("", format ? format : "n");
    struct value value = {KIND_EMPTY};
    if (type.kind == KIND_EMPTY)
        return value;
    if (json_is_string(given))
        value = spelt_value(&type, (struct bytes){(const uint8_t *)json_string_value(given),
                                                  json_string_length(given)});
    else if (json_is_number(given))
        value = number_value(&type, given);
    else if (json_is_boolean(given) && type.kind == KIND_BOOLEAN)
        value = (struct value){KIND_BOOLEAN, json_is_true(given), json_is_true(given)};
    if (type.storage == STORAGE_F32 && value_is_number(value))
        value = (struct value){KIND_REAL, .number = (float)value.number};
    return value;
}

bool table_check_fields(const json_t *fields, int depth, struct error *error) {
    enum { DEPTH_MAX = 64 };
    return (json_is_array(fields) && depth <= DEPTH_MAX) ||
           fail(error, "its schema is missing or malformed, or nests more than %d deep", DEPTH_MAX);
}
