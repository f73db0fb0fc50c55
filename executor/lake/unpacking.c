#include "executor/lake/unpacking.h"

#include "common/text.h"

#include <endian.h>
#include <snappy-c.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

enum { STEP_BYTES = 1 << 18, RAW_DEFLATE = -MAX_WBITS, GZIP = 16 + MAX_WBITS };

static bool unpack_zlib(int wrapping, struct bytes packed, struct buffer *out) {
    z_stream stream = {.next_in = (uint8_t *)packed.data, .avail_in = (uInt)packed.size};
    int status = inflateInit2(&stream, wrapping);
    while (status == Z_OK && out->size <= UNPACKED_BYTES_MAX) {
        stream.next_out = buffer_reserve(out, stream.avail_out = STEP_BYTES);
        status = inflate(&stream, Z_NO_FLUSH);
        out->size += STEP_BYTES - stream.avail_out;
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

static bool unpack_zstd(struct bytes packed, struct buffer *out) {
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_inBuffer in = {packed.data, packed.size};
    size_t status;
    for (bool goes_on = true; goes_on;) {
        ZSTD_outBuffer room = {buffer_reserve(out, STEP_BYTES), STEP_BYTES};
        status = ZSTD_decompressStream(stream, &room, &in);
        out->size += room.pos;
        goes_on = !ZSTD_isError(status) && out->size <= UNPACKED_BYTES_MAX &&
                  (in.pos < in.size || (status != 0 && room.pos == room.size));
    }
    ZSTD_freeDStream(stream);
    return status == 0;
}

/* Avro puts a checksum of the unpacked bytes after them. */
static bool unpack_snappy(struct bytes packed, struct buffer *out) {
    uint32_t checksum;
    size_t size;
    if (packed.size < sizeof(checksum))
        return false;
    packed.size -= sizeof(checksum);
    memcpy(&checksum, packed.data + packed.size, sizeof(checksum));
    const char *data = (const char *)packed.data;
    if (snappy_uncompressed_length(data, packed.size, &size) != SNAPPY_OK ||
        size > UNPACKED_BYTES_MAX ||
        snappy_uncompress(data, packed.size, (char *)buffer_reserve(out, size), &size) != SNAPPY_OK)
        return false;
    out->size = size;
    return crc32_z(0, out->data, size) == be32toh(checksum);
}

bool unpack_bytes(const char *codec, struct bytes packed, struct buffer *out, struct error *error) {
    bool ok = true;
    out->size = 0;
    if (strcmp(codec, "null") == 0)
        buffer_append(out, packed.data, packed.size);
    else if (strcmp(codec, "deflate") == 0 || strcmp(codec, "gzip") == 0)
        ok = unpack_zlib(codec[0] == 'g' ? GZIP : RAW_DEFLATE, packed, out);
    else if (strcmp(codec, "zstandard") == 0)
        ok = unpack_zstd(packed, out);
    else if (strcmp(codec, "snappy") == 0)
        ok = unpack_snappy(packed, out);
    else
        return fail(error, "Copse does not know the compression \"%.60s\"", codec);
    return ok || fail(error, "its %s data is damaged, or unpacks to more than %s", codec,
                      format_bytes(UNPACKED_BYTES_MAX).text);
}
