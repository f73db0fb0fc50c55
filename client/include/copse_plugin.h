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

#ifdef __cplusplus
#define COPSE_PLUGIN_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define COPSE_PLUGIN_EXPORT __attribute__((visibility("default")))
#endif

/* Starts the definition of a function, which gets `call` and returns 0 if it succeeds. */
#define COPSE_FUNCTION(name)                                                                       \
    COPSE_PLUGIN_EXPORT int copse_function_##name(copse_call *call);                               \
    COPSE_PLUGIN_EXPORT int copse_function_##name(copse_call *call)

#endif
