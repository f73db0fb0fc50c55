/* Starting an executor that is a Python process. It must not be copse-executor with Python inside:
 * pyarrow and xgboost would then call Copse's builds of their libraries, and crash. */
#include "worker/worker.h"

#include <unistd.h>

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

bool python_explain_exit(const struct executor *executor, int64_t status, struct error *error) {
    if (executor->python_threads == 0 || status != PYTHON_STATUS_NO_PACKAGE ||
        *executor->counter > 0)
        return false;
    python_explain_no_package(executor->worker->settings.python, error);
    return true;
}
