#include "common/array.h"

void *array_grown(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (items != NULL && needed <= *capacity)
        return items;
    *capacity = needed > 2 * *capacity ? needed : 2 * *capacity;
    return xreallocarray(items, *capacity, item_size);
}
