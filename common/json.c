#include "common/json.h"

#include "common/text.h"

#include <math.h>
#include <string.h>

const char *json_get_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

int64_t json_get_int(const json_t *object, const char *key, int64_t absent) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : absent;
}

double json_get_number(const json_t *object, const char *key, double absent) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : absent;
}

bool json_get_bool(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

bool json_text_is(const json_t *object, const char *key, const char *text) {
    const char *actual = json_get_text(object, key);
    return actual != NULL && strcmp(actual, text) == 0;
}

bool json_has_text(const json_t *array, const char *text) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (bytes_equal(bytes_of_text(json_string_value(json_array_get(array, i))),
                        bytes_of_text(text)))
            return true;
    return false;
}

json_t *json_readable(struct bytes text) {
    struct buffer clean = {0};
    for (size_t at = 0; at < text.size;) {
        size_t size = utf8_character_size((struct bytes){text.data + at, text.size - at});
        if (size == 0 || text.data[at] == '\0')
            buffer_append(&clean, "\xef\xbf\xbd", 3);
        else
            buffer_append(&clean, text.data + at, size);
        at += size ? size : 1;
    }
    json_t *string = json_string(buffer_text(&clean));
    buffer_free(&clean);
    return string;
}

json_t *json_finite(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_hash(uint64_t hash) {
    return json_sprintf("%016llx", (unsigned long long)hash);
}

json_t *json_from_bytes(struct bytes bytes, struct error *error) {
    json_error_t cause;
    const char *text = bytes.size ? (const char *)bytes.data : "";
    json_t *value = json_loadb(text, bytes.size, JSON_DECODE_ANY, &cause);
    if (value == NULL)
        error_set(error, ERROR_FAILED, "not JSON: line %d: %s", cause.line, cause.text);
    return value;
}

static int append(const char *data, size_t size, void *out) {
    buffer_append(out, data, size);
    return 0;
}

void json_write(struct buffer *out, const json_t *value) {
    json_dump_callback(value, append, out, JSON_COMPACT | JSON_ENCODE_ANY);
}
