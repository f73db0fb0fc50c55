/* Short loops over rows or columns, on the OpenMP threads that XGBoost uses between them. Threads
 * of our own would have to compete with those, which spin while they wait. For long calls that may
 * fail, see parallel.h. */
#pragma once

#include <stddef.h>

/* A light loop over fewer rows is not worth another thread. */
#define TEAM_ROWS_MIN 8192

/* The loops of the calling thread use so many threads from now on, or one for each CPU if that is
 * less. At first they use one. */
void team_set_size(size_t threads);
size_t team_size(void);

struct stretch {
    size_t first, end;
    size_t part; /* its number, from 0 */
};

/* How many stretches team_run makes. */
size_t team_parts(size_t count, size_t least);
/* Cuts the numbers below `count` into a stretch for each thread, but into none shorter than `least`
 * if there are several, and calls `function` for all of them at once. */
void team_run(size_t count, size_t least, void (*function)(void *context, struct stretch stretch),
              void *context);
/* The same, for a function that adds to `width` sums, which start at 0. Their totals go to `sums`.
 */
void team_sum(size_t count, void (*function)(void *context, struct stretch stretch, double *sums),
              void *context, double *sums, size_t width);
