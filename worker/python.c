/* Starting an executor that is a Python process. It must not be copse-executor with Python inside:
 * pyarrow and xgboost would then call Copse's builds of their libraries, and crash. */
#include "worker/worker.h"

#include "common/machine.h"

#include <unistd.h>

#define STATUS_NO_PACKAGE 86

/* It takes the working folder off the path, and adds that of its first argument. */
static const char start_code[] =
    "import os, sys\n"
    "sys.path[:] = filter(None, [*sys.path, sys.argv.pop(1)])\n"
    "try:\n"
    "    from copse._serving import main\n"
    "except Exception as error:\n"
    "    print('cannot import copse:', error, file=sys.stderr, flush=True)\n"
    "    os._exit(%d)\n"
    "main()\n";

/* A worker that came inside the Python package can lend that to any Python. */
static char *find_own_package(void) {
    char *marker = sibling_program("../_serving.py");
    char *folder = access(marker, F_OK) == 0 ? sibling_program("../..") : xstrdup("");
    free(marker);
    return folder;
}

void python_start_command(const struct worker *worker, word_list *command) {
    array_push(command, xstrdup(worker->settings.python));
    array_push(command, xstrdup("-c"));
    array_push(command, xasprintf(start_code, STATUS_NO_PACKAGE));
    array_push(command, find_own_package());
}

static void add_default(word_list *environment, const char *name, uint64_t value) {
    if (getenv(name) == NULL)
        array_push(environment, xasprintf("%s=%llu", name, (unsigned long long)value));
}

void python_environment(uint64_t threads, word_list *environment) {
    static const char *const pools[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                        "MKL_NUM_THREADS"};
    for (char **variable = environ; *variable != NULL; variable++)
        array_push(environment, xstrdup(*variable));
    /* Text must hash alike on all workers, or programs that group by it would part its groups. */
    add_default(environment, "PYTHONHASHSEED", 0);
    for (size_t i = 0; i < COUNT_OF(pools); i++)
        add_default(environment, pools[i], threads);
}

void python_explain_no_start(const struct worker *worker, const char *why, struct error *error) {
    error_set(error, ERROR_USAGE,
              "the worker has no Python: it cannot start %s (%s); name one with its --python",
              worker->settings.python, why);
}

bool python_explain_exit(const struct executor *executor, int64_t status, struct error *error) {
    if (executor->python_threads == 0 || status != STATUS_NO_PACKAGE || *executor->counter > 0)
        return false;
    error_set(error, ERROR_USAGE,
              "the worker's Python, %s, cannot import copse, for the reason in the worker's log: "
              "install the package there, or name another Python with the worker's --python",
              executor->worker->settings.python);
    return true;
}
