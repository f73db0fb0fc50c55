/* A client's task whose function is named "py:NAME" runs in Python. No C function has such a name.
 * Its plug-in, argument, result and notes have the forms that python/copse/_wire.py declares. */
#pragma once

#include "common/buffer.h"

#include <string.h>

#define PYTHON_PREFIX "py:"

static inline bool function_is_python(struct bytes function) {
    return function.size >= strlen(PYTHON_PREFIX) &&
           memcmp(function.data, PYTHON_PREFIX, strlen(PYTHON_PREFIX)) == 0;
}

/* The name as users know it. */
static inline struct bytes function_shown(struct bytes function) {
    size_t skipped = function_is_python(function) ? strlen(PYTHON_PREFIX) : 0;
    return (struct bytes){function.data + skipped, function.size - skipped};
}
