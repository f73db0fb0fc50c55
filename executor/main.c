/* copse-executor WORKER HOST FOLDER GPUS PORTS: runs one job's or one client's tasks for a worker.
 */
#include "executor/executor.h"

#include "common/clock.h"
#include "common/files.h"
#include "executor/memory_budget.h"
#include "executor/steps/functions.h"
#include "executor/store/store.h"
#include "proto/command.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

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

static void run(struct task *task, const struct msg_run *terms, _Atomic uint64_t *counter,
                uint64_t number) {
    if (terms->plugin_size > 0 && task->inputs.count > 0) {
        struct input object = array_pop(&task->inputs);
        if (task->trouble.code == ERROR_NONE)
            plugin_remember(terms->plugin, object.bytes);
        input_free(&object);
    }
    if (atomic_compare_exchange_strong(counter, &number, number + 1)) {
        task_begin(task, terms);
        struct error error;
        uint64_t began_ns = 0;
        bool ok = task->trouble.code != ERROR_NONE || call(task, &began_ns, &error);
        task_answer(task, ok ? NULL : &error, ok ? (clock_ns() - began_ns) / 1000 : 0);
    }
    task_clear(task);
}

static void on_worker_death(int number) {
    (void)number;
    executor_die(); // NOLINT(bugprone-signal-handler)
}

int main(int argc, char **argv) {
    _Atomic uint64_t *counter =
        mmap(NULL, sizeof(*counter), PROT_READ | PROT_WRITE, MAP_SHARED, COUNTER_FD, 0);
    if (argc != 6 || counter == MAP_FAILED) {
        fputs("copse-executor is started by copse-worker, not by hand\n", stderr);
        return 2;
    }
    close(COUNTER_FD);
    fcntl(CHANNEL_FD, F_SETFD, FD_CLOEXEC);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, on_worker_death);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    /* If the worker died before that, its runs are still in the channel, but must not start. */
    struct pollfd channel = {CHANNEL_FD, POLLRDHUP};
    if (poll(&channel, 1, 0) != 0)
        return 1;
    if (argv[4][0] != '\0')
        setenv("CUDA_VISIBLE_DEVICES", argv[4], 1);

    static struct task task;
    task =
        (struct task){.worker_name = argv[1], .host = argv[2], .scratch = argv[3], .result_fd = -1};
    ports_parse(argv[5], &task.ports, &task.trouble);
    folder_make_with_parents(task.scratch, &task.trouble);
    struct message message;
    for (uint64_t number = 0; line_receive(&message, -1);) {
        if (message.kind == MSG_INPUT)
            task_add_input(&task, &message.input);
        else if (message.kind == MSG_RUN)
            run(&task, &message.run, counter, number++);
    }
}
