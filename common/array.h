/* Growable arrays. A zeroed one is empty. The macros evaluate `array` more than once. */
#pragma once

#include "common/alloc.h"

#include <string.h>

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

NEVER_NULL void *array_grown(void *items, size_t *capacity, size_t needed, size_t item_size);

#define array_reserve(array, needed)                                                               \
    ((array)->items =                                                                              \
         array_grown((array)->items, &(array)->capacity, needed, sizeof(*(array)->items)))
/* Takes `...` so that the item may be a compound literal. */
#define array_push(array, ...)                                                                     \
    (array_reserve(array, (array)->count + 1), (array)->items[(array)->count] = (__VA_ARGS__),     \
     (void)(array)->count++)
#define array_pop(array) ((array)->items[--(array)->count])
#define array_remove_unordered(array, index)                                                       \
    ((array)->items[index] = (array)->items[(array)->count - 1], (void)(array)->count--)
#define array_sort(array, compare)                                                                 \
    ((array)->count > 1 ? qsort((array)->items, (array)->count, sizeof(*(array)->items), compare)  \
                        : (void)0)
#define array_free(array) (free((array)->items), (void)memset(array, 0, sizeof(*(array))))
/* Declares `item`, a pointer to each element in turn. Do not push meanwhile. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define array_each(item, array)                                                                    \
    for (__typeof__(&*(array)->items) item = (array)->items;                                       \
         item != NULL && item < (array)->items + (array)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)
