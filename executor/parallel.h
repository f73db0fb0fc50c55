/* The threads of one step. */
#pragma once

#include "common/error.h"

#include <stddef.h>

typedef bool parallel_function(void *context, size_t index, struct error *error);

/* Calls `function` for each index below `count`, in rising order, on at most so many threads, of
 * which the caller's is one. After a failure no further call begins, and `error` is the first. */
bool parallel_for(size_t count, size_t threads, parallel_function *function, void *context,
                  struct error *error);
/* For long calls to ask now and then. Fails if another thread has. */
bool parallel_may_go_on(struct error *error);
