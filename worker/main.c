#include "worker/worker.h"

#include "common/log.h"
#include "common/machine.h"
#include "common/text.h"
#include "proto/resources.h"

#include <unistd.h>

static const struct flag worker_flags[] = {
    {"scheduler", "HOST:PORT", "the scheduler (default: $COPSE_SCHEDULER, or 127.0.0.1:7786)",
     OPTION_TEXT},
    {"key", "FILE", "the cluster's key (default: $COPSE_KEY_FILE, or ~/.config/copse/key)",
     OPTION_PATH},
    {"name", "NAME", "this worker's name (default: its host and process id)", OPTION_PATH},
    {"threads", "N", "default: what the cgroup and affinity allow, shared among local workers",
     OPTION_INTEGER, .min = 1, .max = 4096},
    {"memory", "SIZE", "such as 8G (default: the cgroup's limit, or the machine's)", OPTION_BYTES,
     .min = MIB},
    {"scratch", "DIR", "where to spool data (default: $TMPDIR, or /var/tmp)", OPTION_PATH},
    {"scratch-limit", "SIZE", "refuse data that would take more there (default: what is free)",
     OPTION_BYTES, .min = MIB},
    {"gpus", "A,B",
     "the ids of its GPUs, as CUDA_VISIBLE_DEVICES has them; training takes a rank on each",
     OPTION_TEXT, OPTION_REPEATS | OPTION_COMMAS},
    {"resources", "A=N,B=N", "named resources that tasks may ask for", OPTION_TEXT},
    {"python", "PROGRAM", "what runs Python functions (default: $COPSE_PYTHON, or python3)",
     OPTION_TEXT},
    {"listen", "HOST:PORT",
     "where to serve other workers (default: the address that reaches the scheduler, any port)",
     OPTION_TEXT},
    {"advertise", "HOST[:PORT]", "where other workers should dial, if that is not where it listens",
     OPTION_TEXT},
    {"ports", "FIRST-LAST",
     "the ports for that, and for XGBoost's tracker and ranks (default: any)", OPTION_TEXT},
    {"grace", "TIME", "after SIGTERM, how long jobs have to hand over", OPTION_DURATION, 0, "25s"},
    {"wait", "TIME", "exit after this long without a scheduler (default: keep trying)",
     OPTION_DURATION},
    {"idle-timeout", "TIME", "exit after this long with no work, dataset or result (default: stay)",
     OPTION_DURATION, .min = 1},
    {0},
};

static char *default_name(void) {
    char host[UV_MAXHOSTNAMESIZE] = "worker";
    uv_os_gethostname(host, &(size_t){sizeof(host)});
    return xasprintf("%.*s-%d", (int)strcspn(host, "."), host, getpid());
}

static bool read_settings(const json_t *flags, struct worker_settings *out, struct error *error) {
    const char *name = json_get_text(flags, "name"), *listen = json_get_text(flags, "listen");
    const char *python = json_get_text(flags, "python");
    python = python ? python : getenv(PYTHON_VARIABLE);
    setenv(PYTHON_VARIABLE, python && *python ? python : "python3", 1);
    scratch_set_limit(json_get_int(flags, "scratch-limit", 0));
    *out = (struct worker_settings){
        .key_file = json_get_text(flags, "key"),
        .python = getenv(PYTHON_VARIABLE),
        .advertise = json_get_text(flags, "advertise"),
        .resources = json_get_text(flags, "resources"),
        .name = name ? xstrdup(name) : default_name(),
        .executor_program = sibling_program("copse-executor"),
        .threads = json_get_int(flags, "threads", (int64_t)machine_threads()),
        .memory_bytes = json_get_int(flags, "memory", (int64_t)machine_memory_bytes()),
        .cpus_id = json_object_get(flags, "threads") ? 0 : machine_cpus_id(),
        .ports_text = json_get_text(flags, "ports"),
        .grace_ms = json_get_int(flags, "grace", 0),
        .wait_ms = json_get_int(flags, "wait", 0),
        .idle_timeout_ms = json_get_int(flags, "idle-timeout", 0),
        .gpus = json_object_get(flags, "gpus")};
    if (strlen(out->name) > NAME_BYTES_MAX)
        return fail_usage(error, "--name is longer than %d bytes", NAME_BYTES_MAX);
    if (json_array_size(out->gpus) > GPUS_MAX)
        return fail_usage(error, "--gpus names more than %d GPUs", GPUS_MAX);
    if (access(out->executor_program, X_OK) != 0)
        return fail_errno(error, "cannot run %s", out->executor_program);
    struct resources resources;
    return ports_parse(out->ports_text, &out->ports, error) &&
           resources_parse(bytes_of_text(out->resources), &resources, error) &&
           address_of_scheduler(json_get_text(flags, "scheduler"), &out->scheduler, error) &&
           (out->advertise == NULL || address_parse(out->advertise, &(struct address){0}, error)) &&
           (listen == NULL || address_parse(listen, &out->listen, error)) &&
           (out->listen.host[0] == '\0' || address_resolve(&out->listen, error));
}

static void end_turn(void *context) {
    struct worker *worker = context;
    dispatch_turn(worker);
    holdings_flush(worker);
    session_flush(worker);
}

static void tick(void *context) {
    session_tick(context);
    holdings_tick(context);
    watchdog_tick(context);
}

static void on_signal(void *context, int number) {
    struct worker *worker = context;
    if (number == SIGTERM && worker->leave_by_ms == 0 && worker->tenants.count > 0) {
        session_drain(worker);
        return;
    }
    log_info("shutting down");
    loop_stop(&worker->loop);
}

static void serve(struct worker *worker) {
    static const struct loop_hooks hooks = {end_turn, tick, on_signal};
    loop_open(&worker->loop, &hooks, worker);
    holdings_open(worker);
    worker->alone_since_ms = uv_now(&worker->loop.uv);
    session_dial(worker);
    loop_run(&worker->loop);
    session_leave(worker);
    holdings_close(worker);
    loop_close(&worker->loop);
    id_map_free(&worker->tenants);
    id_map_free(&worker->runs);
    buffer_free(&worker->inputs);
}

int main(int argc, char **argv) {
    (void)argc;
    json_t *flags =
        flags_or_exit("copse-worker", "Run a Copse scheduler's tasks on this machine",
                      (const struct flag *const[]){worker_flags, log_flags, NULL}, argv);
    log_configure(flags);
    static struct worker worker;
    struct error error;
    if (read_settings(flags, &worker.settings, &error) &&
        scratch_open(&worker.scratch, json_get_text(flags, "scratch"), &error)) {
        serve(&worker);
    } else {
        print_inert(stderr, "copse-worker: %s", error.message);
        worker.exit_status = error_exit_status(&error);
    }
    scratch_close(&worker.scratch);
    free(worker.settings.name);
    free(worker.settings.executor_program);
    json_decref(flags);
    return worker.exit_status;
}
