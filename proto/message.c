#include "proto/message.h"

#include "common/alloc.h"

#include <msgpack.h>

enum field_type { FIELD_UNSIGNED, FIELD_SIGNED, FIELD_TEXT, FIELD_BYTES };

struct field {
    const char *name;
    enum field_type type;
    size_t offset;
    uint64_t max; /* of the magnitude or the length */
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FIELD(kind, member, type, max)                                                             \
    { #member, type, offsetof(struct message, kind.member), max }
// NOLINTEND(bugprone-macro-parentheses)
#define NUMBER(kind, member, max) FIELD(kind, member, FIELD_UNSIGNED, max)
#define ID(kind, member) NUMBER(kind, member, INT64_MAX)
#define SIZE(kind, member) NUMBER(kind, member, (uint64_t)1 << 56)
#define COUNT(kind, member) NUMBER(kind, member, 1 << 20)
#define CODE(kind, member) NUMBER(kind, member, ERROR_CODE_COUNT - 1)
#define TEXT(kind, member, max) FIELD(kind, member, FIELD_TEXT, max)
#define NAME(kind, member) TEXT(kind, member, NAME_BYTES_MAX)
#define DOCUMENT(kind, member) TEXT(kind, member, DOCUMENT_BYTES_MAX)
#define BYTES(kind, member, max) FIELD(kind, member, FIELD_BYTES, max)

static const struct field hello_fields[] = {ID(hello, version)};
static const struct field refuse_fields[] = {CODE(refuse, code),
                                             TEXT(refuse, text, ERROR_MESSAGE_BYTES)};
static const struct field welcome_fields[] = {ID(welcome, identity), ID(welcome, patience_ms)};
static const struct field drain_fields[] = {ID(drain, grace_ms)};
static const struct field ping_fields[] = {ID(ping, tick)};
static const struct field join_fields[] = {
    NAME(join, name),  NAME(join, address),   COUNT(join, threads), SIZE(join, memory_bytes),
    COUNT(join, gpus), NAME(join, resources), ID(join, cpus_id),    ID(join, idle_timeout_ms)};
static const struct field pulse_fields[] = {SIZE(pulse, memory_bytes),
                                            SIZE(pulse, stored_bytes),
                                            SIZE(pulse, millicores),
                                            SIZE(pulse, scratch_bytes),
                                            ID(pulse, scratch_free_bytes),
                                            SIZE(pulse, received_per_second),
                                            SIZE(pulse, sent_per_second),
                                            COUNT(pulse, gpus_used),
                                            NUMBER(pulse, rank_awake_permille, 1000)};
static const struct field submit_fields[] = {ID(submit, task),
                                             NAME(submit, function),
                                             ID(submit, plugin),
                                             BYTES(submit, argument, ARGUMENT_BYTES_MAX),
                                             BYTES(submit, inputs, 8 * TASK_INPUTS_MAX),
                                             FIELD(submit, priority, FIELD_SIGNED, INT32_MAX),
                                             NUMBER(submit, retries, UINT8_MAX),
                                             NUMBER(submit, timeout_ms, UINT32_MAX),
                                             COUNT(submit, threads),
                                             SIZE(submit, memory_bytes),
                                             COUNT(submit, gpus),
                                             NAME(submit, resources),
                                             NAME(submit, worker),
                                             NUMBER(submit, gang_size, GANG_SIZE_MAX)};
static const struct field upload_fields[] = {ID(upload, task), SIZE(upload, size)};
static const struct field cancel_fields[] = {ID(cancel, task)};
static const struct field release_fields[] = {ID(release, task), COUNT(release, count)};
static const struct field finished_fields[] = {ID(finished, task), CODE(finished, code),
                                               SIZE(finished, size),
                                               BYTES(finished, bytes, ERROR_MESSAGE_BYTES)};
static const struct field request_fields[] = {ID(request, tag), DOCUMENT(request, json)};
static const struct field reply_fields[] = {
    ID(reply, tag), CODE(reply, code), NUMBER(reply, more, 1), BYTES(reply, text, CHUNK_BYTES_MAX)};
static const struct field input_fields[] = {ID(input, blob), SIZE(input, size),
                                            BYTES(input, bytes, RESIDENT_BYTES_MAX),
                                            TEXT(input, place, 4 * KIB)};
static const struct field run_fields[] = {ID(run, run),
                                          ID(run, owner),
                                          NAME(run, function),
                                          ID(run, plugin),
                                          SIZE(run, plugin_size),
                                          BYTES(run, argument, DOCUMENT_BYTES_MAX),
                                          COUNT(run, threads),
                                          COUNT(run, gpus),
                                          NUMBER(run, timeout_ms, UINT32_MAX),
                                          NUMBER(run, patience_ms, UINT32_MAX),
                                          NUMBER(run, brief, 1),
                                          NUMBER(run, rank, GANG_SIZE_MAX - 1),
                                          NUMBER(run, gang_size, GANG_SIZE_MAX),
                                          TEXT(run, hosts, GANG_SIZE_MAX *(NAME_BYTES_MAX + 1)),
                                          NUMBER(run, resident_max, RESIDENT_BYTES_MAX)};
static const struct field stop_fields[] = {ID(stop, run)};
static const struct field tell_fields[] = {ID(tell, run), DOCUMENT(tell, json)};
static const struct field free_fields[] = {ID(free, blob)};
static const struct field drop_fields[] = {ID(drop, owner), NUMBER(drop, only_ranks, 1)};
static const struct field done_fields[] = {
    ID(done, run),          SIZE(done, size),        BYTES(done, bytes, RESIDENT_BYTES_MAX),
    DOCUMENT(done, report), SIZE(done, duration_us), SIZE(done, peak_bytes)};
static const struct field failed_fields[] = {
    ID(failed, run), CODE(failed, code), TEXT(failed, text, ERROR_MESSAGE_BYTES),
    ID(failed, missing_blob), NUMBER(failed, scratch_is_full, 1)};
static const struct field returned_fields[] = {ID(returned, run)};
static const struct field note_fields[] = {ID(note, run), DOCUMENT(note, json), ID(note, blob),
                                           SIZE(note, size)};
static const struct field get_fields[] = {ID(get, tag), ID(get, blob), SIZE(get, offset),
                                          ID(get, via)};
static const struct field chunk_fields[] = {ID(chunk, tag),
                                            ID(chunk, via),
                                            CODE(chunk, code),
                                            ID(chunk, blob),
                                            SIZE(chunk, size),
                                            NUMBER(chunk, crc, UINT32_MAX),
                                            BYTES(chunk, bytes, CHUNK_BYTES_MAX)};
static const struct field offer_fields[] = {NUMBER(offer, number, PARCELS_PER_RUN_MAX - 1),
                                            SIZE(offer, size), TEXT(offer, path, 4 * KIB),
                                            NUMBER(offer, is_lent, 1)};
static const struct field fetch_fields[] = {
    ID(fetch, run), NUMBER(fetch, number, PARCELS_PER_RUN_MAX - 1), NAME(fetch, address)};
static const struct field fetched_fields[] = {CODE(fetched, code), SIZE(fetched, size),
                                              TEXT(fetched, text, 4 * KIB)};
static const struct field withdraw_fields[] = {ID(withdraw, run)};

#define LAYOUT(KIND, name) {#name, name##_fields, COUNT_OF(name##_fields)},
static const struct layout {
    const char *name;
    const struct field *fields;
    size_t count;
} layouts[] = {MESSAGES(LAYOUT)};

/* A message is its kind and its fields in an array, whose header holds the count. */
enum { FIXARRAY = 0x90, FIXARRAY_ITEMS_MAX = 15, ARRAY_16 = 0xdc };

const char *message_name(enum message_kind kind) {
    return layouts[kind].name;
}

static int append(void *out, const char *data, size_t size) {
    buffer_append(out, data, size);
    return 0;
}

void message_encode(const struct message *message, struct buffer *out) {
    const struct layout *layout = &layouts[message->kind];
    msgpack_packer packer;
    msgpack_packer_init(&packer, out, append);
    msgpack_pack_array(&packer, layout->count + 1);
    msgpack_pack_uint64(&packer, message->kind);
    for (const struct field *field = layout->fields; field < layout->fields + layout->count;
         field++) {
        const void *value = (const char *)message + field->offset;
        const struct bytes *bytes = value;
        switch (field->type) {
        case FIELD_UNSIGNED: msgpack_pack_uint64(&packer, *(const uint64_t *)value); break;
        case FIELD_SIGNED: msgpack_pack_int64(&packer, *(const int64_t *)value); break;
        case FIELD_TEXT: msgpack_pack_str_with_body(&packer, bytes->data, bytes->size); break;
        case FIELD_BYTES: msgpack_pack_bin_with_body(&packer, bytes->data, bytes->size); break;
        }
    }
}

/* Containers are refused unread, as msgpack-c would allocate for whatever count they claim. That
 * also leaves its zone unused. */
static bool take_scalar(struct bytes *frame, msgpack_object *out) {
    if (frame->size == 0)
        return false;
    uint8_t lead = frame->data[0];
    if ((lead >= 0x80 && lead <= 0x9f) || (lead >= 0xdc && lead <= 0xdf))
        return false;
    msgpack_zone unused;
    size_t size = 0;
    if (msgpack_unpack((const char *)frame->data, frame->size, &size, &unused, out) <= 0)
        return false;
    *frame = (struct bytes){frame->data + size, frame->size - size};
    return true;
}

static bool store(const struct field *field, const msgpack_object *object, void *value) {
    if (field->type == FIELD_UNSIGNED || field->type == FIELD_SIGNED) {
        bool negative =
            field->type == FIELD_SIGNED && object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER;
        if (!negative && object->type != MSGPACK_OBJECT_POSITIVE_INTEGER)
            return false;
        *(uint64_t *)value = object->via.u64;
        return (negative ? ~object->via.u64 : object->via.u64) <= field->max;
    }
    struct bytes *bytes = value;
    if (object->type == MSGPACK_OBJECT_STR)
        *bytes = (struct bytes){(const uint8_t *)object->via.str.ptr, object->via.str.size};
    else if (object->type == MSGPACK_OBJECT_BIN)
        *bytes = (struct bytes){(const uint8_t *)object->via.bin.ptr, object->via.bin.size};
    else
        return false;
    return bytes->size <= field->max &&
           (field->type == FIELD_BYTES || bytes->size == 0 || !memchr(bytes->data, 0, bytes->size));
}

static bool take_array_header(struct bytes *frame, size_t *count) {
    size_t size = 1;
    if (frame->size >= 1 && (frame->data[0] & ~FIXARRAY_ITEMS_MAX) == FIXARRAY) {
        *count = frame->data[0] & FIXARRAY_ITEMS_MAX;
    } else if (frame->size >= 3 && frame->data[0] == ARRAY_16) {
        *count = (size_t)frame->data[1] << 8 | frame->data[2];
        size = 3;
    } else {
        return false;
    }
    *frame = (struct bytes){frame->data + size, frame->size - size};
    return true;
}

bool message_decode(struct bytes *frame, struct message *out, struct error *error) {
    size_t count;
    if (!take_array_header(frame, &count))
        return fail(error, "not a Copse message");
    msgpack_object object;
    if (!take_scalar(frame, &object) || object.type != MSGPACK_OBJECT_POSITIVE_INTEGER ||
        object.via.u64 >= MSG_KIND_COUNT)
        return fail(error, "a message of an unknown kind");
    out->kind = (enum message_kind)object.via.u64;
    const struct layout *layout = &layouts[out->kind];
    if (count != layout->count + 1)
        return fail(error, "a %s message must have %zu fields", layout->name, layout->count);
    for (const struct field *field = layout->fields; field < layout->fields + layout->count;
         field++)
        if (!take_scalar(frame, &object) || !store(field, &object, (char *)out + field->offset))
            return fail(error, "a %s message has a bad or oversized \"%s\"", layout->name,
                        field->name);
    return true;
}
