#include "executor/table/value_set.h"

#include "common/alloc.h"

#include <math.h>
#include <string.h>

#define SEARCH_LANES 8

static uint32_t *slot_of(const struct value_set *set, uint32_t key) {
    for (size_t at = (key * 0x9e3779b97f4a7c15U) >> 36;; at++) {
        uint32_t *slot = &set->slots[at & (set->slot_count - 1)];
        if (*slot == key || *slot == 0)
            return slot;
    }
}

static void grow(struct value_set *set) {
    struct value_set old = *set;
    set->slot_count = old.slot_count ? old.slot_count * 2 : 8;
    set->slots = xcalloc(set->slot_count, sizeof(uint32_t));
    for (size_t i = 0; i < old.slot_count; i++)
        if (old.slots[i] != 0)
            *slot_of(set, old.slots[i]) = old.slots[i];
    free(old.slots);
}

void value_set_add(struct value_set *set, const float *values, size_t count, size_t limit) {
    for (size_t i = 0; i < count && !set->many; i++) {
        if (isnan(values[i]))
            continue;
        if (set->count * 4 >= set->slot_count)
            grow(set);
        /* Adding zero makes the two zeros one. */
        uint32_t key = float_order(values[i] + 0.0F), *slot = slot_of(set, key);
        if (*slot == 0) {
            *slot = key;
            if (++set->count > limit)
                value_set_give_up(set);
        }
    }
}

void value_set_give_up(struct value_set *set) {
    value_set_free(set);
    set->many = true;
}

float *value_set_sorted(const struct value_set *set) {
    float *values = xcalloc(set->count + 1, sizeof(float));
    for (size_t i = 0, count = 0; i < set->slot_count; i++)
        if (set->slots[i] != 0)
            values[count++] = float_from_order(set->slots[i]);
    floats_sort(values, set->count);
    return values;
}

void value_set_free(struct value_set *set) {
    free(set->slots);
    *set = (struct value_set){0};
}

/* In lanes, so that the compiler uses vector instructions: every cell passes here twice. */
struct float_tally floats_tally(const float *values, size_t count) {
    enum { LANES = 8 };
    struct float_tally tally = {0, INFINITY, -INFINITY};
    size_t done = 0;
    if (count >= LANES) {
        uint32_t present[LANES] = {0};
        float min[LANES], max[LANES];
        for (size_t lane = 0; lane < LANES; lane++)
            max[lane] = -(min[lane] = INFINITY);
        for (; done + LANES <= count; done += LANES) {
            for (size_t lane = 0; lane < LANES; lane++) {
                float value = values[done + lane];
                present[lane] += !isnan(value);
                min[lane] = value < min[lane] ? value : min[lane];
                max[lane] = value > max[lane] ? value : max[lane];
            }
        }
        for (size_t lane = 0; lane < LANES; lane++)
            tally = (struct float_tally){tally.present + present[lane], fminf(tally.min, min[lane]),
                                         fmaxf(tally.max, max[lane])};
    }
    for (; done < count; done++)
        if (!isnan(values[done]))
            tally = (struct float_tally){tally.present + 1, fminf(tally.min, values[done]),
                                         fmaxf(tally.max, values[done])};
    return tally;
}

/* Binary searches without branches to mispredict. Each step of one waits for the step before, so
 * several go side by side. */
static inline void search_lanes(const float *edges, size_t edge_count, const float *values,
                                size_t lanes, uint32_t *out) {
    size_t below[SEARCH_LANES] = {0};
    for (size_t span = edge_count + 1; span > 1; span -= span / 2) {
        size_t step = span / 2;
#pragma GCC unroll 8
        for (size_t i = 0; i < lanes; i++)
            below[i] += step & -(size_t)(edges[below[i] + step - 1] < values[i]);
    }
    for (size_t i = 0; i < lanes; i++)
        out[i] = below[i];
}

void floats_count_below(const float *edges, size_t edge_count, const float *values, size_t count,
                        uint32_t *out) {
    size_t done = 0;
    for (; done + SEARCH_LANES <= count; done += SEARCH_LANES)
        search_lanes(edges, edge_count, values + done, SEARCH_LANES, out + done);
    for (; done < count; done++)
        search_lanes(edges, edge_count, values + done, 1, out + done);
}

static int compare_floats(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* A radix sort: on the samples of a wide table, qsort would take seconds. */
static void sort_by_bytes(float *values, float *companions, size_t count) {
    struct item {
        uint32_t order;
        float companion;
    } *memory = xreallocarray(NULL, count, 2 * sizeof(*memory)), *from = memory, *to = from + count;
    size_t starts[4][256] = {0};
    for (size_t i = 0; i < count; i++) {
        from[i] = (struct item){float_order(values[i]), companions ? companions[i] : 0};
        for (int byte = 0; byte < 4; byte++)
            starts[byte][from[i].order >> byte * 8 & 255]++;
    }
    for (int byte = 0; byte < 4; byte++) {
        for (size_t digit = 0, total = 0; digit < 256; digit++) {
            total += starts[byte][digit];
            starts[byte][digit] = total - starts[byte][digit];
        }
        for (size_t i = 0; i < count; i++)
            to[starts[byte][from[i].order >> byte * 8 & 255]++] = from[i];
        struct item *sorted = to;
        to = from;
        from = sorted;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = float_from_order(from[i].order);
        if (companions != NULL)
            companions[i] = from[i].companion;
    }
    free(memory);
}

void floats_sort_with(float *values, float *companions, size_t count) {
    if (count < 2)
        return;
    if (count < 64 && companions == NULL)
        qsort(values, count, sizeof(float), compare_floats);
    else
        sort_by_bytes(values, companions, count);
}

void floats_sort(float *values, size_t count) {
    floats_sort_with(values, NULL, count);
}
