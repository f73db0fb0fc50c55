/* Workers' connections. A worker lasts as long as its connection: one that returns is new. */
#include "scheduler/daemon/scheduler.h"

#include "common/hash.h"
#include "common/log.h"
#include "common/text.h"

#include <sys/param.h>

static void member_free(struct member *member) {
    free(member->name);
    free(member->address);
    free(member->resources);
    free(member->farewell);
    free(member);
}

static bool check_join(const struct scheduler *scheduler, struct member *member,
                       const struct msg_join *join, struct address *address, struct error *error) {
    if (join->threads == 0 || join->name.size == 0 || !utf8_is_valid(join->name))
        return fail_usage(error, "a worker needs a name and a thread");
    /* This may pass: the other one may be this worker's dead predecessor. */
    if (id_map_get(&scheduler->members_by_name, hash_bytes(join->name)) != NULL)
        return fail_as(error, ERROR_UNAVAILABLE, "it has a worker named %s already", member->name);
    return address_parse(member->address, address, error) &&
           resources_parse(join->resources, &member->has.resources, error);
}

void member_join(struct scheduler *scheduler, struct peer *peer, const struct msg_join *join) {
    struct member *member = NEW(struct member);
    *member =
        (struct member){ROLE_MEMBER,
                        .peer = peer,
                        .name = bytes_to_text(join->name),
                        .address = bytes_to_text(join->address),
                        .resources = bytes_to_text(join->resources),
                        .has = {(uint32_t)join->threads, (uint32_t)join->gpus, join->memory_bytes},
                        .idle_timeout_ms = join->idle_timeout_ms,
                        .used_ms = scheduler_now_ms(scheduler)};
    struct address address = {0};
    struct error error;
    if (!check_join(scheduler, member, join, &address, &error)) {
        peer_refuse(peer, &error);
        member_free(member);
        return;
    }
    peer->state = member;
    member->id = ++scheduler->last_worker;
    list_append(&scheduler->members, &member->link);
    id_map_put(&scheduler->members_by_name, hash_bytes(join->name), member);
    struct worker_spec spec = {member->id, member->name, address.host, member->address,
                               member->has};
    member->lane = recorder_on_joined(&scheduler->recorder, &spec);
    member->worker = graph_add_worker(scheduler->graph, &spec, member);
    jobs_add_worker(scheduler->jobs,
                    &(struct job_worker){member->id, member->name, address.host, member->address,
                                         member->has.threads, member->has.memory_bytes,
                                         member->has.gpus},
                    join->cpus_id);
    log_about(LOG_INFO, (struct log_subject){.worker = member->name},
              "joined from %s with %u thread%s and %s", member->address, member->has.threads,
              plural(member->has.threads), format_bytes(member->has.memory_bytes).text);
}

void member_remove(struct scheduler *scheduler, struct member *member) {
    const char *cause = member->farewell ? member->farewell : "its connection closed";
    log_about(LOG_WARNING, (struct log_subject){.worker = member->name}, "left: %s", cause);
    char *why = xasprintf("worker %s was lost: %s", member->name, cause);
    jobs_remove_worker(scheduler->jobs, member->id, why);
    graph_remove_worker(scheduler->graph, member->worker, why);
    blobs_on_route_lost(&scheduler->store, member->peer->id, why);
    recorder_on_left(&scheduler->recorder, member->lane, scheduler_now_ms(scheduler),
                     member->was_let_go ? LEAVING_DRAINED : LEAVING_LOST, cause);
    free(why);
    list_remove(&scheduler->members, &member->link);
    list_include(&scheduler->draining, &member->in_draining, false);
    id_map_take(&scheduler->members_by_name, hash_bytes(bytes_of_text(member->name)));
    member_free(member);
}

/* ERROR_CANCELLED has it exit; after ERROR_UNAVAILABLE it may join again. */
static void dismiss(struct member *member, enum error_code code, struct bytes why) {
    struct error error;
    error_set(&error, code, "%.*s", BYTES_ARG(why));
    member->was_let_go |= code == ERROR_CANCELLED;
    if (member->farewell == NULL)
        member->farewell = xstrdup(error.message);
    peer_refuse(member->peer, &error);
}

struct member *member_find(const struct scheduler *scheduler, const char *name,
                           struct error *error) {
    struct member *found = id_map_get(&scheduler->members_by_name, hash_bytes(bytes_of_text(name)));
    if (found != NULL)
        return found;
    struct nearest nearest = {.wanted = name ? name : ""};
    list_each (member, &scheduler->members, struct member, link)
        nearest_offer(&nearest, member->name);
    error_set(error, ERROR_FAILED, "there is no worker named \"%s\"%s%s%s", nearest.wanted,
              nearest.best ? "; did you mean " : "", nearest.best ? nearest.best : "",
              nearest.best ? "?" : "");
    return NULL;
}

void member_drain(struct scheduler *scheduler, struct member *member, bool is_hurried) {
    member->is_hurried |= is_hurried;
    if (list_has(&scheduler->draining, &member->in_draining))
        return;
    log_about(LOG_INFO, (struct log_subject){.worker = member->name}, "draining");
    list_append(&scheduler->draining, &member->in_draining);
    graph_drain_worker(scheduler->graph, member->worker);
    jobs_drain_worker(scheduler->jobs, member->id);
}

void members_release_drained(struct scheduler *scheduler) {
    list_each (member, &scheduler->draining, struct member, in_draining)
        if (!jobs_need_worker(scheduler->jobs, member->id) &&
            (member->is_hurried || graph_worker_runs(member->worker) == 0))
            dismiss(member, ERROR_CANCELLED, bytes_of_text("it was drained"));
}

void members_dismiss(struct scheduler *scheduler) {
    list_each (member, &scheduler->members, struct member, link)
        dismiss(member, ERROR_CANCELLED, bytes_of_text("the scheduler is shutting down"));
    listener_flush(scheduler->listener);
}

static void on_note(struct scheduler *scheduler, struct member *member,
                    const struct msg_note *note) {
    struct run_facts run;
    bool is_running = graph_find_run(scheduler->graph, note->run, &run);
    bool is_current = is_running && run.is_job;
    if (is_running && !run.is_job && note->blob == 0)
        client_on_note(run.owner_link, run.task, note->json);
    else if (is_current && note->blob != 0)
        keep_attachment(scheduler, member, &run, note);
    else if (is_current)
        jobs_on_note(scheduler->jobs, job_id(run.owner_link), run.task, note->json, 0);
    else if (note->blob != 0)
        peer_send(member->peer, &(struct message){MSG_FREE, .free = {note->blob}});
}

static void on_chunk(struct scheduler *scheduler, const struct member *member,
                     const struct message *message) {
    struct peer *client = listener_find(scheduler->listener, message->chunk.via);
    if (message->chunk.via == 0)
        blobs_on_chunk(&scheduler->store, member->peer->id, &message->chunk);
    else if (client != NULL)
        peer_send(client, message);
}

/* The job hears what the answer says about the worker; the graph, what it says about the task. */
static void on_answer(struct scheduler *scheduler, const struct member *member,
                      struct message answer) {
    struct run_facts run;
    if (answer.kind == MSG_DONE && answer.done.peak_bytes > 0 &&
        graph_find_run(scheduler->graph, answer.done.run, &run) && run.is_job)
        jobs_on_peak_memory(run.owner_link, member->id, answer.done.peak_bytes);
    if (answer.kind == MSG_FAILED && answer.failed.scratch_is_full &&
        graph_find_run(scheduler->graph, answer.failed.run, &run) && run.is_job) {
        jobs_on_full_scratch(run.owner_link, member->id, answer.failed.text);
        answer.failed.code = ERROR_WORKER_LOST;
    }
    graph_on_answer(scheduler->graph, member->worker, &answer);
}

void member_on_message(struct scheduler *scheduler, struct member *member,
                       const struct message *message) {
    recorder_on_heard(&scheduler->recorder, member->lane, scheduler_now_ms(scheduler), message);
    switch (message->kind) {
    case MSG_DONE:
    case MSG_FAILED:
    case MSG_RETURNED:
        member->used_ms = scheduler_now_ms(scheduler);
        on_answer(scheduler, member, *message);
        break;
    case MSG_NOTE: on_note(scheduler, member, &message->note); break;
    case MSG_PULSE: member->pulse = message->pulse; break;
    case MSG_GET:
        blob_serve(&scheduler->store, keep_find(scheduler, message->get.blob), member->peer->id,
                   &message->get);
        break;
    case MSG_CHUNK: on_chunk(scheduler, member, message); break;
    case MSG_DRAIN:
        log_about(LOG_INFO, (struct log_subject){.worker = member->name},
                  "was told to stop within %s",
                  format_duration((double)message->drain.grace_ms / 1000).text);
        member_drain(scheduler, member, true);
        break;
    case MSG_REFUSE: dismiss(member, ERROR_UNAVAILABLE, message->refuse.text); break;
    default:
        dismiss(member, ERROR_UNAVAILABLE,
                bytes_of_text("it sent a message that is not a worker's to send"));
    }
}

/* Counted in ticks, so that a scheduler that was itself held up does not blame its workers. */
static void dismiss_if_silent(const struct scheduler *scheduler, struct member *member) {
    if ((uint64_t)member->peer->quiet_ticks * TICK_MS <= scheduler->silence_ms)
        return;
    char *why = xasprintf("it was silent for %s",
                          format_duration((double)scheduler->silence_ms / 1000).text);
    dismiss(member, ERROR_UNAVAILABLE, bytes_of_text(why));
    free(why);
}

/* The scheduler decides this, so that no work is on its way to a worker that is leaving. */
static void dismiss_if_idle(const struct scheduler *scheduler, struct member *member,
                            bool jobs_wait) {
    uint64_t now_ms = scheduler_now_ms(scheduler);
    if (jobs_wait || graph_worker_runs(member->worker) > 0 ||
        jobs_have_use_for(scheduler->jobs, member->id) ||
        graph_worker_has_client_results(member->worker))
        member->used_ms = now_ms;
    if (now_ms - member->used_ms < member->idle_timeout_ms || member->farewell != NULL)
        return;
    member->farewell = xasprintf("it was idle for %s",
                                 format_duration((double)member->idle_timeout_ms / 1000).text);
    graph_drain_worker(scheduler->graph, member->worker);
    jobs_drain_worker(scheduler->jobs, member->id);
    dismiss(member, ERROR_CANCELLED, bytes_of_text(member->farewell));
}

void members_tick(struct scheduler *scheduler) {
    bool jobs_wait = jobs_are_queued(scheduler->jobs);
    list_each (member, &scheduler->members, struct member, link) {
        dismiss_if_silent(scheduler, member);
        if (member->idle_timeout_ms > 0)
            dismiss_if_idle(scheduler, member, jobs_wait);
    }
}

size_t members_count_wanted(const struct scheduler *scheduler) {
    uint64_t threads = 1;
    list_each (member, &scheduler->members, struct member, link)
        threads = MAX(threads, member->has.threads);
    return jobs_count_wanted_workers(scheduler->jobs) +
           (graph_count_wanted_threads(scheduler->graph) + threads - 1) / threads;
}

static json_t *describe(const struct scheduler *scheduler, const struct member *member) {
    const struct msg_pulse *pulse = &member->pulse;
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"threads", member->has.threads},
        {"tasks", graph_worker_runs(member->worker)},
        {"rows", member->lane->rows},
        {"memory_bytes", pulse->memory_bytes},
        {"memory_limit_bytes", member->has.memory_bytes},
        {"result_bytes", pulse->stored_bytes},
        {"scratch_bytes", pulse->scratch_bytes},
        {"scratch_free_bytes", pulse->scratch_free_bytes},
        {"received_bytes_per_second", pulse->received_per_second},
        {"sent_bytes_per_second", pulse->sent_per_second},
        {"gpus", member->has.gpus},
        {"gpus_used", pulse->gpus_used},
    };
    json_t *entry = json_pack("{ss sb ss ss sf}", "name", member->name, "draining",
                              list_has(&scheduler->draining, &member->in_draining), "address",
                              member->address, "resources", member->resources, "processor_cores",
                              (double)pulse->millicores / 1000);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        json_object_set_new_nocheck(entry, counts[i].name,
                                    json_integer((json_int_t)counts[i].value));
    return entry;
}

json_t *members_describe(struct scheduler *scheduler) {
    json_t *all = json_array();
    recorder_count_rows(&scheduler->recorder);
    list_each (member, &scheduler->members, struct member, link)
        json_array_append_new(all, describe(scheduler, member));
    return all;
}
