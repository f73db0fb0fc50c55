#include "proto/python.h"

#include "common/alloc.h"
#include "common/machine.h"

#include <unistd.h>

/* It takes the working folder off the path, and adds that of its first argument. */
static const char start_code[] =
    "import os, sys\n"
    "sys.path[:] = filter(None, [*sys.path, sys.argv.pop(1)])\n"
    "try:\n"
    "    from copse.%s import main\n"
    "except Exception as error:\n"
    "    print('cannot import copse:', error, file=sys.stderr, flush=True)\n"
    "    os._exit(%d)\n"
    "main()\n";

/* A program that came inside the Python package can lend that to any Python. */
static char *find_own_package(void) {
    char *marker = sibling_program("../_serving.py");
    char *folder = access(marker, F_OK) == 0 ? sibling_program("../..") : xstrdup("");
    free(marker);
    return folder;
}

void python_start_command(const char *python, const char *module, word_list *command) {
    array_push(command, xstrdup(python));
    array_push(command, xstrdup("-c"));
    array_push(command, xasprintf(start_code, module, PYTHON_STATUS_NO_PACKAGE));
    array_push(command, find_own_package());
}

void word_list_free(word_list *words) {
    array_each (word, words)
        free(*word);
    array_free(words);
}

void python_explain_no_start(const char *python, const char *why, struct error *error) {
    error_set(error, ERROR_USAGE,
              "the worker has no Python: it cannot start %s (%s); name one with its --python",
              python, why);
}

void python_explain_no_package(const char *python, struct error *error) {
    error_set(error, ERROR_USAGE,
              "the worker's Python, %s, cannot import copse, for the reason in the worker's log: "
              "install the package there, or name another Python with the worker's --python",
              python);
}
