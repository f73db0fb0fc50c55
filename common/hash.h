/* Hashes and random numbers that are the same on every machine. None is cryptographic. */
#pragma once

#include "common/buffer.h"

/* The finalizer of SplitMix64. */
static inline uint64_t hash_u64(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

/* FNV-1a, mixed so that every bit is usable. */
static inline uint64_t hash_bytes(struct bytes bytes) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ bytes.data[i]) * 0x100000001b3U;
    return hash_u64(hash);
}

/* Any value of `*state` is a seed. */
static inline uint64_t random_next(uint64_t *state) {
    return hash_u64(*state += 0x9e3779b97f4a7c15U);
}

static inline uint64_t random_below(uint64_t *state, uint64_t bound) {
    return random_next(state) % bound;
}

/* Uniform in [0, 1). */
static inline double random_unit(uint64_t *state) {
    return (double)(random_next(state) >> 11) * 0x1p-53;
}
