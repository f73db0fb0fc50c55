/* A file as UTF-8 text, seen through a window that moves forward. */
#pragma once

#include "executor/store/store.h"
#include "executor/table/arrow_text.h"

#include <iconv.h>

/* The longest row, and the longest run of lines above a header. */
#define RECORD_BYTES_MAX (16U << 20)

/* A zeroed one can be closed. */
struct source {
    struct buffer window; /* a zero byte follows it */
    uint64_t offset;      /* of the window in the text */
    bool at_end;          /* nothing follows the window */

    struct store_file *file;
    uint64_t position, end; /* in the file, of what is yet to be read */
    struct arrow_inflater *inflater;
    bool between_streams;
    iconv_t decoder;
    const char *encoding; /* NULL: UTF-8, and there is no decoder */
    struct buffer packed, encoded;
};

/* `encoding` may be NULL. */
bool source_open(struct source *source, struct store_file *file, const char *encoding,
                 struct error *error);
void source_close(struct source *source);
/* Makes the window at least `size` long, unless the text ends first. */
bool source_fill(struct source *source, size_t size, struct error *error);
/* Doubles the window, for a row that does not end in it. Fails past RECORD_BYTES_MAX or the memory
 * budget, and may wait for memory. */
bool source_grow(struct source *source, struct error *error);
void source_drop(struct source *source, size_t size);

/* Whether offsets in the text are offsets in the file, as the next two need. */
static inline bool source_is_plain(const struct source *source) {
    return source->inflater == NULL && source->encoding == NULL;
}
/* Empties the window. The text will seem to end at `end`. */
void source_seek(struct source *source, uint64_t begin, uint64_t end);
bool source_count_lines(struct source *source, uint64_t before, uint64_t *count,
                        struct error *error);
