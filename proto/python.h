/* A client's task whose function is named "py:NAME" runs in Python. No C function has such a name.
 * Its plug-in, argument, result and notes have the forms that python/copse/_wire.py declares. */
#pragma once

#include "common/array.h"
#include "common/buffer.h"
#include "common/error.h"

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

/* A worker sets it to its --python, for its executors. */
#define PYTHON_VARIABLE "COPSE_PYTHON"
#define PYTHON_STATUS_NO_PACKAGE 86

typedef ARRAY(char *) word_list;
void word_list_free(word_list *words);

/* Appends the words that call `main` of one of the package's modules. Its arguments may follow. */
void python_start_command(const char *python, const char *module, word_list *command);
void python_explain_no_start(const char *python, const char *why, struct error *error);
/* For a process that has exited with PYTHON_STATUS_NO_PACKAGE. */
void python_explain_no_package(const char *python, struct error *error);
