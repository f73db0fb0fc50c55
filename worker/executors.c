#include "worker/worker.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 64 * KIB };

static void on_handle_closed(uv_handle_t *handle) {
    struct executor *executor = handle->data;
    if (--executor->open_handles > 0)
        return;
    munmap((void *)executor->counter, sizeof(*executor->counter));
    buffer_free(&executor->incoming);
    buffer_free(&executor->outgoing);
    free(executor);
}

static void close_handles(struct executor *executor) {
    executor->open_handles = 2;
    uv_close((uv_handle_t *)&executor->process, on_handle_closed);
    uv_close((uv_handle_t *)&executor->pipe, on_handle_closed);
}

void executor_kill(struct executor *executor, const struct error *verdict) {
    if (verdict != NULL && executor->verdict.code == ERROR_NONE)
        executor->verdict = *verdict;
    executor->dying = true;
    /* It leads a process group, which its children are in too. */
    kill(-executor->process.pid, SIGKILL);
}

static void take_messages(struct executor *executor) {
    struct bytes unread = buffer_bytes(&executor->incoming);
    struct message message;
    enum channel_status status;
    while ((status = channel_decode(&unread, &message)) == CHANNEL_MESSAGE)
        runs_on_executor_message(executor, &message);
    if (status == CHANNEL_GARBLED) {
        struct error verdict;
        error_set(&verdict, ERROR_CRASHED, "it wrote to the executor's own descriptor %d",
                  CHANNEL_FD);
        executor_kill(executor, &verdict);
        unread.size = 0;
    }
    buffer_drop_front(&executor->incoming, executor->incoming.size - unread.size);
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *out) {
    (void)suggested;
    struct executor *executor = handle->data;
    *out = uv_buf_init((char *)buffer_reserve(&executor->incoming, READ_BYTES), READ_BYTES);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *lent) {
    (void)lent;
    struct executor *executor = pipe->data;
    if (size < 0) {
        /* It is dying anyway, and keeps the status it has; or it has closed its only line. */
        executor_kill(executor, NULL);
        return;
    }
    executor->incoming.size += (size_t)size;
    take_messages(executor);
}

/* The exit can be seen before the last answers are. */
static void read_remains(struct executor *executor) {
    int fd;
    ssize_t size;
    while (uv_fileno((uv_handle_t *)&executor->pipe, &fd) == 0 &&
           (size = recv(fd, buffer_reserve(&executor->incoming, READ_BYTES), READ_BYTES,
                        MSG_DONTWAIT)) > 0) {
        executor->incoming.size += (size_t)size;
        take_messages(executor);
    }
}

static void on_exit_seen(uv_process_t *process, int64_t status, int signal_number) {
    struct executor *executor = process->data;
    struct worker *worker = executor->worker;
    executor_kill(executor, NULL);
    read_remains(executor);
    struct error *cause = &executor->verdict;
    const char *signal_name = sigabbrev_np(signal_number);
    /* When the worker kills a process in the middle of a run, it leaves a verdict. */
    bool is_killed_job = signal_number == SIGKILL && executor->tenant->id < OWNER_FIRST_CLIENT;
    if (cause->code == ERROR_NONE && signal_number != 0)
        error_set(cause, is_killed_job ? ERROR_KILLED : ERROR_CRASHED,
                  "its process was killed by SIG%s%s", signal_name ? signal_name : "RT",
                  signal_number == SIGKILL ? ", perhaps for lack of memory" : "");
    else if (cause->code == ERROR_NONE && !python_explain_exit(executor, status, cause))
        error_set(cause, ERROR_CRASHED, "its process exited with status %d", (int)status);
    dispatch_on_exit(executor, cause);
    worker->gpus_used &= ~executor->gpus;
    list_remove(&worker->executors, &executor->link);
    tenant_executor_ended(worker, executor->tenant);
    close_handles(executor);
}

struct pending_write {
    uv_write_t request;
    struct buffer bytes;
};

static void on_written(uv_write_t *request, int status) {
    (void)status;
    struct pending_write *write = (struct pending_write *)request;
    buffer_free(&write->bytes);
    free(write);
}

void executor_flush(struct executor *executor) {
    if (executor->outgoing.size == 0)
        return;
    struct pending_write *write = NEW(struct pending_write);
    write->bytes = executor->outgoing;
    executor->outgoing = (struct buffer){0};
    uv_buf_t bytes = {(char *)write->bytes.data, write->bytes.size};
    if (uv_write(&write->request, (uv_stream_t *)&executor->pipe, &bytes, 1, on_written) != 0)
        on_written(&write->request, 0);
}

static void list_gpus(const struct worker *worker, uint64_t gpus, struct buffer *out) {
    size_t i;
    const json_t *id;
    json_array_foreach (worker->settings.gpus, i, id)
        if (gpus >> i & 1)
            buffer_printf(out, "%s%s", out->size > 0 ? "," : "", json_string_value(id));
}

static void make_command(const struct executor *executor, word_list *out) {
    const struct worker *worker = executor->worker;
    struct buffer gpus = {0};
    list_gpus(worker, executor->gpus, &gpus);
    const char *ports = worker->settings.ports_text ? worker->settings.ports_text : "";
    const char *arguments[] = {worker->settings.name, worker->address.host,
                               executor->tenant->folder, buffer_text(&gpus), ports};
    if (executor->python_threads > 0)
        python_start_command(worker->settings.python, "_serving", out);
    else
        array_push(out, xstrdup(worker->settings.executor_program));
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        array_push(out, xstrdup(arguments[i]));
    array_push(out, NULL);
    buffer_free(&gpus);
}

static int launch(struct executor *executor, int counter_fd) {
    struct worker *worker = executor->worker;
    word_list arguments = {0}, environment = {0};
    make_command(executor, &arguments);
    if (executor->python_threads > 0) {
        python_environment(executor->python_threads, &environment);
        array_push(&environment, NULL);
    }
    /* Standard output joins the worker's log. */
    uv_stdio_container_t descriptors[] = {
        [STDIN_FILENO] = {UV_IGNORE},
        [STDOUT_FILENO] = {UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [STDERR_FILENO] = {UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [CHANNEL_FD] = {UV_CREATE_PIPE | UV_READABLE_PIPE | UV_WRITABLE_PIPE,
                        .data.stream = (uv_stream_t *)&executor->pipe},
        [COUNTER_FD] = {UV_INHERIT_FD, .data.fd = counter_fd},
    };
    uv_process_options_t options = {.exit_cb = on_exit_seen,
                                    .file = arguments.items[0],
                                    .args = arguments.items,
                                    .env = environment.items,
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = COUNT_OF(descriptors),
                                    .stdio = descriptors};
    uv_pipe_init(&worker->loop.uv, &executor->pipe, 0);
    int outcome = uv_spawn(&worker->loop.uv, &executor->process, &options);
    executor->process.data = executor->pipe.data = executor;
    word_list_free(&arguments);
    word_list_free(&environment);
    return outcome;
}

struct executor *executor_spawn(struct worker *worker, struct tenant *tenant, uint64_t gpus,
                                uint64_t python_threads, struct error *error) {
    void *counter = MAP_FAILED;
    int fd = memfd_create("copse-counter", MFD_CLOEXEC);
    if (fd >= 0 && ftruncate(fd, sizeof(uint64_t)) == 0)
        counter = mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int outcome = -errno;
    struct executor *executor = NULL;
    if (counter != MAP_FAILED) {
        executor = NEW(struct executor);
        *executor = (struct executor){.worker = worker,
                                      .tenant = tenant,
                                      .counter = counter,
                                      .python_threads = python_threads,
                                      .gpus = gpus};
        if ((outcome = launch(executor, fd)) != 0)
            close_handles(executor);
    }
    if (fd >= 0)
        close(fd);
    if (python_threads > 0 && (outcome == UV_ENOENT || outcome == UV_EACCES)) {
        python_explain_no_start(worker->settings.python, uv_strerror(outcome), error);
        return NULL;
    }
    if (executor == NULL || outcome != 0) {
        error_set(error, ERROR_CRASHED, "cannot start %s: %s",
                  python_threads > 0 ? worker->settings.python : worker->settings.executor_program,
                  uv_strerror(outcome));
        return NULL;
    }
    uv_read_start((uv_stream_t *)&executor->pipe, lend_buffer, on_read);
    list_append(&worker->executors, &executor->link);
    tenant->executors++;
    worker->gpus_used |= gpus;
    return executor;
}
