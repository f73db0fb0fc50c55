#include "executor/function/process.h"

#include "common/clock.h"
#include "common/files.h"
#include "common/hash.h"
#include "common/machine.h"
#include "common/text.h"
#include "executor/team.h"
#include "proto/limits.h"
#include "proto/python.h"
#include "proto/user_code.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TIMEOUT_MS_DEFAULT = 10 * 60 * 1000,
    /* Loading may import large packages, however quick the calls are meant to be. */
    LOADING_MS_MIN = 60 * 1000,
    ARRAY_ALIGNMENT = 64,
};

struct user_function {
    const char *role, *name, *scratch;
    const char *python; /* NULL for a shared object */
    uint64_t hash, timeout_ms;
    pid_t child; /* 0 if there is none */
    int socket, memory_fd;
    uint8_t *memory;
    size_t memory_bytes;
    bool is_loaded;
    struct function_call call;
};

bool user_function_fail(const struct user_function *function, struct error *error) {
    return fail_in(error, "the %s %s", function->role, function->name);
}

static word_list make_command(const struct user_function *function) {
    word_list command = {0};
    if (function->python != NULL) {
        python_start_command(function->python, "_hosting", &command);
    } else {
        array_push(&command, sibling_program("copse-executor"));
        array_push(&command, xstrdup(FUNCTION_HOST_MODE));
    }
    array_push(&command, xstrdup(function->role));
    array_push(&command, xstrdup(function->name));
    array_push(&command, xstrdup(function->scratch));
    array_push(&command, NULL);
    return command;
}

/* Each descriptor is copied past those that the child gets, so that none replaces another there.
 * Returns an errno. */
static int spawn(struct user_function *function, int code_fd, int socket) {
    const int targets[] = {STDIN_FILENO, FUNCTION_SOCKET_FD, FUNCTION_MEMORY_FD};
    int copies[] = {code_fd, socket, function->memory_fd};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        copies[i] = fcntl(copies[i], F_DUPFD_CLOEXEC, FUNCTION_MEMORY_FD + 1);
        posix_spawn_file_actions_adddup2(&actions, copies[i], targets[i]);
    }
    word_list command = make_command(function);
    int failure =
        posix_spawnp(&function->child, command.items[0], &actions, NULL, command.items, environ);
    word_list_free(&command);
    posix_spawn_file_actions_destroy(&actions);
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        close(copies[i]);
    return failure;
}

static bool start(struct user_function *function, struct bytes code, struct error *error) {
    int code_fd = memfd_create("copse-code", MFD_CLOEXEC), pair[2] = {-1, -1};
    function->memory_fd = memfd_create("copse-rows", MFD_CLOEXEC);
    bool is_ready = code_fd >= 0 && function->memory_fd >= 0 &&
                    fd_write_all(code_fd, code.data, code.size) &&
                    lseek(code_fd, 0, SEEK_SET) == 0 &&
                    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0;
    int failure = is_ready ? spawn(function, code_fd, pair[1]) : errno;
    function->socket = pair[0];
    close(pair[1]);
    close(code_fd);
    if (failure == 0)
        return true;
    function->child = 0;
    if (function->python != NULL)
        python_explain_no_start(function->python, strerror(failure), error);
    else
        error_set(error, ERROR_FAILED, "its process cannot start: %s", strerror(failure));
    return false;
}

bool user_function_open(const struct task *task, const char *role, struct bytes sealed_code,
                        struct user_function **out, struct error *error) {
    const json_t *spec = task_spec(task);
    const char *value = json_get_text(spec, role);
    *out = NULL;
    if (value == NULL)
        return true;
    struct user_function *function = *out = NEW(struct user_function);
    *function = (struct user_function){
        role,
        code_function_name(value),
        task_scratch(task),
        .timeout_ms = (uint64_t)json_get_int(spec, "function-timeout", TIMEOUT_MS_DEFAULT),
        .socket = -1,
        .memory_fd = -1};
    if (text_starts_with(value, PYTHON_CODE_FILE ":"))
        function->python = getenv(PYTHON_VARIABLE);
    struct buffer code = {0};
    char *key_option = xasprintf("%s-key", role);
    bool ok = code_unseal(json_get_text(spec, key_option), sealed_code, &code, error) &&
              start(function, buffer_bytes(&code), error);
    function->hash = hash_bytes(buffer_bytes(&code)) ^ hash_bytes(bytes_of_text(function->name));
    free(key_option);
    buffer_free(&code);
    return ok || user_function_fail(function, error);
}

uint64_t user_function_hash(const struct user_function *function) {
    return function ? function->hash : 0;
}

/* Gives its status. One that is exiting keeps its own. */
static int end_child(struct user_function *function) {
    int status = 0;
    if (function->child != 0) {
        kill(function->child, SIGKILL);
        waitpid(function->child, &status, 0);
    }
    function->child = 0;
    return status;
}

void user_function_close(struct user_function *function) {
    if (function == NULL)
        return;
    end_child(function);
    if (function->memory != NULL)
        munmap(function->memory, function->memory_bytes);
    close(function->socket);
    close(function->memory_fd);
    free(function);
}

/* A SIGKILL comes from outside, so the job may well do better at its next attempt. */
static bool explain_end(struct user_function *function, struct error *error) {
    int status = end_child(function);
    const char *signal_name = WIFSIGNALED(status) ? sigabbrev_np(WTERMSIG(status)) : NULL;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        error_set(error, ERROR_KILLED, "its process was killed, perhaps for lack of memory");
    else if (WIFSIGNALED(status))
        error_set(error, ERROR_FAILED, "its process was killed by SIG%s",
                  signal_name ? signal_name : "RT");
    else if (function->python != NULL && !function->is_loaded &&
             WEXITSTATUS(status) == PYTHON_STATUS_NO_PACKAGE)
        python_explain_no_package(function->python, error);
    else
        error_set(error, ERROR_FAILED, "its process exited with status %d", WEXITSTATUS(status));
    return false;
}

static bool read_line(struct user_function *function, uint64_t timeout_ms, struct buffer *line,
                      struct error *error) {
    enum { READ_BYTES = 4096 };
    uint64_t deadline_ms = clock_ms() + timeout_ms;
    while (line->size == 0 || line->data[line->size - 1] != '\n') {
        uint64_t now_ms = clock_ms();
        if (now_ms >= deadline_ms)
            return fail(error, "it has not returned after %s (see --function-timeout)",
                        format_duration((double)timeout_ms / 1000).text);
        if (line->size > DOCUMENT_BYTES_MAX)
            return fail(error, "what it gives is past the limit of %s",
                        format_bytes(DOCUMENT_BYTES_MAX).text);
        struct pollfd socket = {function->socket, POLLIN};
        if (poll(&socket, 1, (int)MIN(deadline_ms - now_ms, INT32_MAX)) <= 0)
            continue;
        ssize_t size = read(function->socket, buffer_reserve(line, READ_BYTES), READ_BYTES);
        if (size <= 0)
            return explain_end(function, error);
        line->size += (size_t)size;
    }
    return true;
}

static bool await_reply(struct user_function *function, uint64_t timeout_ms, json_t **scores,
                        struct error *error) {
    struct buffer line = {0};
    struct decoded decoded = {0};
    bool ok = read_line(function, timeout_ms, &line, error) &&
              record_read_text(function_reply_layout(), buffer_bytes(&line), &decoded, error);
    const struct function_reply *reply = decoded.record;
    if (ok && reply->failure != NULL)
        ok = fail_as(error, function->is_loaded ? ERROR_FAILED : ERROR_USAGE, "%s", reply->failure);
    if (ok && scores != NULL)
        *scores = json_incref(reply->scores);
    decoded_free(&decoded);
    buffer_free(&line);
    return ok || user_function_fail(function, error);
}

bool user_function_check(struct user_function *function, struct error *error) {
    return function == NULL || function->is_loaded ||
           (function->is_loaded =
                await_reply(function, MAX(function->timeout_ms, LOADING_MS_MIN), NULL, error));
}

/* Returns where an array of so many cells starts. */
static uint64_t add_array(struct function_call *call, bool is_present, size_t cells) {
    uint64_t start = call->bytes;
    call->bytes += is_present ? roundup(cells * sizeof(float), ARRAY_ALIGNMENT) : 0;
    return is_present ? start : 0;
}

static struct function_call lay_out(const struct rows_shape *shape) {
    struct function_call call = {shape->rows,        shape->outputs, shape->label_count,
                                 shape->query_count, team_size(),    .bytes = ARRAY_ALIGNMENT};
    size_t predictions = shape->rows * shape->outputs;
    call.predictions = add_array(&call, true, predictions);
    call.labels = add_array(&call, true, shape->rows * shape->label_count);
    call.upper_labels = add_array(&call, shape->has_upper_labels, shape->rows);
    call.weights = add_array(&call, shape->has_weights, shape->rows);
    call.query_sizes = add_array(&call, shape->query_count > 0, shape->query_count);
    call.gradients = add_array(&call, shape->has_gradients, predictions);
    call.hessians = add_array(&call, shape->has_gradients, predictions);
    return call;
}

uint64_t rows_shape_bytes(const struct rows_shape *shape) {
    return lay_out(shape).bytes;
}

static bool grow_memory(struct user_function *function, size_t bytes, struct error *error) {
    void *memory =
        ftruncate(function->memory_fd, (off_t)bytes) == 0
            ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, function->memory_fd, 0)
            : MAP_FAILED;
    if (memory == MAP_FAILED)
        return fail_errno(error, "cannot share %s of rows", format_bytes(bytes).text);
    if (function->memory != NULL)
        munmap(function->memory, function->memory_bytes);
    function->memory = memory;
    function->memory_bytes = bytes;
    return true;
}

static void *array_at(const struct user_function *function, uint64_t start) {
    return start > 0 ? function->memory + start : NULL;
}

bool user_function_make_rows(struct user_function *function, const struct rows_shape *shape,
                             struct shared_rows *out, struct error *error) {
    struct function_call *call = &function->call;
    *call = lay_out(shape);
    if (call->bytes > function->memory_bytes && !grow_memory(function, call->bytes, error))
        return user_function_fail(function, error);
    call->bytes = function->memory_bytes;
    *out = (struct shared_rows){.predictions = array_at(function, call->predictions),
                                .labels = array_at(function, call->labels),
                                .upper_labels = array_at(function, call->upper_labels),
                                .weights = array_at(function, call->weights),
                                .gradients = array_at(function, call->gradients),
                                .hessians = array_at(function, call->hessians),
                                .query_sizes = array_at(function, call->query_sizes)};
    return true;
}

bool user_function_call(struct user_function *function, json_t **scores, struct error *error) {
    if (!user_function_check(function, error))
        return false;
    struct buffer line = {0};
    record_write_text(function_call_layout(), &function->call, &line);
    buffer_append(&line, "\n", 1);
    /* If the child is gone, waiting for its reply finds out why. */
    fd_write_all(function->socket, line.data, line.size);
    buffer_free(&line);
    return await_reply(function, function->timeout_ms, scores, error);
}
