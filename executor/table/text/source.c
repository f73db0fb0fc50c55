#include "executor/table/text/source.h"

#include "common/text.h"
#include "executor/memory_budget.h"

#include <errno.h>

#define STEP_BYTES (256U << 10)

bool source_open(struct source *source, struct store_file *file, const char *encoding,
                 struct error *error) {
    *source = (struct source){.file = file, .end = store_size(file)};
    uint8_t magic[4] = {0};
    if (!store_read(file, 0, source->end < 4 ? source->end : 4, magic, error))
        return false;
    bool is_gzip = memcmp(magic, "\x1f\x8b", 2) == 0;
    /* A zstd file may also start with a frame that is to be skipped. */
    bool is_zstd = memcmp(magic, "\x28\xb5\x2f\xfd", 4) == 0 ||
                   ((magic[0] & 0xf0) == 0x50 && memcmp(magic + 1, "\x2a\x4d\x18", 3) == 0);
    if ((is_gzip || is_zstd) &&
        !arrow_inflater_open(is_gzip ? CODEC_GZIP : CODEC_ZSTD, &source->inflater, error))
        return false;
    if (encoding == NULL || strcasecmp(encoding, "utf-8") == 0 || strcasecmp(encoding, "utf8") == 0)
        return true;
    source->decoder = iconv_open("UTF-8", encoding);
    if ((intptr_t)source->decoder == -1)
        return fail_usage(error, "--encoding \"%s\" is unknown; `iconv -l` lists the names",
                          encoding);
    source->encoding = encoding;
    return true;
}

void source_close(struct source *source) {
    if (source->encoding != NULL)
        iconv_close(source->decoder);
    arrow_inflater_free(source->inflater);
    buffer_free(&source->window);
    buffer_free(&source->packed);
    buffer_free(&source->encoded);
    *source = (struct source){0};
}

static bool read_stored(struct source *source, size_t size, struct buffer *out,
                        struct error *error) {
    size = size < source->end - source->position ? size : source->end - source->position;
    if (!store_read(source->file, source->position, size, buffer_reserve(out, size), error))
        return false;
    source->position += size;
    out->size += size;
    return true;
}

/* These two append nothing only at the end. */
static bool read_unpacked(struct source *source, size_t size, struct buffer *out,
                          struct error *error) {
    if (source->inflater == NULL)
        return read_stored(source, size, out, error);
    for (size_t before = out->size; out->size == before;) {
        if (source->packed.size == 0 && !read_stored(source, STEP_BYTES, &source->packed, error))
            return false;
        struct bytes rest = buffer_bytes(&source->packed);
        if (rest.size == 0 && source->between_streams)
            return true;
        if (!arrow_inflate(source->inflater, &rest, size, out, &source->between_streams, error))
            return fail_in(error, "the compressed file is damaged");
        if (rest.size == source->packed.size && out->size == before && !source->between_streams)
            return fail(error, "the compressed file is truncated");
        buffer_drop_front(&source->packed, source->packed.size - rest.size);
    }
    return true;
}

static bool read_decoded(struct source *source, size_t size, struct error *error) {
    struct buffer *encoded = &source->encoded, *window = &source->window;
    if (source->encoding == NULL)
        return read_unpacked(source, size, window, error);
    for (size_t before = window->size; window->size == before;) {
        size_t left_over = encoded->size;
        if (!read_unpacked(source, size, encoded, error))
            return false;
        if (encoded->size == left_over)
            return left_over == 0 || fail(error, "it ends inside a %s character", source->encoding);
        size_t in_size = encoded->size, room = 4 * in_size;
        char *in = (char *)encoded->data, *out = (char *)buffer_reserve(window, room);
        bool invalid =
            iconv(source->decoder, &in, &in_size, &out, &room) == (size_t)-1 && errno == EILSEQ;
        if (invalid)
            return fail(error, "it is not %s text, as --encoding says", source->encoding);
        window->size = (size_t)((uint8_t *)out - window->data);
        buffer_drop_front(encoded, encoded->size - in_size);
    }
    return true;
}

bool source_fill(struct source *source, size_t size, struct error *error) {
    struct buffer *window = &source->window;
    while (window->size < size && !source->at_end) {
        size_t before = window->size;
        if (!read_decoded(source, size - before, error))
            return false;
        source->at_end =
            window->size == before || (source_is_plain(source) && source->position == source->end);
    }
    buffer_text(window);
    return true;
}

bool source_grow(struct source *source, struct error *error) {
    if (source->window.size >= RECORD_BYTES_MAX)
        return fail(error, "a row is longer than %s; is a closing quote missing?",
                    format_bytes(RECORD_BYTES_MAX).text);
    /* Twice the window, and a copy of that. */
    uint64_t bytes = 4 * source->window.size;
    if (!memory_check(bytes, error, "reading such long rows"))
        return false;
    if (!memory_claim_try(bytes))
        memory_claim_wait(bytes);
    return source_fill(source, 2 * source->window.size + 1, error);
}

void source_drop(struct source *source, size_t size) {
    buffer_drop_front(&source->window, size);
    buffer_text(&source->window);
    source->offset += size;
}

void source_seek(struct source *source, uint64_t begin, uint64_t end) {
    source->window.size = 0;
    buffer_text(&source->window);
    source->offset = source->position = begin;
    source->end = end;
    source->at_end = begin == end;
}

bool source_count_lines(struct source *source, uint64_t before, uint64_t *count,
                        struct error *error) {
    uint8_t *chunk = xmalloc(STEP_BYTES), previous = 0;
    bool ok = true;
    *count = 0;
    for (uint64_t at = 0; ok && at < before; at += STEP_BYTES) {
        size_t size = before - at < STEP_BYTES ? before - at : STEP_BYTES;
        ok = store_read(source->file, at, size, chunk, error);
        for (size_t i = 0; ok && i < size; previous = chunk[i++])
            *count += chunk[i] == '\r' || (chunk[i] == '\n' && previous != '\r');
    }
    free(chunk);
    return ok;
}
