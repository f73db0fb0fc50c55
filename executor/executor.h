/* The executor's own parts. Functions see only task.h or copse_plugin.h. */
#pragma once

#include "common/array.h"
#include "executor/task.h"
#include "proto/channel.h"

struct input {
    struct bytes bytes;
    bool mapped;
};

struct task {
    const char *worker_name, *host, *scratch;
    struct ports ports;
    struct msg_run terms; /* its bytes are not kept; these are: */
    struct buffer function, argument, hosts;
    uint32_t gang_size;
    ARRAY(struct input) inputs;
    struct step_terms step_terms;
    struct step_answer answer; /* of a job's step */

    struct buffer unwritten;
    uint64_t result_size, attachments;
    int result_fd; /* -1 until the result outgrows memory */
    /* A failure that the function was not told of. It fails the task all the same. */
    struct error trouble;
};

/* serve.c */
struct runtime {
    /* The bytes are valid only during the call. */
    void (*remember_plugin)(uint64_t id, struct bytes object);
    /* Sets `began_ns` when the task's own time starts. */
    bool (*call)(struct task *task, uint64_t *began_ns, struct error *error);
    /* Called once when no task has come for a moment. May be NULL. */
    void (*rest)(void);
};
/* What the worker starts an executor with. */
struct executor_setting {
    const char *worker_name, *host, *folder, *gpus, *ports;
};
/* Returns, with an exit status, only if it cannot begin. */
int executor_serve(const struct runtime *runtime, const struct executor_setting *setting);

/* line.c. Both end the process if the worker is gone. */
void line_send(const struct message *message);
/* The message is valid until the next call. A negative timeout waits for ever. */
bool line_receive(struct message *out, int timeout_ms);
/* Ends this process and all that it started. Safe in a signal handler. */
_Noreturn void executor_die(void);

/* task.c */
void task_add_input(struct task *task, const struct msg_input *input);
void task_begin(struct task *task, const struct msg_run *terms);
/* Sends the answer. `error` is NULL if the function succeeded. */
void task_answer(struct task *task, const struct error *error, uint64_t duration_us);
void task_clear(struct task *task);
void input_free(struct input *input);

/* parcels.c. Lets go of the parcel that was fetched last, if any. */
void parcel_unmap(void);

/* plugin.c */
void plugin_remember(uint64_t id, struct bytes object);
/* `began_ns` is set when the function itself starts, as loading is not the task's time. */
bool plugin_call(struct task *task, uint64_t *began_ns, struct error *error);

/* command.c */
bool command_run(struct task *task, struct error *error);
