/* The values of `copse evaluate --by`. A row's record has only its segment's key. */
#pragma once

#include "executor/table/reader.h"

enum { SEGMENTS_MAX = 500, SEGMENT_NAME_BYTES = 120 };
enum { SEGMENT_OF_MISSING };

struct segment {
    uint64_t key;
    char name[SEGMENT_NAME_BYTES]; /* perhaps cut short */
};

/* A zeroed one is empty. */
struct segments {
    ARRAY(struct segment) all;
    struct dictionary keys;
};

/* Fails if there are too many. */
bool segments_add(struct segments *segments, const struct segment *segment, struct error *error);
/* Adds that of a row. */
bool segments_find(struct segments *segments, const struct column *column, size_t row,
                   uint64_t *key, struct error *error);
/* By name, with numbers in their own order and missing last. Add none afterwards. */
void segments_sort(struct segments *segments);
void segments_free(struct segments *segments);
