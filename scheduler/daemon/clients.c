/* Clients' connections, and their tasks, which end with the connection. */
#include "scheduler/daemon/frames.h"

#include <endian.h>

/* Past this backlog a client is only told that a task has ended, and asks for the rest itself. */
enum { TERSE_BACKLOG_BYTES = 8 * MIB };

struct client *client_add(struct scheduler *scheduler, struct peer *peer) {
    struct client *client = NEW(struct client);
    *client = (struct client){
        ROLE_CLIENT, peer,
        graph_add_owner(scheduler->graph, OWNER_FIRST_CLIENT + peer->id, false, client)};
    scheduler->client_count++;
    return peer->state = client;
}

void client_remove(struct scheduler *scheduler, struct client *client) {
    frames_on_client_gone(scheduler, client);
    jobs_on_steerer_gone(scheduler->jobs, client->peer->id);
    graph_remove_owner(scheduler->graph, client->owner);
    blobs_on_route_lost(&scheduler->store, client->peer->id, "the client has gone");
    list_include(&scheduler->followers, &client->following, false);
    list_include(&scheduler->readers, &client->reading, false);
    list_include(&scheduler->deferring, &client->deferring, false);
    list_include(&scheduler->parking, &client->parking, false);
    json_decref(client->deferred);
    json_decref(client->parked);
    scheduler->client_count--;
    free(client);
}

uint64_t clients_first_unread(void *scheduler, uint64_t job) {
    uint64_t first = UINT64_MAX;
    list_each (client, &((struct scheduler *)scheduler)->readers, struct client, reading)
        if (client->follow_job == job && client->cursor.next < first)
            first = client->cursor.next;
    return first;
}

void client_on_finished(struct client *client, const struct outcome *outcome) {
    client->unfinished--;
    struct bytes bytes =
        client->peer->outbox.size < TERSE_BACKLOG_BYTES ? outcome->bytes : (struct bytes){0};
    peer_send(client->peer,
              &(struct message){MSG_FINISHED,
                                .finished = {outcome->task, outcome->code, outcome->size, bytes}});
}

void client_on_note(struct client *client, uint64_t task, struct bytes json) {
    if (client->peer->outbox.size < TERSE_BACKLOG_BYTES)
        peer_send(client->peer, &(struct message){MSG_NOTE, .note = {task, json}});
}

void client_refuse_task(struct client *client, uint64_t task, const struct error *error) {
    struct bytes text = bytes_of_text(error->message);
    client->unfinished--;
    peer_send(client->peer,
              &(struct message){MSG_FINISHED, .finished = {task, error->code, text.size, text}});
}

void client_add_value(struct scheduler *scheduler, struct client *client, uint64_t task,
                      blob_id blob) {
    struct error error;
    if (!graph_add_value(scheduler->graph, client->owner, task, blob, keep_retain(scheduler, blob),
                         &error)) {
        keep_release(scheduler, blob);
        client_refuse_task(client, task, &error);
    }
}

static bool take_window(struct client *client, uint64_t tasks) {
    if ((client->unfinished += tasks) <= WINDOW_TASKS)
        return true;
    struct error error;
    error_set(&error, ERROR_USAGE, "a client may have at most %d tasks unfinished", WINDOW_TASKS);
    peer_refuse(client->peer, &error);
    return false;
}

static bool add_gang(struct scheduler *scheduler, struct client *client,
                     const struct task_spec *first, size_t size, struct error *error) {
    struct task_spec *members = xcalloc(size, sizeof(*members));
    for (size_t i = 0; i < size; i++) {
        members[i] = *first;
        members[i].id += i;
    }
    bool ok = graph_add_gang(scheduler->graph, client->owner, members, size, error);
    free(members);
    return ok;
}

static void on_submit(struct scheduler *scheduler, struct client *client,
                      const struct msg_submit *submit) {
    uint64_t count = submit->gang_size ? submit->gang_size : 1;
    if (!take_window(client, count))
        return;
    uint64_t *inputs =
        submit->inputs.size > 0 ? xmemdup(submit->inputs.data, submit->inputs.size) : NULL;
    struct task_spec spec = {.id = submit->task,
                             .function = submit->function,
                             .plugin = submit->plugin,
                             .argument = submit->argument,
                             .inputs = inputs,
                             .input_count = submit->inputs.size / sizeof(*inputs),
                             .priority = (int32_t)submit->priority,
                             .retries = (uint32_t)submit->retries,
                             .timeout_ms = (uint32_t)submit->timeout_ms,
                             .threads = (uint32_t)submit->threads,
                             .gpus = (uint32_t)submit->gpus,
                             .memory_bytes = submit->memory_bytes,
                             .resources = submit->resources,
                             .worker_name = submit->worker};
    for (size_t i = 0; inputs != NULL && i < spec.input_count; i++)
        inputs[i] = le64toh(inputs[i]);
    struct error error;
    bool ok = submit->gang_size ? add_gang(scheduler, client, &spec, count, &error)
                                : graph_add_task(scheduler->graph, client->owner, &spec, &error);
    for (uint64_t i = 0; !ok && i < count; i++)
        client_refuse_task(client, submit->task + i, &error);
    free(inputs);
}

/* A client asks for a result by its task. Workers need not be within its reach, so it is relayed.
 */
static void on_get(struct scheduler *scheduler, struct client *client, struct msg_get get) {
    struct outcome outcome;
    struct message answer = chunk_refusal(&get, ERROR_UNAVAILABLE, "it is being computed again");
    if (!graph_outcome(client->owner, get.blob, &outcome)) {
        peer_send(client->peer, &answer);
        return;
    }
    get.blob = outcome.blob;
    if (outcome.holder != NULL) {
        get.via = client->peer->id;
        peer_send(((struct member *)outcome.holder)->peer, &(struct message){MSG_GET, .get = get});
    } else if (outcome.blob != 0) {
        blob_serve(&scheduler->store, keep_find(scheduler, outcome.blob), client->peer->id, &get);
    } else {
        answer = chunk_message(&get, outcome.size, outcome.bytes);
        answer.chunk.code = outcome.code;
        peer_send(client->peer, &answer);
    }
}

void client_on_message(struct scheduler *scheduler, struct client *client,
                       const struct message *message) {
    struct error error;
    switch (message->kind) {
    case MSG_SUBMIT: on_submit(scheduler, client, &message->submit); break;
    case MSG_UPLOAD:
        if (take_window(client, 1))
            keep_upload(scheduler, client, &message->upload);
        break;
    case MSG_CANCEL: graph_cancel(scheduler->graph, client->owner, message->cancel.task); break;
    case MSG_RELEASE:
        for (uint64_t i = 0; i < message->release.count; i++)
            graph_release(scheduler->graph, client->owner, message->release.task + i);
        break;
    case MSG_GET: on_get(scheduler, client, message->get); break;
    case MSG_CHUNK: blobs_on_chunk(&scheduler->store, client->peer->id, &message->chunk); break;
    default:
        error_set(&error, ERROR_USAGE, "a %s message is not a client's to send",
                  message_name(message->kind));
        peer_refuse(client->peer, &error);
    }
}
