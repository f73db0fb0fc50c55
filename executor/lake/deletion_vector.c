#include "executor/lake/deletion_vector.h"

#include "common/alloc.h"

#include <endian.h>
#include <string.h>
#include <zlib.h>
#include <zmq.h>

enum { UUID_BYTES = 16, UUID_CHARACTERS = 20 };

static uint32_t big_endian_at(const uint8_t *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof(value));
    return be32toh(value);
}

static roaring64_bitmap_t *read_vector(struct bytes vector, struct error *error) {
    static const char magic[4] = {'\xd1', '\xd3', '\x39', '\x64'};
    roaring64_bitmap_t *bitmap = NULL;
    const char *reason;
    if (vector.size >= sizeof(magic) && memcmp(vector.data, magic, sizeof(magic)) == 0)
        bitmap = roaring64_bitmap_portable_deserialize_safe(
            (const char *)vector.data + sizeof(magic), vector.size - sizeof(magic));
    if (bitmap != NULL && roaring64_bitmap_internal_validate(bitmap, &reason))
        return bitmap;
    roaring64_bitmap_free(bitmap);
    error_set(error, ERROR_FAILED, "the deletion vector is damaged: it holds no bitmap");
    return NULL;
}

roaring64_bitmap_t *deletion_vector_read_framed(struct bytes framed, struct error *error) {
    if (framed.size < VECTOR_FRAME_BYTES ||
        big_endian_at(framed.data) != framed.size - VECTOR_FRAME_BYTES) {
        error_set(error, ERROR_FAILED,
                  "the deletion vector is not of the size that the table says");
        return NULL;
    }
    struct bytes vector = {framed.data + sizeof(uint32_t), framed.size - VECTOR_FRAME_BYTES};
    if (crc32_z(0, vector.data, vector.size) == big_endian_at(vector.data + vector.size))
        return read_vector(vector, error);
    error_set(error, ERROR_FAILED, "the deletion vector is damaged: its checksum is wrong");
    return NULL;
}

/* ZeroMQ's decoder takes bytes beyond ASCII for indices into its table. */
static bool z85_decode(const char *text, uint8_t *out) {
    for (const char *at = text; *at != '\0'; at++)
        if (*at <= ' ' || *at > '~')
            return false;
    return *text != '\0' && zmq_z85_decode(out, text) != NULL;
}

roaring64_bitmap_t *deletion_vector_read_inline(const char *text, size_t size,
                                                struct error *error) {
    size_t decoded_size = strlen(text) / 5 * 4;
    uint8_t *decoded = xcalloc(decoded_size + 4, 1);
    bool is_sound = size <= decoded_size && z85_decode(text, decoded);
    roaring64_bitmap_t *bitmap = read_vector((struct bytes){decoded, is_sound ? size : 0}, error);
    free(decoded);
    return bitmap;
}

char *deletion_vector_file_name(const char *text) {
    size_t size = strlen(text);
    uint8_t uuid[UUID_BYTES];
    if (size < UUID_CHARACTERS || !z85_decode(text + size - UUID_CHARACTERS, uuid))
        return NULL;
    struct buffer name = {0};
    buffer_printf(&name, "%.*s%sdeletion_vector_", (int)(size - UUID_CHARACTERS), text,
                  size > UUID_CHARACTERS ? "/" : "");
    for (size_t i = 0; i < UUID_BYTES; i++)
        buffer_printf(&name, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
    buffer_printf(&name, ".bin");
    return buffer_text(&name);
}
