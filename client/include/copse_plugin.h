/* Functions for Copse's workers to run. Build them into a shared object, which links nothing of
 * Copse's, and send it with copse_plugin_load:
 *
 *     COPSE_FUNCTION(echo) {
 *         call->write(call, call->argument.data, call->argument.size);
 *         return 0;
 *     }
 *
 *     cc -shared -fPIC $(pkg-config --cflags copse) echo.c -o echo.so
 *
 * A function runs in a child of the worker, which runs one task at a time and serves one client.
 * It may block, start threads or crash. It is killed if it is cancelled or overruns its time limit,
 * and may be run again if its result is lost. */
#ifndef COPSE_PLUGIN_H
#define COPSE_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifndef COPSE_BYTES_DEFINED
#define COPSE_BYTES_DEFINED
typedef struct copse_bytes {
    const void *data;
    size_t size;
} copse_bytes;
#endif

/* Valid until the function returns. Later releases only add members at the end. */
typedef struct copse_call {
    /* Read-only, and aligned to 8 bytes. A zero byte follows the argument, so text needs no copy.
     * A barrier's result is empty. */
    copse_bytes argument;
    const copse_bytes *inputs;
    size_t input_count;

    uint32_t threads;         /* that the task asked for */
    uint32_t rank, gang_size; /* 0 and 1 outside a gang */
    const char *const *hosts; /* by rank: where that member's worker can be reached */
    const char *worker;       /* this worker's name */
    const char *scratch;      /* a folder on it, removed when the client disconnects */

    /* Appends to the result, which may be of any size. */
    void (*write)(struct copse_call *call, const void *data, size_t size);
    /* Sets the error's text, as printf would, and returns 1: `return call->fail(call, ...)`. */
    int (*fail)(struct copse_call *call, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
} copse_call;

/* The rows that a job's own objective or metric gets: see docs/objectives.md. Arrays go by row,
 * and are valid until the function returns. Later releases only add members at the end. */
typedef struct copse_rows {
    size_t count;
    size_t outputs, label_count; /* for each row */
    const float *predictions;    /* margins, for an objective and for the metric beside one */
    const float *labels;         /* a class is its number */
    const float *upper_labels;   /* NULL but for survival:aft */
    const float *weights;        /* NULL if all are 1 */
    const uint32_t *query_sizes; /* NULL without --group; a query's rows follow each other */
    size_t query_count;
    uint32_t threads; /* that it may use */

    /* As in copse_call. */
    int (*fail)(struct copse_rows *rows, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
} copse_rows;

#ifdef __cplusplus
#define COPSE_PLUGIN_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define COPSE_PLUGIN_EXPORT __attribute__((visibility("default")))
#endif

/* Starts the definition of a function, which gets `call` and returns 0 if it succeeds. */
#define COPSE_FUNCTION(name)                                                                       \
    COPSE_PLUGIN_EXPORT int copse_function_##name(copse_call *call);                               \
    COPSE_PLUGIN_EXPORT int copse_function_##name(copse_call *call)

/* For --objective FILE:NAME. It gets some of the `rows`, sets one of the `gradients` and one of the
 * `hessians` for each prediction, and returns 0 if it succeeds. */
#define COPSE_OBJECTIVE(name)                                                                      \
    COPSE_PLUGIN_EXPORT int copse_objective_##name(copse_rows *, float *, float *);                \
    COPSE_PLUGIN_EXPORT int copse_objective_##name(copse_rows *rows, float *gradients,             \
                                                   float *hessians)

/* For --metric FILE:NAME. It gets all `rows` of a set, sets `*score`, and returns 0 if it succeeds.
 */
#define COPSE_METRIC(name)                                                                         \
    COPSE_PLUGIN_EXPORT int copse_metric_##name(copse_rows *, double *);                           \
    COPSE_PLUGIN_EXPORT int copse_metric_##name(copse_rows *rows, double *score)

#endif
