#include "scheduler/daemon/scheduler.h"
#include "scheduler/kinds/kinds.h"

#include "common/clock.h"
#include "common/files.h"
#include "common/hash.h"
#include "common/log.h"
#include "common/text.h"
#include "scheduler/daemon/frames.h"
#include "scheduler/daemon/shelf.h"
#include "scheduler/journal/journal.h"
#include "scheduler/requests.h"
#include "scheduler/retention.h"
#include "scheduler/web/log_tail.h"
#include "scheduler/web/server.h"

/* Without a journal, only a broken connection is worth a client's wait. */
enum { RECONNECT_MS = 3000 };

static const struct flag scheduler_flags[] = {
    {"listen", "HOST:PORT", "where workers and clients connect; port 0 takes any", OPTION_TEXT, 0,
     "127.0.0.1:7786"},
    {"key", "FILE",
     "the cluster's key, made if absent (default: $COPSE_KEY_FILE, or ~/.config/copse/key)",
     OPTION_PATH},
    {"state", "DIR", "keep a journal here, so that jobs survive a restart", OPTION_PATH},
    {"restart-wait", "TIME", "with --state, how long clients wait for a restart", OPTION_DURATION,
     0, "2m"},
    {"address-file", "FILE", "write the address here once listening", OPTION_PATH},
    {"worker-timeout", "TIME", "count a worker as lost after this much silence", OPTION_DURATION, 0,
     "10s", 2000},
    {"dismiss-workers", NULL, "on SIGTERM or SIGINT, have the workers exit too", OPTION_SWITCH},
    {"dismiss-unless-interrupted", NULL, "the same, unless a job is unfinished or was cancelled",
     OPTION_SWITCH},
    {0},
};

static void on_message(void *context, struct peer *peer, const struct message *message) {
    const enum role *role = peer->state;
    if (role == NULL && message->kind == MSG_JOIN)
        member_join(context, peer, &message->join);
    else if (role != NULL && *role == ROLE_MEMBER)
        member_on_message(context, peer->state, message);
    else if (message->kind == MSG_REQUEST)
        request_answer(context, role ? peer->state : client_add(context, peer), &message->request);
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

static void send_to_member(void *context, void *link, const struct message *message) {
    struct scheduler *scheduler = context;
    const struct member *member = link;
    recorder_on_sent(&scheduler->recorder, member->lane, scheduler_now_ms(scheduler), message);
    peer_send(member->peer, message);
}

static void on_finished(void *context, void *owner, const struct outcome *outcome) {
    (void)context;
    if (outcome->is_for_job)
        jobs_on_finished(owner, outcome);
    else
        client_on_finished(owner, outcome);
}

static void on_job_event(void *context, uint64_t job, const json_t *event) {
    struct scheduler *scheduler = context;
    scheduler->has_news = true;
    recorder_on_event(&scheduler->recorder, job, scheduler_now_ms(scheduler), event);
    const char *name = json_get_text(event, "event");
    const char *detail = json_get_text(event, strcmp(name, "phase") == 0 ? "phase" : "message");
    if (json_get_int(event, "status", ERROR_NONE) == ERROR_CANCELLED)
        name = "message";
    bool is_bad = strcmp(name, "warning") == 0 || strcmp(name, "failed") == 0;
    enum log_level level = is_bad                                        ? LOG_WARNING
                           : detail != NULL || strcmp(name, "done") == 0 ? LOG_INFO
                                                                         : LOG_DEBUG;
    bool is_remark = strcmp(name, "message") == 0 || strcmp(name, "warning") == 0;
    log_about(level, (struct log_subject){.job = job}, "%s%s%s", is_remark ? "" : name,
              detail && !is_remark ? ": " : "", detail ? detail : "");
}

static void end_turn(void *context) {
    struct scheduler *scheduler = context;
    if (scheduler->listener == NULL)
        return;
    uint64_t now_ms = scheduler_now_ms(scheduler);
    jobs_step(scheduler->jobs, now_ms);
    do
        graph_plan(scheduler->graph);
    while (jobs_step(scheduler->jobs, now_ms));
    journal_flush(scheduler->journal);
    requests_catch_up(scheduler);
    frames_flush(scheduler);
    shelf_flush(scheduler->shelf);
    members_release_drained(scheduler);
    listener_flush(scheduler->listener);
}

static void tick(void *context) {
    struct scheduler *scheduler = context;
    if (scheduler->listener == NULL)
        return;
    listener_ping(scheduler->listener);
    members_tick(scheduler);
    blobs_tick(&scheduler->store);
    jobs_tick(scheduler->jobs, scheduler_now_ms(scheduler));
    recorder_tick(&scheduler->recorder, scheduler_now_ms(scheduler));
    scheduler->has_news = true;
}

static void on_signal(void *context, int number) {
    (void)number;
    log_info("shutting down");
    loop_stop(&((struct scheduler *)context)->loop);
}

static bool open_state(struct scheduler *scheduler, const json_t *flags, struct error *error) {
    const char *state = json_get_text(flags, "state");
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    scheduler->clock_offset_ms =
        (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000 - uv_now(&scheduler->loop.uv);
    scheduler->identity = hash_u64(scheduler->clock_offset_ms ^ clock_ns()) >> 1;
    scheduler->graph =
        graph_new(&(struct graph_sink){scheduler, send_to_member, on_finished, keep_release});
    scheduler->jobs = jobs_new(scheduler->graph,
                               &(struct jobs_host){.context = scheduler,
                                                   .send = send_to_member,
                                                   .retain = keep_retain,
                                                   .release = keep_release,
                                                   .spoke = on_job_event,
                                                   .changed = state ? journal_note_change : NULL,
                                                   .fingerprint = keep_fingerprint,
                                                   .find_kind = job_kind_find,
                                                   .store = shelf_store,
                                                   .recall = shelf_recall,
                                                   .first_unread = clients_first_unread,
                                                   .find_frame = frames_find,
                                                   .want_partition = frames_want,
                                                   .fill_frame = frames_fill});
    recorder_open(&scheduler->recorder, scheduler->jobs, scheduler_now_ms(scheduler));
    struct retention retention;
    if (!retention_read(flags, &retention, error) ||
        !key_load_or_create(json_get_text(flags, "key"), &scheduler->key, error) ||
        !scratch_open(&scheduler->scratch, NULL, error))
        return false;
    jobs_set_retention(scheduler->jobs, retention);
    keep_open(scheduler);
    shelf_open(scheduler, state);
    return state == NULL || journal_open(scheduler, state, error);
}

static char *describe_worker_command(struct address address, const char *key_path) {
    struct buffer text = {0};
    char *key = path_absolute(key_path);
    address_name_this_machine(&address);
    buffer_printf(&text, "copse-worker --scheduler ");
    text_append_shell_word(&text, address_format(&address).text);
    buffer_printf(&text, " --key ");
    text_append_shell_word(&text, key);
    free(key);
    return buffer_text(&text);
}

static bool start_listening(struct scheduler *scheduler, const json_t *flags, struct error *error) {
    static const struct listener_hooks hooks = {on_message, on_gone};
    struct address address = {"0.0.0.0", SCHEDULER_PORT};
    if (!address_parse(json_get_text(flags, "listen"), &address, error) ||
        !address_resolve(&address, error) ||
        (scheduler->listener = listener_open(&scheduler->loop, &scheduler->key, &address, &hooks,
                                             scheduler, error)) == NULL)
        return false;
    uint64_t patience_ms =
        scheduler->journal ? (uint64_t)json_get_int(flags, "restart-wait", 0) : RECONNECT_MS;
    listener_set_welcome(scheduler->listener,
                         (struct msg_welcome){scheduler->identity, patience_ms});
    log_info("listening on %s, with the key in %s", address_format(&address).text,
             scheduler->key.path);
    scheduler->worker_command = describe_worker_command(address, scheduler->key.path);
    const char *address_file = json_get_text(flags, "address-file");
    char *line = xasprintf("%s\n", address_format(&address).text);
    bool ok = address_file == NULL || file_replace(address_file, bytes_of_text(line), error);
    free(line);
    return ok;
}

/* Without a listener the jobs take no further step, so the journal keeps them as they were. */
static void shut_down(struct scheduler *scheduler) {
    struct listener *listener = scheduler->listener;
    scheduler->listener = NULL;
    server_close(scheduler->server);
    scheduler->server = NULL;
    recorder_save_timelines(&scheduler->recorder, scheduler_now_ms(scheduler));
    listener_close(listener);
    shelf_close(scheduler->shelf);
    journal_close(scheduler->journal);
    jobs_free(scheduler->jobs);
    graph_free(scheduler->graph);
    recorder_close(&scheduler->recorder);
    loop_close(&scheduler->loop);
    id_map_free(&scheduler->kept);
    id_map_free(&scheduler->frames);
    id_map_free(&scheduler->members_by_name);
    scratch_close(&scheduler->scratch);
    free(scheduler->worker_command);
    log_tail_close();
}

/* When Kubernetes evicts the pod of a client and its scheduler, the client first cancels its job.
 * The workers, which may have queued for days, then wait for the next pod. */
static bool dismisses_workers(const struct scheduler *scheduler, const json_t *flags) {
    if (!json_get_bool(flags, "dismiss-unless-interrupted"))
        return json_get_bool(flags, "dismiss-workers");
    json_t *counts = jobs_count_by_state(scheduler->jobs), *count;
    const char *state;
    bool was_interrupted = false;
    json_object_foreach (counts, state, count)
        was_interrupted |= json_integer_value(count) > 0 && strcmp(state, "done") != 0 &&
                           strcmp(state, "failed") != 0;
    json_decref(counts);
    return !was_interrupted;
}

int main(int argc, char **argv) {
    (void)argc;
    json_t *flags = flags_or_exit("copse-scheduler", "Schedule jobs and tasks on Copse's workers",
                                  (const struct flag *const[]){scheduler_flags, retention_flags,
                                                               server_flags, log_flags, NULL},
                                  argv);
    log_configure(flags);
    log_tail_open();
    static const struct loop_hooks hooks = {end_turn, tick, on_signal};
    struct scheduler scheduler = {.silence_ms = (uint64_t)json_get_int(flags, "worker-timeout", 0)};
    loop_open(&scheduler.loop, &hooks, &scheduler);
    struct error error;
    if (open_state(&scheduler, flags, &error) && server_open(&scheduler, flags, &error) &&
        start_listening(&scheduler, flags, &error))
        loop_run(&scheduler.loop);
    else
        scheduler.failure = error;
    if (scheduler.failure.code == ERROR_NONE && dismisses_workers(&scheduler, flags))
        members_dismiss(&scheduler);
    shut_down(&scheduler);
    json_decref(flags);
    if (scheduler.failure.code == ERROR_NONE)
        return 0;
    log_error("%s", scheduler.failure.message);
    return error_exit_status(&scheduler.failure);
}
