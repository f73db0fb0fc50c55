/* copse-executor WORKER HOST FOLDER GPUS PORTS: runs one job's or one client's tasks for a worker.
 * It has two more modes, for a job's own function and for scoring without a cluster. */
#include "executor/executor.h"

#include "common/clock.h"
#include "executor/function/process.h"
#include "executor/memory_budget.h"
#include "executor/score/service.h"
#include "executor/steps/functions.h"
#include "executor/store/store.h"
#include "proto/command.h"

#include <malloc.h>
#include <stdio.h>

static bool call_step(struct task *task, struct error *error) {
    enum step step = step_find(buffer_text(&task->function));
    if (step == STEP_COUNT)
        return fail(error, "this worker has no built-in \"%s\": use one release throughout",
                    buffer_text(&task->function));
    ARRAY(struct bytes) inputs = {0};
    array_each (input, &task->inputs)
        array_push(&inputs, input->bytes);
    struct decoded arguments;
    bool ok = step_call_read(step, buffer_bytes(&task->argument),
                             (struct input_results){inputs.items, inputs.count}, &arguments,
                             &task->step_terms, error);
    store_set_scratch(task->scratch);
    memory_budget_set(task_memory_bytes(task));
    ok = ok && step_run(step, task, arguments.record, error);
    task->answer.storage = store_finish_task();
    decoded_free(&arguments);
    array_free(&inputs);
    /* The next phase may need all the memory there is. */
    malloc_trim(0);
    return ok;
}

static bool call(struct task *task, uint64_t *began_ns, struct error *error) {
    if (task->terms.plugin != 0)
        return plugin_call(task, began_ns, error);
    *began_ns = clock_ns();
    if (task->terms.owner < OWNER_FIRST_CLIENT)
        return call_step(task, error);
    if (strcmp(buffer_text(&task->function), COMMAND_FUNCTION) == 0)
        return command_run(task, error);
    return fail_usage(error, "the task names no plug-in to find \"%s\" in",
                      buffer_text(&task->function));
}

int main(int argc, char **argv) {
    static const struct runtime native = {plugin_remember, call};
    if (argc == 5 && strcmp(argv[1], FUNCTION_HOST_MODE) == 0)
        return function_host_main(argv[2], argv[3]);
    if (argc == 2 && strcmp(argv[1], SCORING_SERVICE_MODE) == 0)
        return scoring_service_main();
    if (argc != 6) {
        fputs("copse-executor is started by copse-worker, not by hand\n", stderr);
        return 2;
    }
    return executor_serve(&native,
                          &(struct executor_setting){argv[1], argv[2], argv[3], argv[4], argv[5]});
}
