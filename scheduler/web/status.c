#include "common/version.h"
#include "scheduler/web/functions.h"
#include "scheduler/web/server.h"
#include "scheduler/web/views.h"

static void add_stuck(void *all, size_t tasks, const char *why) {
    if (json_array_size(all) < 100)
        json_array_append_new(all, json_pack("{sI so}", "tasks", (json_int_t)tasks, "reason",
                                             json_readable(bytes_of_text(why))));
}

static void add_recorded(struct scheduler *scheduler, json_t *status) {
    const struct recorder *recorder = &scheduler->recorder;
    uint64_t now_ms = scheduler_now_ms(scheduler), started_ms = recorder->cluster.origin_ms;
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(status, "jobs"), i, entry)
        recorder_annotate(recorder, entry, now_ms);
    json_object_update_new(status,
                           json_pack("{ss* sI sf so*}", "dashboard", server_url(scheduler->server),
                                     "started_ms", (json_int_t)started_ms, "seconds",
                                     (double)(now_ms - started_ms) / 1000, "storage",
                                     recorder_storage(recorder)));
}

json_t *status_describe(struct scheduler *scheduler) {
    struct graph_counts counts = graph_count(scheduler->graph);
    json_t *stuck = json_array();
    graph_explain_stuck(scheduler->graph, add_stuck, stuck);
    json_t *status = json_pack(
        "{ss so so sI s{sI sI sI sI sI} so}", "version", COPSE_RELEASE, "workers",
        members_describe(scheduler), "jobs", jobs_describe(scheduler->jobs), "clients",
        (json_int_t)scheduler->client_count, "tasks", "waiting", (json_int_t)counts.waiting,
        "ready", (json_int_t)counts.ready, "running", (json_int_t)counts.running, "done",
        (json_int_t)counts.done, "failed", (json_int_t)counts.failed, "stuck", stuck);
    json_object_set_new(status, "functions", functions_describe(scheduler->graph));
    json_object_set_new(status, "datasets", jobs_describe_datasets(scheduler->jobs));
    json_object_set_new(status, "workers_wanted",
                        json_integer((json_int_t)members_count_wanted(scheduler)));
    json_object_set_new(status, "job_counts", jobs_count_by_state(scheduler->jobs));
    json_object_set_new(status, "worker_command",
                        json_readable(bytes_of_text(scheduler->worker_command)));
    add_recorded(scheduler, status);
    return status;
}
