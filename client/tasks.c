/* Submitting tasks. */
#include "client/client.h"

#include "common/text.h"
#include "proto/resources.h"

#include <endian.h>
#include <string.h>

enum {
    WINDOW_WAIT_MS = 60000,
    /* While it only sends, a client still takes in answers this often. */
    TASKS_BETWEEN_READS = 256,
    NEEDS_MAX = 1 << 20,
};

static bool check_argument(copse_bytes argument, struct error *error) {
    if (argument.size > ARGUMENT_BYTES_MAX)
        return fail_usage(error,
                          "an argument of %s bytes is past the limit of %s: scatter it, and pass "
                          "the future as an input",
                          format_count(argument.size).text, format_bytes(ARGUMENT_BYTES_MAX).text);
    return argument.data != NULL || argument.size == 0 ||
           fail_usage(error, "an argument has a size but no data");
}

static bool check_options(const copse_task *task, struct error *error) {
    if (task->function == NULL || task->function[0] == '\0')
        return fail_usage(error, "the task names no function");
    if (strlen(task->function) > NAME_BYTES_MAX ||
        bytes_of_text(task->worker).size > NAME_BYTES_MAX)
        return fail_usage(error, "the name of a function or worker may have at most %d bytes",
                          NAME_BYTES_MAX);
    if (task->retries > UINT8_MAX)
        return fail_usage(error, "a task may have at most %d retries", UINT8_MAX);
    if (task->threads > NEEDS_MAX || task->gpus > NEEDS_MAX || task->memory_bytes >> 56 != 0)
        return fail_usage(error,
                          "the task asks for more threads, GPUs or memory than any machine has");
    struct resources resources;
    return task->resources == NULL ||
           resources_parse(bytes_of_text(task->resources), &resources, error);
}

static bool encode_inputs(const copse_client *client, const copse_future *inputs, size_t count,
                          struct buffer *out, struct error *error) {
    if (count > TASK_INPUTS_MAX)
        return fail_usage(error, "a task may have at most %s inputs: combine them in steps",
                          format_count(TASK_INPUTS_MAX).text);
    for (size_t i = 0; i < count; i++) {
        const struct future *input = future_find(client, inputs[i], error);
        if (input == NULL)
            return fail_in(error, "input %zu", i);
        buffer_append(out, &(uint64_t){htole64(input->task)}, sizeof(uint64_t));
    }
    return true;
}

/* All but the task's id and argument. `inputs` holds bytes that `out` points to. */
static bool describe(const copse_client *client, const copse_task *task, struct buffer *inputs,
                     struct msg_submit *out, struct error *error) {
    const struct future *plugin = task->plugin ? future_find(client, task->plugin, error) : NULL;
    if (task->plugin != 0 && (plugin == NULL || !plugin->is_plugin))
        return fail_usage(error, "the task's plug-in was not loaded on this connection");
    if (!check_options(task, error) ||
        !encode_inputs(client, task->inputs, task->input_count, inputs, error))
        return false;
    *out =
        (struct msg_submit){.function = bytes_of_text(task->function),
                            .plugin = plugin ? plugin->task : 0,
                            .inputs = buffer_bytes(inputs),
                            .priority = task->priority,
                            .retries = task->retries,
                            .timeout_ms = task->timeout_ms == COPSE_FOREVER ? 0 : task->timeout_ms,
                            .threads = task->threads,
                            .memory_bytes = task->memory_bytes,
                            .gpus = task->gpus,
                            .resources = bytes_of_text(task->resources),
                            .worker = bytes_of_text(task->worker)};
    return true;
}

/* Leaves a place for an upload, which does not wait. */
bool client_window_is_full(const copse_client *client, uint64_t tasks) {
    return client->unfinished + tasks >= WINDOW_TASKS || client->unfinished_bytes >= WINDOW_BYTES;
}

static bool await_window(copse_client *client, uint64_t tasks, struct error *error) {
    while (client_window_is_full(client, tasks)) {
        uint64_t deadline_ms = deadline_after(WINDOW_WAIT_MS);
        for (uint64_t seen = client->ever_finished; seen == client->ever_finished;) {
            if (client_await(client, deadline_ms, error))
                continue;
            if (error->code == ERROR_TIMEOUT)
                error_set(error, ERROR_TIMEOUT,
                          "%s tasks with %s of arguments are unfinished, which is the limit, and "
                          "none has ended for a minute",
                          format_count(client->unfinished).text,
                          format_bytes(client->unfinished_bytes).text);
            return false;
        }
    }
    return true;
}

/* Its futures, one for each member of a gang, have the numbers from `submit->task` on. */
static void queue_task(copse_client *client, struct msg_submit *submit, copse_bytes argument) {
    submit->task = client->last_task + 1;
    submit->argument = (struct bytes){argument.data, argument.size};
    for (uint64_t i = 0; i == 0 || i < submit->gang_size; i++)
        future_new(client, (uint32_t)(argument.size + submit->inputs.size), false);
    client_queue(client, &(struct message){MSG_SUBMIT, .submit = *submit});
}

struct future *client_queue_task(copse_client *client, const copse_task *task,
                                 struct error *error) {
    struct buffer inputs = {0};
    struct msg_submit submit;
    bool ok =
        check_argument(task->argument, error) && describe(client, task, &inputs, &submit, error);
    if (ok)
        queue_task(client, &submit, task->argument);
    buffer_free(&inputs);
    return ok ? id_map_get(&client->futures, submit.task) : NULL;
}

static bool send_task(copse_client *client, struct msg_submit *submit, copse_bytes argument,
                      copse_future *out, struct error *error) {
    uint64_t count = submit->gang_size ? submit->gang_size : 1;
    if (!await_window(client, count, error))
        return false;
    queue_task(client, submit, argument);
    for (uint64_t i = 0; i < count; i++)
        out[i] = client->brand | (submit->task + i);
    if (submit->task % TASKS_BETWEEN_READS == 0 || client->dialer.outbox.size >= FRAME_BYTES_FULL)
        return client_flush(client, error) && client_read(client, error);
    return true;
}

/* Sends a task for each argument, and takes them all back if one cannot be sent. */
static bool send_tasks(copse_client *client, struct msg_submit *submit,
                       const copse_bytes *arguments, size_t count, copse_future *out,
                       struct error *error) {
    uint64_t first = client->last_task + 1;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = check_argument(arguments[i], error);
    for (size_t i = 0; ok && i < count; i++)
        ok = send_task(client, submit, arguments[i], &out[i], error);
    if (ok && client_flush(client, error))
        return true;
    for (uint64_t task = first; task <= client->last_task; task++)
        future_release(client, id_map_get(&client->futures, task));
    struct error ignored;
    client_flush(client, &ignored);
    return false;
}

static copse_status submit_alike(copse_client *client, const copse_task *task,
                                 const copse_bytes *arguments, size_t count, uint32_t gang_size,
                                 copse_future *out, copse_error *error) {
    struct error cause;
    struct buffer inputs = {0};
    struct msg_submit submit;
    bool ok = describe(client, task, &inputs, &submit, &cause);
    submit.gang_size = gang_size;
    ok = ok && send_tasks(client, &submit, arguments, count, out, &cause);
    buffer_free(&inputs);
    return client_result(ok, &cause, error);
}

copse_status copse_submit(copse_client *client, const copse_task *task, copse_future *out,
                          copse_error *error) {
    return submit_alike(client, task, &task->argument, 1, 0, out, error);
}

copse_status copse_map(copse_client *client, const copse_task *task, const copse_bytes *arguments,
                       size_t count, copse_future *out, copse_error *error) {
    return submit_alike(client, task, arguments, count, 0, out, error);
}

copse_status copse_gang(copse_client *client, const copse_task *task, uint32_t size,
                        copse_future *out, copse_error *error) {
    struct error cause;
    if (size == 0 || size > GANG_SIZE_MAX)
        return client_result(
            fail_usage(&cause, "a gang has from 1 to %d members, not %u", GANG_SIZE_MAX, size),
            &cause, error);
    return submit_alike(client, task, &task->argument, 1, size, out, error);
}

copse_status copse_barrier(copse_client *client, const copse_future *inputs, size_t count,
                           copse_future *out, copse_error *error) {
    struct error cause;
    struct buffer encoded = {0};
    bool ok = encode_inputs(client, inputs, count, &encoded, &cause) &&
              send_tasks(client, &(struct msg_submit){.inputs = buffer_bytes(&encoded)},
                         &(copse_bytes){0}, 1, out, &cause);
    buffer_free(&encoded);
    return client_result(ok, &cause, error);
}

copse_status copse_scatter(copse_client *client, copse_bytes value, copse_future *out,
                           copse_error *error) {
    struct error cause;
    const struct future *future =
        client_upload(client, (struct bytes){value.data, value.size}, &cause);
    *out = future ? future_handle(client, future) : 0;
    return client_result(future != NULL, &cause, error);
}

copse_status copse_plugin_load(copse_client *client, const char *path, copse_plugin *out,
                               copse_error *error) {
    struct error cause;
    struct future *future = client_upload_file(client, path, &cause);
    if (future != NULL)
        future->is_plugin = true;
    *out = future ? future_handle(client, future) : 0;
    return client_result(future != NULL, &cause, error);
}
