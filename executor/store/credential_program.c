#include "executor/store/credential_program.h"

#include "common/array.h"
#include "common/clock.h"
#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OUTPUT_BYTES_MAX = 1 << 20, READ_BYTES = 4096, POLL_MS = 10 };

static bool spawn(const char *command, const json_t *variables, int output, pid_t *child,
                  struct error *error) {
    ARRAY(char *) environment = {0};
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)variables, name, value)
        array_push(&environment, xasprintf("%s=%s", name, json_string_value(value)));
    for (char **variable = environ; *variable != NULL; variable++)
        array_push(&environment, xstrdup(*variable));
    array_push(&environment, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    /* With exec, a timeout kills the program and not only its shell. */
    char *script = xasprintf("exec %s", command);
    errno = posix_spawn(child, "/bin/sh", &actions, NULL, (char *[]){"sh", "-c", script, NULL},
                        environment.items);
    bool ok = errno == 0 || fail_errno(error, "cannot run its program");
    posix_spawn_file_actions_destroy(&actions);
    array_each (variable, &environment)
        free(*variable);
    array_free(&environment);
    free(script);
    return ok;
}

/* Takes what is there now. */
static void read_available(int fd, struct buffer *out) {
    ssize_t size = 1;
    while (size > 0 && out->size <= OUTPUT_BYTES_MAX &&
           poll(&(struct pollfd){fd, POLLIN}, 1, 0) > 0)
        if ((size = read(fd, buffer_reserve(out, READ_BYTES), READ_BYTES)) > 0)
            out->size += (size_t)size;
}

static bool collect(pid_t child, int fd, uint64_t timeout_ms, struct buffer *out,
                    struct error *error) {
    uint64_t deadline_ms = clock_ms() + timeout_ms;
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        read_available(fd, out);
        if (clock_ms() > deadline_ms || out->size > OUTPUT_BYTES_MAX) {
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
            return out->size > OUTPUT_BYTES_MAX
                       ? fail(error, "its program prints more than %s",
                              format_bytes(OUTPUT_BYTES_MAX).text)
                       : fail(error, "its program has not ended after %s",
                              format_duration((double)timeout_ms / 1000).text);
        }
        usleep(POLL_MS * 1000);
    }
    read_available(fd, out);
    return status == 0 ||
           fail(error, "its program failed with status %d; run it by hand to see why",
                WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

json_t *credential_program_run(const char *command, const json_t *variables, uint64_t timeout_ms,
                               struct error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        error_set_errno(error, "cannot run its program");
        return NULL;
    }
    pid_t child;
    struct buffer output = {0};
    json_t *json = NULL;
    if (spawn(command, variables, ends[1], &child, error) &&
        collect(child, ends[0], timeout_ms, &output, error) &&
        (json = json_from_bytes(buffer_bytes(&output), error)) == NULL)
        error_set(error, ERROR_FAILED, "what its program prints is not JSON");
    close(ends[0]);
    close(ends[1]);
    buffer_free(&output);
    return json;
}
