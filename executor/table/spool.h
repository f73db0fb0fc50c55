/* A spool is a scratch file with one piece's rows of one set: a row of chunks, one per batch. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define SPOOL_VERSION 1

struct chunk_header {
    uint32_t version, rows, columns;
    uint8_t keyed, has_fold_keys;
    uint16_t sparse;
    uint64_t entries; /* of sparse rows */
};

/* The parts that follow the header. Those that a chunk does not have are empty. */
struct chunk {
    struct chunk_header header;
    size_t size;
    size_t stride;       /* floats from one column to the next */
    uint64_t *keys;      /* query ids */
    uint64_t *fold_keys; /* see fold_key.h */
    uint64_t *starts;    /* of sparse rows, and then the end */
    uint32_t *slots;     /* which column of the piece's summary each is */
    float *columns;      /* one after another: numbers or local codes, NaN where missing */
    uint32_t *indices;
    float *values;
};

/* Lays out a chunk in `memory`, to be filled in and written as `size` bytes from memory->data. */
struct chunk chunk_make(struct chunk_header header, struct buffer *memory);

/* A spool being read. Chunks point into a read-only map. */
struct spool {
    uint8_t *map;
    size_t size, next, released;
};

/* It maps any file, even an empty one. */
bool spool_open(const char *path, struct spool *out, struct error *error);
/* Leaves a chunk of no rows at the end. The chunk before is no longer valid. */
bool spool_next(struct spool *spool, struct chunk *out, struct error *error);
/* Accepts a zeroed one. */
void spool_close(struct spool *spool);

/* Lets the whole pages of a stretch of a mapped file leave the process. They can be read again. */
void mapped_pages_release(struct bytes stretch);

struct scratch_room {
    uint64_t free_bytes;
    bool is_memory; /* tmpfs or ramfs */
};

/* Of unknown room, there is enough. */
struct scratch_room scratch_room(const char *scratch);
