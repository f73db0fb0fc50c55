/* A frame is a table that a client holds or can compute, in place of files. The client offers it to
 * the scheduler under a name, and a spec calls it frame://NAME. docs/protocol.md has the rest. */
#pragma once

#include "common/json.h"
#include "common/text.h"

#include <string.h>

#define FRAME_SCHEME "frame://"

enum { FRAME_PARTITIONS_MAX = 1 << 14 };

/* NULL for any other path, and for NULL. */
static inline const char *frame_name(const char *path) {
    return path != NULL && text_starts_with(path, FRAME_SCHEME) ? path + strlen(FRAME_SCHEME)
                                                                : NULL;
}

/* The sources of a job are numbered: DATA, and then each --valid. */
static inline size_t spec_source_count(const json_t *spec) {
    return 1 + json_array_size(json_object_get(spec, "valid"));
}

/* NULL if that source is files. */
static inline const char *spec_frame(const json_t *spec, size_t source) {
    return frame_name(json_string_value(
        source == 0 ? json_array_get(json_object_get(spec, "data"), 0)
                    : json_array_get(json_object_get(spec, "valid"), source - 1)));
}
