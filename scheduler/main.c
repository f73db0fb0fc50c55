#include "scheduler/scheduler.h"

#include "common/files.h"
#include "common/log.h"
#include "common/text.h"

static const struct flag scheduler_flags[] = {
    {"listen", "HOST:PORT", "where workers and clients connect; port 0 takes any", OPTION_TEXT, 0,
     "127.0.0.1:7786"},
    {"key", "FILE",
     "the cluster's key, made if absent (default: $COPSE_KEY_FILE, or ~/.config/copse/key)",
     OPTION_PATH},
    {"address-file", "FILE", "write the address here once listening", OPTION_PATH},
    {"worker-timeout", "TIME", "count a worker as lost after this much silence", OPTION_DURATION, 0,
     "10s", 2000},
    {0},
};

static void on_message(void *context, struct peer *peer, const struct message *message) {
    const enum role *role = peer->state;
    if (role == NULL && message->kind == MSG_JOIN)
        member_join(context, peer, &message->join);
    else if (role != NULL && *role == ROLE_MEMBER)
        member_on_message(context, peer->state, message);
    else
        client_on_message(context, role ? peer->state : client_add(context, peer), message);
}

static void on_gone(void *context, struct peer *peer) {
    const enum role *role = peer->state;
    if (role != NULL && *role == ROLE_MEMBER)
        member_remove(context, peer->state);
    else if (role != NULL)
        client_remove(context, peer->state);
}

static void send_to_member(void *context, void *member, const struct message *message) {
    (void)context;
    peer_send(((struct member *)member)->peer, message);
}

static void on_finished(void *context, void *owner, const struct outcome *outcome) {
    (void)context;
    if (outcome->is_for_job)
        jobs_on_finished(owner, outcome);
    else
        client_on_finished(owner, outcome);
}

static void on_job_event(void *context, uint64_t job, const json_t *event) {
    ((struct scheduler *)context)->has_news = true;
    const char *name = json_get_text(event, "event");
    const char *detail = json_get_text(event, strcmp(name, "phase") == 0 ? "phase" : "message");
    bool is_bad = strcmp(name, "warning") == 0 || strcmp(name, "failed") == 0;
    enum log_level level = is_bad                                        ? LOG_WARNING
                           : detail != NULL || strcmp(name, "done") == 0 ? LOG_INFO
                                                                         : LOG_DEBUG;
    log_about(level, (struct log_subject){.job = job}, "%s%s%s", name, detail ? ": " : "",
              detail ? detail : "");
}

static void end_turn(void *context) {
    struct scheduler *scheduler = context;
    uint64_t now_ms = uv_now(&scheduler->loop.uv);
    jobs_step(scheduler->jobs, now_ms);
    do
        graph_plan(scheduler->graph);
    while (jobs_step(scheduler->jobs, now_ms));
    requests_feed_followers(scheduler);
    listener_flush(scheduler->listener);
}

static void tick(void *context) {
    struct scheduler *scheduler = context;
    listener_ping(scheduler->listener);
    members_tick(scheduler);
    blobs_tick(&scheduler->store);
    jobs_tick(scheduler->jobs, uv_now(&scheduler->loop.uv));
    scheduler->has_news = true;
}

static void on_signal(void *context) {
    log_info("shutting down");
    loop_stop(&((struct scheduler *)context)->loop);
}

static bool start_listening(struct scheduler *scheduler, const json_t *flags, struct error *error) {
    static const struct listener_hooks hooks = {on_message, on_gone};
    struct address address = {"0.0.0.0", SCHEDULER_PORT};
    struct key key;
    if (!address_parse(json_get_text(flags, "listen"), &address, error) ||
        !address_resolve(&address, error) ||
        !key_load_or_create(json_get_text(flags, "key"), &key, error) ||
        !scratch_open(&scheduler->scratch, NULL, error) ||
        (scheduler->listener =
             listener_open(&scheduler->loop, &key, &address, &hooks, scheduler, error)) == NULL)
        return false;
    keep_open(scheduler);
    log_info("listening on %s, with the key in %s", address_format(&address).text, key.path);
    const char *address_file = json_get_text(flags, "address-file");
    char *line = xasprintf("%s\n", address_format(&address).text);
    bool ok = address_file == NULL || file_replace(address_file, bytes_of_text(line), error);
    free(line);
    return ok;
}

static void shut_down(struct scheduler *scheduler) {
    struct listener *listener = scheduler->listener;
    scheduler->listener = NULL;
    listener_close(listener);
    jobs_free(scheduler->jobs);
    graph_free(scheduler->graph);
    loop_close(&scheduler->loop);
    id_map_free(&scheduler->kept);
    id_map_free(&scheduler->members_by_name);
    scratch_close(&scheduler->scratch);
}

int main(int argc, char **argv) {
    (void)argc;
    json_t *flags =
        flags_or_exit("copse-scheduler", "Schedule jobs and tasks on Copse's workers",
                      (const struct flag *const[]){scheduler_flags, log_flags, NULL}, argv);
    log_configure(flags);
    static const struct loop_hooks hooks = {end_turn, tick, on_signal};
    struct scheduler scheduler = {.silence_ms = (uint64_t)json_get_int(flags, "worker-timeout", 0)};
    loop_open(&scheduler.loop, &hooks, &scheduler);
    scheduler.graph =
        graph_new(&(struct graph_sink){&scheduler, send_to_member, on_finished, keep_release});
    scheduler.jobs =
        jobs_new(scheduler.graph, &(struct jobs_host){&scheduler, send_to_member, keep_retain,
                                                      keep_release, on_job_event});
    struct error error;
    bool ok = start_listening(&scheduler, flags, &error);
    if (ok)
        loop_run(&scheduler.loop);
    else
        print_inert(stderr, "copse-scheduler: %s", error.message);
    shut_down(&scheduler);
    json_decref(flags);
    return ok ? 0 : error_exit_status(&error);
}
