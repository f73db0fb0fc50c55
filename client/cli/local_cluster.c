#include "client/cli/local_cluster.h"

#include "common/clock.h"
#include "common/files.h"
#include "common/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { START_MS_MAX = 20000, STOP_MS_MAX = 20000, POLL_US = 500 };

/* In the child. It leaves the terminal's process group, so that Ctrl-C reaches only `copse`, which
 * cancels the job in good order; and it follows its parent even after a SIGKILL. */
_Noreturn static void become_daemon(char **arguments, const char *log_file, pid_t parent) {
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int log = open(log_file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    signal(SIGINT, SIG_DFL);
    if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGINT) == 0 && getppid() == parent &&
        dup2(null, STDIN_FILENO) >= 0 && dup2(log, STDOUT_FILENO) >= 0 &&
        dup2(log, STDERR_FILENO) >= 0)
        execv(arguments[0], arguments);
    dprintf(log, "cannot run %s: %s\n", arguments[0], strerror(errno));
    _exit(127);
}

/* `arguments` starts with the program's name. */
static bool spawn(struct local_cluster *cluster, char **arguments, struct error *error) {
    char *name = xasprintf("%s%s", cluster->program_folder, arguments[0]);
    arguments[0] = name[0] == '/' ? xstrdup(name) : sibling_program(name);
    free(name);
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        become_daemon(arguments, cluster->log_file, parent);
    if (child > 0)
        array_push(&cluster->daemons, child);
    else
        error_set_errno(error, "cannot start %s", arguments[0]);
    free(arguments[0]);
    return child > 0;
}

bool local_cluster_check(struct local_cluster *cluster, struct error *error) {
    for (size_t i = 0; i < cluster->daemons.count; i++) {
        if (waitpid(cluster->daemons.items[i], NULL, WNOHANG) == 0)
            continue;
        array_remove_unordered(&cluster->daemons, i);
        struct buffer log = {0};
        file_read(cluster->log_file, 1 << 20, &log, error);
        log.size -= log.size > 0;
        const char *last_line = strrchr(buffer_text(&log), '\n');
        error_set(error, ERROR_FAILED, "the private cluster did not start: %s",
                  last_line ? last_line + 1 : buffer_text(&log));
        buffer_free(&log);
        return false;
    }
    return true;
}

static bool start_scheduler(struct local_cluster *cluster, struct error *error) {
    char *address_file = xasprintf("%s/address", cluster->scratch.path);
    bool ok =
        spawn(cluster,
              (char *[]){"copse-scheduler", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0",
                         "--key", cluster->key_file, "--address-file", address_file, NULL},
              error);
    for (uint64_t deadline_ms = clock_ms() + START_MS_MAX; ok && access(address_file, F_OK) != 0;
         usleep(POLL_US))
        ok = local_cluster_check(cluster, error) &&
             (clock_ms() < deadline_ms ||
              fail(error, "the private scheduler did not start in time"));
    struct buffer line = {0};
    if (ok && (ok = file_read(address_file, 1024, &line, error)))
        cluster->address = xstrndup(buffer_text(&line), strcspn(buffer_text(&line), "\n"));
    buffer_free(&line);
    free(address_file);
    return ok;
}

static bool start_worker(struct local_cluster *cluster, const struct local_cluster_shape *shape,
                         uint64_t number, struct error *error) {
    char name[32], threads[24], memory[24];
    snprintf(name, sizeof(name), "local-%" PRIu64, number);
    snprintf(threads, sizeof(threads), "%" PRIu64, shape->threads);
    snprintf(memory, sizeof(memory), "%" PRIu64, shape->memory_bytes);
    struct buffer gpus = {0};
    for (size_t i = number - 1; i < json_array_size(shape->gpus); i += shape->workers)
        buffer_printf(&gpus, "%s%s", gpus.size ? "," : "--gpus=",
                      json_string_value(json_array_get(shape->gpus, i)));
    char *python = xasprintf("--python=%s", shape->python ? shape->python : "");
    char *optional[] = {shape->python ? python : NULL, gpus.size ? buffer_text(&gpus) : NULL, NULL};
    char **rest = optional + (optional[0] == NULL);
    bool ok = spawn(cluster,
                    (char *[]){"copse-worker", "--scheduler", cluster->address, "--key",
                               cluster->key_file, "--name", name, "--threads", threads, "--memory",
                               memory, "--scratch", cluster->scratch.path, rest[0], rest[1], NULL},
                    error);
    free(python);
    buffer_free(&gpus);
    return ok;
}

bool local_cluster_start(struct local_cluster *cluster, const struct local_cluster_shape *shape,
                         struct error *error) {
    if (!scratch_open(&cluster->scratch, shape->scratch, error))
        return false;
    cluster->program_folder = shape->program_folder ? shape->program_folder : "";
    cluster->key_file = xasprintf("%s/key", cluster->scratch.path);
    cluster->log_file = xasprintf("%s/log", cluster->scratch.path);
    bool ok = start_scheduler(cluster, error);
    for (uint64_t i = 1; ok && i <= shape->workers; i++)
        ok = start_worker(cluster, shape, i, error);
    return ok;
}

void local_cluster_stop(struct local_cluster *cluster) {
    /* SIGTERM would have the workers drain first. */
    array_each (daemon, &cluster->daemons)
        kill(*daemon, SIGINT);
    uint64_t deadline_ms = clock_ms() + STOP_MS_MAX;
    array_each (daemon, &cluster->daemons)
        for (; waitpid(*daemon, NULL, WNOHANG) == 0; usleep(POLL_US))
            if (clock_ms() > deadline_ms)
                kill(*daemon, SIGKILL);
    scratch_close(&cluster->scratch);
    array_free(&cluster->daemons);
    free(cluster->address);
    free(cluster->key_file);
    free(cluster->log_file);
    *cluster = (struct local_cluster){0};
}
