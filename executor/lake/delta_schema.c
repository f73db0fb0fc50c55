/* A Delta table's protocol and schema. */
#include "executor/lake/delta.h"

#include <strings.h>

enum { READER_VERSION_MAX = 3 };

/* Variant columns are nested ones like any other. */
static const char *const known_features[] = {"columnMapping",
                                             "deletionVectors",
                                             "v2Checkpoint",
                                             "timestampNtz",
                                             "typeWidening",
                                             "typeWidening-preview",
                                             "vacuumProtocolCheck",
                                             "variantType",
                                             "variantType-preview",
                                             "variantShredding",
                                             "variantShredding-preview"};

static const struct {
    const char *type, *format;
} formats[] = {
    {"string", "u"}, {"long", "l"},   {"integer", "i"},         {"short", "s"},
    {"byte", "c"},   {"float", "f"},  {"double", "g"},          {"boolean", "b"},
    {"binary", "z"}, {"date", "tdD"}, {"timestamp", "tsu:UTC"}, {"timestamp_ntz", "tsu:"},
    {"void", "n"}};

struct mapping {
    bool by_name, by_id; /* Both have physical names. */
    const json_t *partition_columns;
};

static bool check_protocol(const json_t *protocol, struct error *error) {
    int64_t version = json_get_int(protocol, "minReaderVersion", 0);
    if (version < 1 || version > READER_VERSION_MAX)
        return fail(error, "it needs Delta's reader version %lld, and Copse knows 1 to %d",
                    (long long)version, READER_VERSION_MAX);
    size_t index;
    const json_t *feature;
    json_array_foreach (json_object_get(protocol, "readerFeatures"), index, feature) {
        const char *name = json_is_string(feature) ? json_string_value(feature) : "";
        bool is_known = false;
        for (size_t i = 0; i < COUNT_OF(known_features); i++)
            is_known |= strcmp(name, known_features[i]) == 0;
        if (!is_known)
            return fail(error, "it needs Delta's reader feature \"%s\", which Copse does not have",
                        name);
    }
    return true;
}

/* Some writers store the mode although the protocol does not let it count. */
static bool read_mapping(const json_t *protocol, const json_t *metadata, struct mapping *out,
                         struct error *error) {
    const char *mode =
        json_get_text(json_object_get(metadata, "configuration"), "delta.columnMapping.mode");
    bool is_enabled = json_get_int(protocol, "minReaderVersion", 0) == 2 ||
                      json_has_text(json_object_get(protocol, "readerFeatures"), "columnMapping");
    mode = is_enabled && mode != NULL ? mode : "none";
    *out = (struct mapping){strcasecmp(mode, "name") == 0, strcasecmp(mode, "id") == 0,
                            json_object_get(metadata, "partitionColumns")};
    return out->by_name || out->by_id || strcasecmp(mode, "none") == 0 ||
           fail(error, "Copse does not know the column mapping mode \"%s\"", mode);
}

static json_t *format_of(const char *type) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcmp(type, formats[i].type) == 0)
            return json_string(formats[i].format);
    return decimal_format(type);
}

static bool is_partition(const struct mapping *mapping, const char *name) {
    for (size_t i = 0; i < json_array_size(mapping->partition_columns); i++) {
        const char *other = json_string_value(json_array_get(mapping->partition_columns, i));
        if (other != NULL && strcasecmp(other, name) == 0)
            return true;
    }
    return false;
}

static json_t *read_fields(const json_t *type, const struct mapping *mapping, int depth,
                           struct error *error);

static bool read_type(const json_t *type, const struct mapping *mapping, int depth, json_t *field,
                      struct error *error) {
    const char *name = json_string_value(type), *sort = json_get_text(type, "type");
    if (name != NULL && strcmp(name, "variant") != 0)
        return json_object_set_new(field, "format", format_of(name)) == 0 ||
               fail(error, "column \"%s\" has the type \"%s\", which Copse does not know",
                    json_get_text(field, "name"), name);
    if (sort != NULL && strcmp(sort, "struct") == 0)
        return json_object_set_new(field, "fields", read_fields(type, mapping, depth + 1, error)) ==
               0;
    if (name != NULL)
        json_object_set_new(field, "is_opaque", json_true());
    return true;
}

static bool read_field(const json_t *given, const struct mapping *mapping, int depth,
                       json_t *fields, struct error *error) {
    const json_t *metadata = json_object_get(given, "metadata");
    const char *name = json_get_text(given, "name");
    const char *stored = mapping->by_name || mapping->by_id
                             ? json_get_text(metadata, "delta.columnMapping.physicalName")
                             : name;
    json_t *id = mapping->by_id ? json_object_get(metadata, "delta.columnMapping.id") : NULL;
    if (name == NULL || stored == NULL || (mapping->by_id && !json_is_integer(id)))
        return fail(error, "a column of its schema lacks its name, or its physical name or id");
    json_t *field = json_pack("{ss s[s] sO* sO*}", "name", name, "stored", stored, "id", id,
                              "slots", json_object_get(metadata, "ml_attr"));
    json_array_append_new(fields, field);
    if (depth == 0 && is_partition(mapping, name))
        json_object_update_new(field, json_pack("{ss sb}", "key", stored, "is_partition", true));
    return read_type(json_object_get(given, "type"), mapping, depth, field, error);
}

static json_t *read_fields(const json_t *type, const struct mapping *mapping, int depth,
                           struct error *error) {
    json_t *fields = json_array(), *given = json_object_get(type, "fields");
    bool ok = table_check_fields(given, depth, error);
    for (size_t i = 0; ok && i < json_array_size(given); i++)
        ok = read_field(json_array_get(given, i), mapping, depth, fields, error);
    if (!ok)
        json_decref(fields);
    return ok ? fields : NULL;
}

json_t *delta_read_schema(const json_t *protocol, const json_t *metadata, struct error *error) {
    const char *provider = json_get_text(json_object_get(metadata, "format"), "provider");
    const char *text = json_get_text(metadata, "schemaString");
    struct mapping mapping;
    if (protocol == NULL || metadata == NULL) {
        error_set(error, ERROR_FAILED, "its log has no %s action",
                  protocol ? "metaData" : "protocol");
        return NULL;
    }
    if (!check_protocol(protocol, error) || !read_mapping(protocol, metadata, &mapping, error))
        return NULL;
    if (provider != NULL && strcasecmp(provider, "parquet") != 0) {
        error_set(error, ERROR_FAILED, "its files are of the format \"%s\", and not Parquet",
                  provider);
        return NULL;
    }
    json_t *schema = json_loads(text ? text : "", 0, NULL),
           *fields = read_fields(schema, &mapping, 0, error);
    json_decref(schema);
    return fields;
}
