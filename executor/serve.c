/* The life of an executor, whatever language its functions are in. */
#include "executor/executor.h"

#include "common/clock.h"
#include "common/files.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { REST_AFTER_MS = 250 };

static void run(const struct runtime *runtime, struct task *task, const struct msg_run *terms,
                _Atomic uint64_t *counter, uint64_t number) {
    if (terms->plugin_size > 0 && task->inputs.count > 0) {
        struct input object = array_pop(&task->inputs);
        if (task->trouble.code == ERROR_NONE)
            runtime->remember_plugin(terms->plugin, object.bytes);
        input_free(&object);
    }
    if (atomic_compare_exchange_strong(counter, &number, number + 1)) {
        task_begin(task, terms);
        struct error error;
        uint64_t began_ns = 0;
        bool ok = task->trouble.code != ERROR_NONE || runtime->call(task, &began_ns, &error);
        task_answer(task, ok ? NULL : &error, ok ? (clock_ns() - began_ns) / 1000 : 0);
    }
    task_clear(task);
}

static void on_worker_death(int number) {
    (void)number;
    executor_die(); // NOLINT(bugprone-signal-handler)
}

static bool receive_or_rest(const struct runtime *runtime, struct message *out) {
    if (runtime->rest != NULL) {
        if (line_receive(out, REST_AFTER_MS))
            return true;
        runtime->rest();
    }
    return line_receive(out, -1);
}

int executor_serve(const struct runtime *runtime, const struct executor_setting *setting) {
    _Atomic uint64_t *counter =
        mmap(NULL, sizeof(*counter), PROT_READ | PROT_WRITE, MAP_SHARED, COUNTER_FD, 0);
    if (counter == MAP_FAILED) {
        fputs("An executor is started by copse-worker, not by hand\n", stderr);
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
    if (setting->gpus[0] != '\0')
        setenv("CUDA_VISIBLE_DEVICES", setting->gpus, 1);

    static struct task task;
    task = (struct task){.worker_name = setting->worker_name,
                         .host = setting->host,
                         .scratch = setting->folder,
                         .result_fd = -1};
    ports_parse(setting->ports, &task.ports, &task.trouble);
    folder_make_with_parents(task.scratch, &task.trouble);
    struct message message;
    for (uint64_t number = 0; receive_or_rest(runtime, &message);) {
        if (message.kind == MSG_INPUT)
            task_add_input(&task, &message.input);
        else if (message.kind == MSG_RUN)
            run(runtime, &task, &message.run, counter, number++);
    }
    return 0;
}
