/* The distinct values of a column, for as long as they are few. A zeroed set is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct value_set {
    uint32_t *slots; /* open addressing over float_order, which is 0 only for a NaN */
    uint32_t slot_count, count;
    bool many; /* it passed its limit, and is empty from then on */
};

/* Skips NaN. */
void value_set_add(struct value_set *set, const float *values, size_t count, size_t limit);
void value_set_give_up(struct value_set *set);
/* `count` values in rising order, which the caller frees. */
float *value_set_sorted(const struct value_set *set);
void value_set_free(struct value_set *set);

/* Maps floats to integers of the same order, and back. */
static inline uint32_t float_order(float value) {
    union {
        float value;
        uint32_t bits;
    } as = {value};
    return as.bits ^ (-(as.bits >> 31) | 0x80000000U);
}

static inline float float_from_order(uint32_t order) {
    union {
        uint32_t bits;
        float value;
    } as = {order ^ (((order >> 31) - 1) | 0x80000000U)};
    return as.value;
}

struct float_tally {
    size_t present; /* those that are not NaN */
    float min, max; /* infinite the wrong way round if there are none */
};

struct float_tally floats_tally(const float *values, size_t count);
/* For each value, how many of the rising `edges` are less than it. That is 0 for NaN. */
void floats_count_below(const float *edges, size_t edge_count, const float *values, size_t count,
                        uint32_t *out);
/* None may be NaN. */
void floats_sort(float *values, size_t count);
/* Moves each of `companions`, unless that is NULL, along with its value. */
void floats_sort_with(float *values, float *companions, size_t count);
