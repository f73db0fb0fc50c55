/* Runs a program for `copse run`, with no shell in between. */
#include "executor/executor.h"

#include "common/text.h"
#include "proto/command.h"

#include <endian.h>
#include <unistd.h>
#include <uv.h>

/* Children of the program may hold its pipes open after it has exited. */
enum { LINGER_MS = 1000 };

struct command {
    struct task *task;
    uv_process_t process;
    uv_pipe_t pipes[2];
    uv_timer_t timer;
    int open_pipes;
    bool exited;
    uint64_t output_bytes;
    struct error verdict; /* the first thing that went wrong */
    char chunk[64 * KIB];
};

static void write_record(struct task *task, enum command_stream stream, struct bytes bytes) {
    uint8_t header[COMMAND_HEADER_BYTES] = {(uint8_t)stream};
    uint32_t size = htole32((uint32_t)bytes.size);
    memcpy(header + 1, &size, sizeof(size));
    task_write(task, header, sizeof(header));
    task_write(task, bytes.data, bytes.size);
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static void stop(struct command *command, const char *why) {
    if (command->verdict.code == ERROR_NONE)
        error_set(&command->verdict, ERROR_FAILED, "%s", why);
    if (!command->exited)
        uv_process_kill(&command->process, SIGKILL);
}

static void on_timer(uv_timer_t *timer) {
    struct command *command = timer->loop->data;
    if (command->exited)
        uv_walk(timer->loop, close_handle, NULL);
    else
        stop(command, "ran past its time limit");
}

static void await_pipes(struct command *command) {
    if (command->exited)
        uv_timer_start(&command->timer, on_timer, command->open_pipes > 0 ? LINGER_MS : 0, 0);
}

static void lend_chunk(uv_handle_t *handle, size_t suggested, uv_buf_t *out) {
    (void)suggested;
    struct command *command = handle->loop->data;
    *out = uv_buf_init(command->chunk, sizeof(command->chunk));
}

static void on_output(uv_stream_t *pipe, ssize_t size, const uv_buf_t *chunk) {
    struct command *command = pipe->loop->data;
    if (size < 0) {
        command->open_pipes--;
        await_pipes(command);
    } else if ((command->output_bytes += (uint64_t)size) > COMMAND_OUTPUT_BYTES_MAX) {
        stop(command, "printed more than the limit of 1 GiB");
    } else if (size > 0) {
        write_record(command->task,
                     pipe == (uv_stream_t *)&command->pipes[0] ? COMMAND_STDOUT : COMMAND_STDERR,
                     (struct bytes){(const uint8_t *)chunk->base, (size_t)size});
    }
}

static void on_exit_seen(uv_process_t *process, int64_t status, int signal_number) {
    struct command *command = process->loop->data;
    const char *signal_name = sigabbrev_np(signal_number);
    command->exited = true;
    if (command->verdict.code == ERROR_NONE && signal_number != 0)
        error_set(&command->verdict, ERROR_FAILED, "was killed by SIG%s",
                  signal_name ? signal_name : "RT");
    else if (command->verdict.code == ERROR_NONE && status != 0)
        error_set(&command->verdict, ERROR_FAILED, "exited with status %d", (int)status);
    await_pipes(command);
}

static void run(struct command *command, uint64_t timeout_ms, const char *folder,
                char **arguments) {
    uv_loop_t loop;
    uv_loop_init(&loop);
    loop.data = command;
    uv_timer_init(&loop, &command->timer);
    uv_stdio_container_t descriptors[3] = {{UV_IGNORE}};
    for (int i = 0; i < 2; i++) {
        /* libuv's own would be sockets, on which opening /dev/stdout fails. */
        uv_file ends[2] = {-1, -1};
        uv_pipe(ends, UV_NONBLOCK_PIPE, 0);
        uv_pipe_init(&loop, &command->pipes[i], 0);
        uv_pipe_open(&command->pipes[i], ends[0]);
        descriptors[i + 1] = (uv_stdio_container_t){UV_INHERIT_FD, .data.fd = ends[1]};
    }
    uv_process_options_t options = {.exit_cb = on_exit_seen,
                                    .file = arguments[0],
                                    .args = arguments,
                                    .cwd = folder,
                                    .stdio_count = COUNT_OF(descriptors),
                                    .stdio = descriptors};
    int outcome = uv_spawn(&loop, &command->process, &options);
    close(descriptors[1].data.fd);
    close(descriptors[2].data.fd);
    if (outcome != 0) {
        error_set(&command->verdict, ERROR_FAILED, "could not be started on %s in %s: %s",
                  command->task->worker_name, folder, uv_strerror(outcome));
        uv_walk(&loop, close_handle, NULL);
    } else {
        for (; command->open_pipes < 2; command->open_pipes++)
            uv_read_start((uv_stream_t *)&command->pipes[command->open_pipes], lend_chunk,
                          on_output);
        if (timeout_ms > 0)
            uv_timer_start(&command->timer, on_timer, timeout_ms, 0);
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}

bool command_run(struct task *task, struct error *error) {
    ARRAY(char *) words = {0};
    char *text = buffer_text(&task->argument);
    for (char *at = text; at < text + task->argument.size; at += strlen(at) + 1)
        array_push(&words, at);
    int64_t timeout_ms;
    bool ok = words.count >= 3 && text_to_integer(words.items[0], &timeout_ms);
    if (ok) {
        array_push(&words, NULL);
        struct command *command = NEW(struct command);
        command->task = task;
        run(command, (uint64_t)timeout_ms, words.items[1], words.items + 2);
        write_record(task, COMMAND_VERDICT, bytes_of_text(command->verdict.message));
        free(command);
    }
    array_free(&words);
    return ok ||
           fail_usage(error, "\"" COMMAND_FUNCTION "\" needs a time limit, a folder and a program");
}
