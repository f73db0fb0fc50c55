#include "executor/lake/avro.h"

#include "common/array.h"
#include "executor/lake/unpacking.h"

#include <sodium.h>

#define MAGIC "Obj\1"
enum { SYNC_BYTES = 16, DEPTH_MAX = 32, RECORD_VALUES_MAX = 1 << 20 };
/* Values of no bytes could otherwise be repeated without end. */
enum { VALUES_PER_BYTE_MAX = 64 };

enum sort {
    SORT_NULL,
    SORT_BOOLEAN,
    SORT_INT,
    SORT_LONG,
    SORT_FLOAT,
    SORT_DOUBLE,
    SORT_BYTES,
    SORT_STRING,
    SORT_RECORD,
    SORT_ENUM,
    SORT_ARRAY,
    SORT_MAP,
    SORT_FIXED,
    SORT_UNION,
};
static const char *const sort_names[] = {"null",   "boolean", "int",    "long",   "float",
                                         "double", "bytes",   "string", "record", "enum",
                                         "array",  "map",     "fixed"};

/* A member of a record, a branch of a union, or the item of an array or a map. */
struct part {
    size_t type;
    char *key; /* NULL unless it is a member that is kept */
};

struct type {
    enum sort sort;
    const char *name;
    int64_t size; /* of a fixed */
    ARRAY(struct part) parts;
};

struct decoder {
    const struct avro_reading *reading;
    ARRAY(struct type) types; /* the first is that of the records */
    struct bytes rest;
    uint64_t values_left, record_values_left;
};

static const char *without_namespace(const char *name) {
    return name != NULL && strrchr(name, '.') != NULL ? strrchr(name, '.') + 1 : name;
}

static char *key_of(const struct decoder *decoder, const json_t *field) {
    int64_t id = json_get_int(field, "field-id", -1);
    for (const int *skipped = decoder->reading->skipped; *skipped != 0; skipped++)
        if (id == *skipped)
            return NULL;
    const char *name = json_get_text(field, "name");
    return id >= 0 ? xasprintf("%lld", (long long)id) : xstrdup(name ? name : "");
}

static bool compile(struct decoder *decoder, const json_t *schema, int depth, size_t *out);

static bool add_part(struct decoder *decoder, size_t whole, const json_t *schema,
                     const json_t *field, int depth) {
    size_t type;
    if (!compile(decoder, schema, depth + 1, &type))
        return false;
    array_push(&decoder->types.items[whole].parts,
               (struct part){type, field ? key_of(decoder, field) : NULL});
    return true;
}

static bool find_named(const struct decoder *decoder, const char *name, size_t *out) {
    for (*out = 0; *out < decoder->types.count; ++*out)
        if (decoder->types.items[*out].name != NULL &&
            strcmp(decoder->types.items[*out].name, name) == 0)
            return true;
    return false;
}

static bool compile(struct decoder *decoder, const json_t *schema, int depth, size_t *out) {
    enum { TYPES_MAX = 10000 };
    const char *name =
        json_is_string(schema) ? json_string_value(schema) : json_get_text(schema, "type");
    enum sort sort = SORT_NULL;
    if (depth > DEPTH_MAX || decoder->types.count > TYPES_MAX ||
        (name == NULL && !json_is_array(schema)))
        return false;
    while (sort < SORT_UNION && (name == NULL || strcmp(name, sort_names[sort]) != 0))
        sort++;
    if (sort == SORT_UNION && name != NULL)
        return find_named(decoder, without_namespace(name), out);
    *out = decoder->types.count;
    array_push(&decoder->types,
               (struct type){sort, without_namespace(json_get_text(schema, "name")),
                             json_get_int(schema, "size", -1)});
    if (sort == SORT_ARRAY || sort == SORT_MAP)
        return add_part(decoder, *out,
                        json_object_get(schema, sort == SORT_MAP ? "values" : "items"), NULL,
                        depth);
    const json_t *parts = sort == SORT_RECORD ? json_object_get(schema, "fields") : schema, *part;
    size_t index;
    json_array_foreach (parts, index, part)
        if (!add_part(decoder, *out, sort == SORT_RECORD ? json_object_get(part, "type") : part,
                      sort == SORT_RECORD ? part : NULL, depth))
            return false;
    return true;
}

static bool take_bytes(struct bytes *rest, int64_t size, struct bytes *out) {
    if (size < 0 || (uint64_t)size > rest->size)
        return false;
    *out = (struct bytes){rest->data, (size_t)size};
    *rest = (struct bytes){rest->data + size, rest->size - (size_t)size};
    return true;
}

static bool take_long(struct bytes *rest, int64_t *out) {
    uint64_t zigzag = 0;
    struct bytes byte;
    for (int shift = 0; shift < 64 && take_bytes(rest, 1, &byte); shift += 7) {
        zigzag |= (uint64_t)(*byte.data & 0x7f) << shift;
        if (*byte.data < 0x80) {
            *out = (int64_t)(zigzag >> 1) ^ -(int64_t)(zigzag & 1);
            return true;
        }
    }
    return false;
}

static bool take_sized(struct bytes *rest, struct bytes *out) {
    int64_t size;
    return take_long(rest, &size) && take_bytes(rest, size, out);
}

/* Arrays and maps come in runs. A negative count is followed by the run's size. */
static bool take_count(struct bytes *rest, int64_t *out) {
    if (!take_long(rest, out) || *out == INT64_MIN || (*out < 0 && !take_long(rest, &(int64_t){0})))
        return false;
    *out = llabs(*out);
    return true;
}

static json_t *from_bytes(enum sort sort, struct bytes bytes) {
    float single;
    double number;
    switch (sort) {
    case SORT_BOOLEAN: return json_boolean(*bytes.data);
    case SORT_FLOAT: return json_finite(*(float *)memcpy(&single, bytes.data, sizeof(single)));
    case SORT_DOUBLE: return json_finite(*(double *)memcpy(&number, bytes.data, sizeof(number)));
    case SORT_STRING: return json_stringn((const char *)bytes.data, bytes.size);
    default: break;
    }
    char *digits = xcalloc(2 * bytes.size + 1, 1);
    json_t *hex = json_string(sodium_bin2hex(digits, 2 * bytes.size + 1, bytes.data, bytes.size));
    free(digits);
    return hex;
}

/* With `out` NULL, it only passes over the value. Otherwise the caller frees `*out` either way. */
static bool decode(struct decoder *decoder, size_t type, int depth, json_t **out);

static bool decode_record(struct decoder *decoder, const struct type *type, int depth,
                          json_t *record) {
    array_each (member, &type->parts) {
        json_t *value = NULL;
        bool ok = decode(decoder, member->type, depth, record && member->key ? &value : NULL);
        if (value != NULL)
            json_object_set_new_nocheck(record, member->key, value);
        if (!ok)
            return false;
    }
    return true;
}

/* Of a map, only the values are kept. */
static bool decode_items(struct decoder *decoder, const struct type *type, int depth,
                         json_t *items) {
    for (int64_t count; take_count(&decoder->rest, &count);) {
        if (count == 0)
            return true;
        while (count-- > 0) {
            json_t *item = NULL;
            bool ok = (type->sort != SORT_MAP || take_sized(&decoder->rest, &(struct bytes){0})) &&
                      decode(decoder, type->parts.items[0].type, depth, items ? &item : NULL);
            json_array_append_new(items, item);
            if (!ok)
                return false;
        }
    }
    return false;
}

static bool decode_plain(struct decoder *decoder, const struct type *type, json_t **out) {
    int64_t sizes[] = {
        [SORT_BOOLEAN] = 1, [SORT_FLOAT] = 4, [SORT_DOUBLE] = 8, [SORT_FIXED] = type->size};
    struct bytes bytes;
    bool is_sized = type->sort == SORT_BYTES || type->sort == SORT_STRING;
    if (!(is_sized ? take_sized(&decoder->rest, &bytes)
                   : take_bytes(&decoder->rest, sizes[type->sort], &bytes)))
        return false;
    return out == NULL || (*out = from_bytes(type->sort, bytes)) != NULL;
}

static bool decode(struct decoder *decoder, size_t index, int depth, json_t **out) {
    const struct type *type = &decoder->types.items[index];
    int64_t number;
    if (depth++ > DEPTH_MAX || decoder->values_left-- == 0 || decoder->record_values_left-- == 0)
        return false;
    switch (type->sort) {
    case SORT_NULL: return out == NULL || (*out = json_null()) != NULL;
    case SORT_INT:
    case SORT_LONG:
    case SORT_ENUM:
        return take_long(&decoder->rest, &number) &&
               (out == NULL || (*out = json_integer(number)) != NULL);
    case SORT_RECORD: return decode_record(decoder, type, depth, out ? *out = json_object() : NULL);
    case SORT_ARRAY:
    case SORT_MAP: return decode_items(decoder, type, depth, out ? *out = json_array() : NULL);
    case SORT_UNION:
        return take_long(&decoder->rest, &number) && (uint64_t)number < type->parts.count &&
               decode(decoder, type->parts.items[number].type, depth, out);
    default: return decode_plain(decoder, type, out);
    }
}

static bool read_header(struct bytes *rest, json_t *metadata, struct bytes *sync) {
    struct bytes magic, key, value;
    if (!take_bytes(rest, strlen(MAGIC), &magic) || !bytes_equal(magic, bytes_of_text(MAGIC)))
        return false;
    for (int64_t count; take_count(rest, &count);) {
        if (count == 0)
            return take_bytes(rest, SYNC_BYTES, sync);
        while (count-- > 0) {
            if (!take_sized(rest, &key) || !take_sized(rest, &value))
                return false;
            json_object_setn_new(metadata, (const char *)key.data, key.size,
                                 json_stringn((const char *)value.data, value.size));
        }
    }
    return false;
}

static bool read_block(struct decoder *decoder, struct bytes block, int64_t count,
                       struct error *error) {
    decoder->rest = block;
    decoder->values_left = VALUES_PER_BYTE_MAX * block.size;
    for (bool ok = true; count-- > 0;) {
        json_t *record = NULL;
        decoder->record_values_left = RECORD_VALUES_MAX;
        ok = (decode(decoder, 0, 0, &record) ||
              fail(error, "it is malformed: a record does not fit its schema")) &&
             decoder->reading->visit(decoder->reading->context, record, error);
        json_decref(record);
        if (!ok)
            return false;
    }
    return decoder->rest.size == 0 ||
           fail(error, "it is malformed: a block has more than its records");
}

static bool read_blocks(struct decoder *decoder, struct bytes rest, const char *codec,
                        struct bytes sync, struct error *error) {
    struct buffer block = {0};
    bool ok = true;
    while (ok && rest.size > 0) {
        int64_t count;
        struct bytes packed, mark;
        bool is_whole = take_long(&rest, &count) && take_sized(&rest, &packed) &&
                        take_bytes(&rest, SYNC_BYTES, &mark) && bytes_equal(mark, sync);
        ok = (is_whole || fail(error, "it is malformed: a block is cut short or damaged")) &&
             unpack_bytes(codec, packed, &block, error) &&
             read_block(decoder, buffer_bytes(&block), count, error);
    }
    buffer_free(&block);
    return ok;
}

bool avro_read(struct bytes file, const struct avro_reading *reading, struct error *error) {
    struct decoder decoder = {reading};
    struct bytes sync = {0};
    json_t *metadata = reading->metadata ? json_incref(reading->metadata) : json_object();
    bool ok = read_header(&file, metadata, &sync) ||
              fail(error, "it is malformed: it has no header of Avro's");
    const char *text = json_get_text(metadata, "avro.schema"),
               *codec = json_get_text(metadata, "avro.codec");
    json_t *schema = json_loads(text ? text : "", 0, NULL);
    ok = ok &&
         (compile(&decoder, schema, 0, &(size_t){0}) ||
          fail(error, "it is malformed: its schema cannot be read")) &&
         read_blocks(&decoder, file, codec ? codec : "null", sync, error);
    array_each (type, &decoder.types) {
        array_each (part, &type->parts)
            free(part->key);
        array_free(&type->parts);
    }
    array_free(&decoder.types);
    json_decref(schema);
    json_decref(metadata);
    return ok;
}
