#include "executor/team.h"

#include "common/alloc.h"
#include "common/machine.h"

#include <string.h>
#include <sys/param.h>

/* Keeps the sums of two threads out of one cache line. */
#define PADDING_DOUBLES 8

static _Thread_local size_t size = 1;

void team_set_size(size_t threads) {
    size = threads > 1 ? MIN(threads, machine_threads()) : 1;
}

size_t team_size(void) {
    return size;
}

size_t team_parts(size_t count, size_t least) {
    return MAX(MIN(size, count / MAX(least, 1)), 1);
}

void team_run(size_t count, size_t least, void (*function)(void *context, struct stretch stretch),
              void *context) {
    size_t parts = team_parts(count, least);
    if (parts == 1) {
        function(context, (struct stretch){.end = count});
        return;
    }
    /* All threads come, even for fewer parts: libgomp would end the others, and start them anew. */
#pragma omp parallel for num_threads(size) schedule(static, 1)
    for (size_t part = 0; part < parts; part++)
        function(context, (struct stretch){count * part / parts, count * (part + 1) / parts, part});
}

struct summing {
    void (*function)(void *context, struct stretch stretch, double *sums);
    void *context;
    size_t parts, stride;
    double *by_part, *totals;
};

static void sum_part(void *context, struct stretch stretch) {
    const struct summing *summing = context;
    double *sums = summing->by_part + stretch.part * summing->stride;
    memset(sums, 0, summing->stride * sizeof(double));
    summing->function(summing->context, stretch, sums);
}

static void add_parts(void *context, struct stretch stretch) {
    const struct summing *summing = context;
    for (size_t i = stretch.first; i < stretch.end; i++)
        summing->totals[i] = 0;
    for (size_t part = 0; part < summing->parts; part++)
        for (size_t i = stretch.first; i < stretch.end; i++)
            summing->totals[i] += summing->by_part[part * summing->stride + i];
}

void team_sum(size_t count, void (*function)(void *context, struct stretch stretch, double *sums),
              void *context, double *sums, size_t width) {
    size_t least = MAX(TEAM_ROWS_MIN, width / 4);
    struct summing summing = {.function = function,
                              .context = context,
                              .parts = team_parts(count, least),
                              .stride = width + PADDING_DOUBLES,
                              .totals = sums};
    summing.by_part = xreallocarray(NULL, summing.parts * summing.stride, sizeof(double));
    team_run(count, least, sum_part, &summing);
    team_run(width, TEAM_ROWS_MIN / summing.parts, add_parts, &summing);
    free(summing.by_part);
}
