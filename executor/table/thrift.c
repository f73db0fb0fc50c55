#include "executor/table/thrift.h"

#include <sys/param.h>

#define NESTING_MAX 32
/* A list's first byte has this in place of a size that follows. */
#define LONG_LIST 15

enum thrift_type {
    THRIFT_STOP,
    THRIFT_TRUE,
    THRIFT_FALSE,
    THRIFT_BYTE,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
};

struct walk {
    struct bytes rest;
    unsigned lists, nesting, wanted_lists;
    uint64_t count;
};

static void advance(struct walk *walk, uint64_t size) {
    size = MIN(size, walk->rest.size);
    walk->rest = (struct bytes){walk->rest.data + size, walk->rest.size - size};
}

/* 0 at the end, which ends every struct and number. */
static uint8_t take_byte(struct walk *walk) {
    if (walk->rest.size == 0)
        return 0;
    walk->rest.size--;
    return *walk->rest.data++;
}

static uint64_t take_varint(struct walk *walk) {
    uint64_t value = 0;
    for (unsigned shift = 0, byte = 0x80; byte >= 0x80 && shift < 64; shift += 7)
        value |= (uint64_t)((byte = take_byte(walk)) & 0x7f) << shift;
    return value;
}

static void skip_value(struct walk *walk, unsigned type);

// NOLINTNEXTLINE(misc-no-recursion)
static void skip_struct(struct walk *walk) {
    for (uint8_t header; ((header = take_byte(walk)) & 15) != THRIFT_STOP;) {
        if (header >> 4 == 0)
            take_varint(walk);
        /* A field has its truth in its type. */
        if ((header & 15) > THRIFT_FALSE)
            skip_value(walk, header & 15);
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
static void skip_list(struct walk *walk) {
    uint8_t header = take_byte(walk);
    uint64_t size = header >> 4 == LONG_LIST ? take_varint(walk) : header >> 4;
    walk->lists++;
    for (; size > 0 && walk->rest.size > 0; size--) {
        walk->count += (header & 15) == THRIFT_STRUCT && walk->lists == walk->wanted_lists;
        skip_value(walk, header & 15);
    }
    walk->lists--;
}

// NOLINTNEXTLINE(misc-no-recursion)
static void skip_value(struct walk *walk, unsigned type) {
    switch (++walk->nesting <= NESTING_MAX ? type : THRIFT_STOP) {
    case THRIFT_TRUE:
    case THRIFT_FALSE:
    case THRIFT_BYTE: advance(walk, 1); break;
    case THRIFT_I16:
    case THRIFT_I32:
    case THRIFT_I64: take_varint(walk); break;
    case THRIFT_DOUBLE: advance(walk, sizeof(double)); break;
    case THRIFT_BINARY: advance(walk, take_varint(walk)); break;
    case THRIFT_LIST:
    case THRIFT_SET: skip_list(walk); break;
    case THRIFT_STRUCT: skip_struct(walk); break;
    default: walk->rest.size = 0; /* Parquet has no maps, so this is damage. */
    }
    walk->nesting--;
}

uint64_t thrift_count_listed(struct bytes encoded, unsigned depth) {
    struct walk walk = {.rest = encoded, .wanted_lists = depth};
    skip_struct(&walk);
    return walk.count;
}
