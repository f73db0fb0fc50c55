/* The commands about the cluster as a whole. */
#include "client/cli/cli.h"

#include "client/cli/text_table.h"
#include "common/clock.h"

#include <inttypes.h>
#include <unistd.h>

static void print_workers(const json_t *status) {
    const json_t *workers = json_object_get(status, "workers");
    if (json_array_size(workers) == 0) {
        print_inert(stdout, "No workers. Start one with: %s",
                    text_or_blank(status, "worker_command"));
        return;
    }
    struct text_table table = {"llrrrrrl"};
    text_table_add_headings(&table,
                            "WORKER\tADDRESS\tTHREADS\tGPUS\tTASKS\tMEMORY\tRESULTS\tRESOURCES");
    size_t i;
    const json_t *worker;
    json_array_foreach (workers, i, worker) {
        text_table_add(&table, "%s%s", json_get_text(worker, "name"),
                       json_get_bool(worker, "draining") ? " (draining)" : "");
        text_table_add(&table, "%s", json_get_text(worker, "address"));
        text_table_add(&table, "%" PRId64, json_get_int(worker, "threads", 0));
        text_table_add(&table, "%" PRId64, json_get_int(worker, "gpus", 0));
        text_table_add(&table, "%" PRId64, json_get_int(worker, "tasks", 0));
        text_table_add(&table, "%s of %s",
                       format_bytes(json_get_int(worker, "memory_bytes", 0)).text,
                       format_bytes(json_get_int(worker, "memory_limit_bytes", 0)).text);
        text_table_add(&table, "%s", format_bytes(json_get_int(worker, "result_bytes", 0)).text);
        text_table_add(&table, "%s", text_or_blank(worker, "resources"));
    }
    text_table_print(&table, stdout, "");
}

static void print_datasets(const json_t *datasets) {
    struct text_table table = {"llrrrl"};
    struct buffer names = {0};
    text_table_add_headings(&table, "DATASET\tSTATE\tROWS\tFEATURES\tSIZE\tWORKERS");
    size_t i, j;
    const json_t *dataset, *name;
    json_array_foreach (datasets, i, dataset) {
        text_table_add(&table, "@%s", json_get_text(dataset, "name"));
        text_table_add(&table, "%s", json_get_text(dataset, "state"));
        text_table_add(&table, "%s", format_count(json_get_int(dataset, "rows", 0)).text);
        text_table_add(&table, "%s", format_count(json_get_int(dataset, "features", 0)).text);
        text_table_add(&table, "%s", format_bytes(json_get_int(dataset, "bytes", 0)).text);
        names.size = 0;
        json_array_foreach (json_object_get(dataset, "workers"), j, name)
            buffer_printf(&names, "%s%s", j > 0 ? ", " : "", json_string_value(name));
        text_table_add(&table, "%s", buffer_text(&names));
    }
    text_table_print(&table, stdout, "");
    putchar('\n');
    buffer_free(&names);
}

static void print_current_jobs(const json_t *jobs) {
    enum { RECENT = 5 };
    json_t *shown = json_array(), *job;
    size_t i;
    json_array_foreach (jobs, i, job) {
        if (json_array_size(jobs) - i <= RECENT || !job_is_over(job))
            json_array_append(shown, job);
    }
    jobs_print(shown);
    json_decref(shown);
}

static void print_tasks(const json_t *status) {
    const json_t *tasks = json_object_get(status, "tasks"), *stuck;
    printf("Tasks: %s running, %s ready, %s waiting for inputs; %s done and %s failed so far\n",
           format_count(json_get_int(tasks, "running", 0)).text,
           format_count(json_get_int(tasks, "ready", 0)).text,
           format_count(json_get_int(tasks, "waiting", 0)).text,
           format_count(json_get_int(tasks, "done", 0)).text,
           format_count(json_get_int(tasks, "failed", 0)).text);
    size_t i;
    json_array_foreach (json_object_get(status, "stuck"), i, stuck)
        print_inert(stdout, "  %s cannot start: %s",
                    format_count(json_get_int(stuck, "tasks", 0)).text,
                    json_get_text(stuck, "reason"));
}

static bool run_status(struct cli *cli, struct error *error) {
    json_t *status = cli_connect(cli, error) ? cli_status(cli, error) : NULL;
    if (status != NULL && cli->json) {
        cli_print_json(json_incref(status));
    } else if (status != NULL) {
        print_workers(status);
        putchar('\n');
        if (json_array_size(json_object_get(status, "datasets")) > 0)
            print_datasets(json_object_get(status, "datasets"));
        print_current_jobs(json_object_get(status, "jobs"));
        putchar('\n');
        print_tasks(status);
        if (json_get_text(status, "dashboard") != NULL)
            print_inert(stdout, "Dashboard: %s", json_get_text(status, "dashboard"));
    }
    json_decref(status);
    return status != NULL;
}

static const struct flag *const only_connection[] = {connection_flags, NULL};
const struct command status_command = {
    "status", "Show the workers, the datasets, the latest jobs and the tasks", only_connection,
    run_status};

static bool is_draining(const json_t *status, const char *name) {
    size_t i;
    const json_t *worker;
    json_array_foreach (json_object_get(status, "workers"), i, worker)
        if (strcmp(json_get_text(worker, "name"), name) == 0)
            return json_get_bool(worker, "draining");
    return false;
}

static bool run_drain(struct cli *cli, struct error *error) {
    enum { POLL_US = 100000 };
    const char *name = json_get_text(cli->flags, "worker");
    uint64_t deadline_ms = clock_ms() + (uint64_t)json_get_int(cli->flags, "wait", 0);
    if (!cli_connect(cli, error) ||
        !cli_check(cli, copse_worker_drain(cli->client, name, &cli->error), error))
        return false;
    for (bool stays = true; stays; usleep(stays ? POLL_US : 0)) {
        json_t *status = cli_status(cli, error);
        stays = is_draining(status, name);
        json_decref(status);
        if (status == NULL)
            return false;
        if (stays && clock_ms() >= deadline_ms)
            return fail_as(error, ERROR_UNAVAILABLE,
                           "worker %s is still finishing its work, and will leave when it has",
                           name);
    }
    if (cli->json)
        cli_print_json(json_pack("{ss ss}", "worker", name, "state", "drained"));
    else
        print_inert(stdout, "Worker %s has handed over and left", name);
    return true;
}

static const struct flag drain_flags[] = {
    {"worker", "WORKER", "its name, as `copse status` shows it", OPTION_TEXT,
     OPTION_REQUIRED | OPTION_OPERAND},
    {"wait", "TIME", "how long to wait for it to leave", OPTION_DURATION, 0, "10m"},
    {0},
};
const struct command drain_command = {
    "drain", "Have a worker hand its work over and exit",
    (const struct flag *const[]){drain_flags, connection_flags, NULL}, run_drain};
