/* A job's own objective or metric, which runs in a child process. Python must not share one with
 * Copse's Arrow and XGBoost, and a function that crashes or hangs must leave a rank to say so.
 *
 * The child gets the role, the function's name and the job's scratch folder as arguments, and the
 * code as its standard input.
 * It sends a function_reply once it has loaded that, and one for each function_call, each as a line
 * of JSON on FUNCTION_SOCKET_FD. The arrays are in the memory of FUNCTION_MEMORY_FD. */
#pragma once

#include "executor/task.h"

enum { FUNCTION_SOCKET_FD = 3, FUNCTION_MEMORY_FD = 4 };
/* The first argument of a copse-executor that is such a child. */
#define FUNCTION_HOST_MODE "--function"

struct user_function;

/* `role` is the option, "objective" or "metric". Gives NULL if the spec lacks it. The process
 * starts in the background. Close it also after a failure. */
bool user_function_open(const struct task *task, const char *role, struct bytes sealed_code,
                        struct user_function **out, struct error *error);
/* Waits until the code has been loaded. These three accept NULL, whose hash is 0. */
bool user_function_check(struct user_function *function, struct error *error);
uint64_t user_function_hash(const struct user_function *function);
void user_function_close(struct user_function *function);

/* What the next call is to have. */
struct rows_shape {
    size_t rows, outputs, label_count, query_count;
    bool has_upper_labels, has_weights, has_gradients;
};
/* In the shared memory, until the next are made. What the shape lacks is NULL. */
struct shared_rows {
    float *predictions, *labels, *upper_labels, *weights, *gradients, *hessians;
    uint32_t *query_sizes;
};
uint64_t rows_shape_bytes(const struct rows_shape *shape);
bool user_function_make_rows(struct user_function *function, const struct rows_shape *shape,
                             struct shared_rows *out, struct error *error);
/* Calls it with the rows that were made last. `scores` is NULL for an objective. */
bool user_function_call(struct user_function *function, json_t **scores, struct error *error);
/* Puts the function's name before the message, and returns false. */
bool user_function_fail(const struct user_function *function, struct error *error);

/* plugin_host.c: the child, for a shared object. Returns its exit status. */
int function_host_main(const char *role, const char *name);
