/* Reaching a cluster, the user's or a private one. */
#include "client/cli/cli.h"

#include "common/clock.h"
#include "common/machine.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

enum { LOCAL_START_MS_MAX = 30000 };

const struct flag connection_flags[] = {
    {"scheduler", "HOST:PORT", "the scheduler (default: $COPSE_SCHEDULER)", OPTION_PATH},
    {"key", "FILE", "its key (default: $COPSE_KEY_FILE, or ~/.config/copse/key)", OPTION_PATH},
    {"connect-timeout", "TIME", "how long to try to reach it", OPTION_DURATION, 0, "3s", 1,
     INT32_MAX},
    {"json", NULL, "print JSON Lines on standard output", OPTION_SWITCH},
    {0},
};

const struct flag local_cluster_flags[] = {
    {"local", "N", "workers of the private cluster that runs if no scheduler is named (default: 1)",
     OPTION_INTEGER, .min = 1, .max = 256},
    {"threads", "N", "for each of them (default: an equal share)", OPTION_INTEGER, .min = 1,
     .max = 4096},
    {"memory", "SIZE", "for each of them, such as 8G (default: an equal share)", OPTION_BYTES,
     .min = 1 << 20},
    {"scratch", "DIR", "where they spool data (default: $TMPDIR, or /var/tmp)", OPTION_PATH},
    {"gpus", "A,B", "the ids of the GPUs that they divide (default: 0, with -p device=cuda)",
     OPTION_TEXT, OPTION_REPEATS | OPTION_COMMAS},
    {0},
};

static volatile sig_atomic_t interrupted;

static void on_signal(int number) {
    (void)number;
    interrupted = true;
}

void cli_catch_signals(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool cli_interrupted(void) {
    return interrupted;
}

bool cli_check(const struct cli *cli, copse_status status, struct error *error) {
    return status == COPSE_OK || fail_as(error, (enum error_code)status, "%s", cli->error.message);
}

void cli_print_json(json_t *value) {
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
    /* A job goes on to deliver its model, and the failure is told at the exit. */
    output_flush(&(struct error){0});
    json_decref(value);
}

json_t *cli_view(struct cli *cli, const char *path, struct error *error) {
    enum { WAIT_MS = 60000 };
    const char *text;
    return cli_check(cli, copse_cluster_view(cli->client, path, WAIT_MS, &text, &cli->error), error)
               ? json_from_bytes(bytes_of_text(text), error)
               : NULL;
}

json_t *cli_job_view(struct cli *cli, copse_job job, const char *part, struct error *error) {
    char *path = xasprintf("jobs/%" PRIu64 "%s", job, part);
    json_t *view = cli_view(cli, path, error);
    free(path);
    return view;
}

const char *text_or_blank(const json_t *object, const char *key) {
    const char *text = json_get_text(object, key);
    return text ? text : "";
}

json_t *cli_status(struct cli *cli, struct error *error) {
    const char *text;
    return cli_check(cli, copse_cluster_status(cli->client, &text, &cli->error), error)
               ? json_from_bytes(bytes_of_text(text), error)
               : NULL;
}

static const char *named_scheduler(const struct cli *cli) {
    const char *address = json_get_text(cli->flags, "scheduler");
    if (address == NULL && json_object_get(cli->flags, "local") == NULL)
        address = getenv("COPSE_SCHEDULER");
    return address != NULL && *address != '\0' ? address : NULL;
}

bool cli_names_scheduler(const struct cli *cli) {
    return named_scheduler(cli) != NULL;
}

bool cli_connect(struct cli *cli, struct error *error) {
    uint32_t timeout_ms = (uint32_t)json_get_int(cli->flags, "connect-timeout", 0);
    return cli_check(cli,
                     copse_connect(named_scheduler(cli), json_get_text(cli->flags, "key"),
                                   timeout_ms, &cli->client, &cli->error),
                     error);
}

static bool await_local_workers(struct cli *cli, size_t count, struct error *error) {
    for (uint64_t deadline_ms = clock_ms() + LOCAL_START_MS_MAX; clock_ms() < deadline_ms;
         usleep(1000)) {
        json_t *status = local_cluster_check(&cli->local, error) ? cli_status(cli, error) : NULL;
        size_t joined = json_array_size(json_object_get(status, "workers"));
        if (joined == count && json_get_text(status, "dashboard") != NULL)
            print_inert(stderr, "Its dashboard is at %s", json_get_text(status, "dashboard"));
        json_decref(status);
        if (status == NULL || joined == count)
            return status != NULL;
    }
    return fail_as(error, ERROR_UNAVAILABLE, "the private cluster's workers did not start in time");
}

static bool start_private_cluster(struct cli *cli, struct error *error) {
    uint64_t workers = (uint64_t)json_get_int(cli->flags, "local", 1);
    struct local_cluster_shape shape = {
        workers, json_get_int(cli->flags, "threads", (int64_t)MAX(machine_threads() / workers, 1)),
        json_get_int(cli->flags, "memory", (int64_t)(machine_memory_bytes() / workers)),
        json_get_text(cli->flags, "scratch"), .gpus = json_object_get(cli->flags, "gpus")};
    fprintf(
        stderr, "Running on a private cluster: %" PRIu64 " worker%s with %" PRIu64 " thread%s%s\n",
        workers, plural(workers), shape.threads, plural(shape.threads), workers > 1 ? " each" : "");
    return local_cluster_start(&cli->local, &shape, error) &&
           cli_check(cli,
                     copse_connect(cli->local.address, cli->local.key_file, LOCAL_START_MS_MAX,
                                   &cli->client, &cli->error),
                     error) &&
           await_local_workers(cli, workers, error);
}

bool cli_connect_or_start(struct cli *cli, struct error *error) {
    const char *address = named_scheduler(cli);
    if (address == NULL)
        return start_private_cluster(cli, error);
    for (const struct flag *flag = local_cluster_flags; flag->name != NULL; flag++)
        if (json_object_get(cli->flags, flag->name) != NULL)
            return fail_usage(error, "--%s shapes a private cluster, but the scheduler %s is named",
                              flag->name, address);
    print_inert(stderr, "Running on the cluster at %s", address);
    return cli_connect(cli, error);
}
