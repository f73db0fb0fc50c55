/* A hash map from numbers to pointers that are not NULL. A zeroed one is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct id_map {
    struct id_slot *slots;
    size_t count, capacity;
};

void *id_map_get(const struct id_map *map, uint64_t id);
/* `id` must be new to the map. */
void id_map_put(struct id_map *map, uint64_t id, void *value);
/* Returns what was removed, or NULL. */
void *id_map_take(struct id_map *map, uint64_t id);
/* A NULL-terminated copy of the values, which the caller frees. */
void **id_map_values(const struct id_map *map) __attribute__((returns_nonnull));
void id_map_free(struct id_map *map);

/* Declares `item` for each value that the map held at the start. The body may change the map, but
 * must not leave the loop early. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define id_map_each(item, map, type)                                                               \
    for (type **item##_all = (type **)id_map_values(map), **item##_at = item##_all, *item;         \
         (item = *item##_at) != NULL || (free(item##_all), 0); item##_at++)
// NOLINTEND(bugprone-macro-parentheses)
