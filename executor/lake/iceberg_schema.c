/* An Iceberg table's schemas and partition specs. */
#include "executor/lake/iceberg.h"

static const struct {
    const char *type, *format;
} formats[] = {{"boolean", "b"},
               {"int", "i"},
               {"long", "l"},
               {"float", "f"},
               {"double", "g"},
               {"date", "tdD"},
               {"time", "ttu"},
               {"timestamp", "tsu:"},
               {"timestamptz", "tsu:UTC"},
               {"timestamp_ns", "tsn:"},
               {"timestamptz_ns", "tsn:UTC"},
               {"string", "u"},
               {"uuid", "u"},
               {"binary", "z"},
               {"unknown", "n"}};

static json_t *format_of(const char *type) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcmp(type, formats[i].type) == 0)
            return json_string(formats[i].format);
    return text_starts_with(type, "fixed[") ? json_string("z") : decimal_format(type);
}

static const json_t *find_by(const json_t *items, const char *key, int64_t id) {
    for (size_t i = 0; i < json_array_size(items); i++)
        if (json_get_int(json_array_get(items, i), key, -1) == id)
            return json_array_get(items, i);
    return NULL;
}

static json_t *default_of(const json_t *given, const char *format) {
    json_t *value = json_object_get(given, "initial-default");
    if (value == NULL || json_is_null(value))
        return NULL;
    return format != NULL && strcmp(format, "z") == 0 ? json_pack("{sO}", "hex", value)
                                                      : json_incref(value);
}

/* `mapping` is the part of the name mapping for these fields, or NULL if the table has none. */
static json_t *read_fields(const json_t *type, const json_t *mapping, int depth,
                           struct error *error);

static bool read_type(const json_t *type, const json_t *mapping, int depth, json_t *field,
                      struct error *error) {
    const char *name = json_string_value(type), *sort = json_get_text(type, "type");
    if (sort != NULL && strcmp(sort, "struct") == 0)
        return json_object_set_new(field, "fields", read_fields(type, mapping, depth + 1, error)) ==
               0;
    if (name == NULL)
        return true;
    if (strcmp(name, "uuid") == 0)
        json_object_set_new(field, "is_uuid", json_true());
    if (strcmp(name, "variant") == 0 || text_starts_with(name, "geometry") ||
        text_starts_with(name, "geography"))
        return json_object_set_new(field, "is_opaque", json_true()) == 0;
    return json_object_set_new(field, "format", format_of(name)) == 0 ||
           fail(error, "column \"%s\" has the type \"%s\", which Copse does not know",
                json_get_text(field, "name"), name);
}

static json_t *read_field(const json_t *given, const json_t *mapping, int depth,
                          struct error *error) {
    int64_t id = json_get_int(given, "id", -1);
    const json_t *mapped = find_by(mapping, "field-id", id);
    if (id < 0 || json_get_text(given, "name") == NULL) {
        error_set(error, ERROR_FAILED, "a column of its schema lacks its name or id");
        return NULL;
    }
    json_t *field = json_pack("{ss sI so}", "name", json_get_text(given, "name"), "id",
                              (json_int_t)id, "key", json_sprintf("%lld", (long long)id));
    json_t *names = json_object_get(mapped, "names"), *members = json_object_get(mapped, "fields");
    if (mapping != NULL)
        json_object_set_new(field, "stored", names ? json_incref(names) : json_array());
    if (!read_type(json_object_get(given, "type"), members || !mapping ? members : json_null(),
                   depth, field, error)) {
        json_decref(field);
        return NULL;
    }
    json_object_set_new(field, "default", default_of(given, json_get_text(field, "format")));
    return field;
}

static json_t *read_fields(const json_t *type, const json_t *mapping, int depth,
                           struct error *error) {
    json_t *fields = json_array(), *given = json_object_get(type, "fields");
    bool ok = table_check_fields(given, depth, error);
    for (size_t i = 0; ok && i < json_array_size(given); i++)
        ok = json_array_append_new(
                 fields, read_field(json_array_get(given, i), mapping, depth, error)) == 0;
    if (!ok)
        json_decref(fields);
    return ok ? fields : NULL;
}

static json_t *read_mapping(const json_t *metadata) {
    const char *text =
        json_get_text(json_object_get(metadata, "properties"), "schema.name-mapping.default");
    return text ? json_loads(text, 0, NULL) : NULL;
}

/* Format 1 may have a single schema and a single spec. */
json_t *iceberg_read_schema(const json_t *metadata, int64_t schema_id, struct error *error) {
    const json_t *schemas = json_object_get(metadata, "schemas");
    json_t *mapping = read_mapping(metadata);
    json_t *fields = read_fields(schemas ? find_by(schemas, "schema-id", schema_id)
                                         : json_object_get(metadata, "schema"),
                                 mapping, 0, error);
    json_decref(mapping);
    return fields;
}

json_t *iceberg_find_field(const json_t *metadata, int64_t id) {
    const json_t *schemas = json_object_get(metadata, "schemas"), *given = NULL;
    for (size_t i = json_array_size(schemas); given == NULL && i-- > 0;)
        given = find_by(json_object_get(json_array_get(schemas, i), "fields"), "id", id);
    json_t *mapping = read_mapping(metadata);
    json_t *field = read_field(given, mapping, 0, &(struct error){0});
    json_decref(mapping);
    return field;
}

const json_t *iceberg_find_spec(const json_t *metadata, int64_t id) {
    const json_t *specs = json_object_get(metadata, "partition-specs");
    return specs ? json_object_get(find_by(specs, "spec-id", id), "fields")
                 : json_object_get(metadata, "partition-spec");
}
