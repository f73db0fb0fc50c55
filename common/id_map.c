#include "common/id_map.h"

#include "common/alloc.h"
#include "common/hash.h"

struct id_slot {
    uint64_t id;
    void *value;
};

enum { SLOTS_MIN = 16 };

/* Ids mostly come in order, so four neighbours share a cache line. */
static size_t home_of(const struct id_map *map, uint64_t id) {
    return (hash_u64(id >> 2) << 2 | (id & 3)) & (map->capacity - 1);
}

static struct id_slot *probe(const struct id_map *map, uint64_t id) {
    size_t at = home_of(map, id);
    while (map->slots[at].value != NULL && map->slots[at].id != id)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static void resize(struct id_map *map, size_t capacity) {
    struct id_map old = *map;
    map->slots = xcalloc(capacity, sizeof(*map->slots));
    map->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value != NULL)
            *probe(map, old.slots[i].id) = old.slots[i];
    free(old.slots);
}

void *id_map_get(const struct id_map *map, uint64_t id) {
    return map->count ? probe(map, id)->value : NULL;
}

void id_map_put(struct id_map *map, uint64_t id, void *value) {
    if (2 * map->count >= map->capacity)
        resize(map, map->capacity ? 2 * map->capacity : SLOTS_MIN);
    *probe(map, id) = (struct id_slot){id, value};
    map->count++;
}

void *id_map_take(struct id_map *map, uint64_t id) {
    struct id_slot *found = map->count ? probe(map, id) : NULL;
    if (found == NULL || found->value == NULL)
        return NULL;
    void *value = found->value;
    /* Later entries move back into the gap, so that no probe stops short of them. */
    size_t mask = map->capacity - 1, gap = (size_t)(found - map->slots);
    for (size_t at = (gap + 1) & mask; map->slots[at].value != NULL; at = (at + 1) & mask) {
        if (((at - home_of(map, map->slots[at].id)) & mask) >= ((at - gap) & mask)) {
            map->slots[gap] = map->slots[at];
            gap = at;
        }
    }
    map->slots[gap].value = NULL;
    if (--map->count < map->capacity / 32 && map->capacity > 64 * SLOTS_MIN)
        resize(map, map->capacity / 8);
    return value;
}

void **id_map_values(const struct id_map *map) {
    void **values = xcalloc(map->count + 1, sizeof(*values));
    for (size_t i = 0, count = 0; i < map->capacity; i++)
        if (map->slots[i].value != NULL)
            values[count++] = map->slots[i].value;
    return values;
}

void id_map_free(struct id_map *map) {
    free(map->slots);
    *map = (struct id_map){0};
}
