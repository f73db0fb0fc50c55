#include "scheduler/daemon/frames.h"

#include "common/hash.h"
#include "proto/frames.h"

enum { FRAMES_PER_CLIENT_MAX = 4096, WANTS_PER_NOTE_MAX = 4096 };

struct frame {
    struct short_text name;
    struct client *client;
    struct frame_facts facts;
    blob_id contents; /* or 0 */
};

struct want {
    struct frame *frame;
    uint64_t ticket, index;
    uint64_t job;
    task_id task;
};

static uint64_t key_of(const char *name) {
    return hash_bytes(bytes_of_text(name));
}

static struct frame *find(const struct scheduler *scheduler, const char *name) {
    return id_map_get(&scheduler->frames, key_of(name));
}

bool frames_offer(struct scheduler *scheduler, struct client *client, const json_t *request,
                  struct error *error) {
    const char *name = json_get_text(request, "frame");
    struct frame frame = {.client = client,
                          .facts = {(uint64_t)json_get_int(request, "partitions", 0),
                                    json_get_bool(request, "is_sent")}};
    if (name == NULL || *name == '\0' || strlen(name) >= sizeof(frame.name.text) ||
        find(scheduler, name) != NULL)
        return fail_usage(error, "a frame needs a short name that no other has");
    if (frame.facts.partitions > FRAME_PARTITIONS_MAX)
        return fail_usage(error, "a frame may have at most %s partitions: repartition it",
                          format_count(FRAME_PARTITIONS_MAX).text);
    if (client->frame_count == FRAMES_PER_CLIENT_MAX)
        return fail_usage(error, "a client may offer at most %s frames at a time",
                          format_count(FRAMES_PER_CLIENT_MAX).text);
    snprintf(frame.name.text, sizeof(frame.name.text), "%s", name);
    id_map_put(&scheduler->frames, key_of(name), xmemdup(&frame, sizeof(frame)));
    client->frame_count++;
    return true;
}

bool frames_find(void *scheduler, const char *name, struct frame_facts *out) {
    const struct frame *frame = find(scheduler, name);
    if (frame != NULL)
        *out = frame->facts;
    return frame != NULL;
}

static void tell_wants(struct scheduler *scheduler, struct client *client) {
    json_t *note = json_pack("{ss so}", "kind", "wanted", "partitions", client->untold_wants);
    struct buffer text = {0};
    json_write(&text, note);
    peer_send(client->peer, &(struct message){MSG_NOTE, .note = {.json = buffer_bytes(&text)}});
    buffer_free(&text);
    json_decref(note);
    client->untold_wants = NULL;
    list_remove(&scheduler->owing, &client->owing);
}

static void ask_client(struct scheduler *scheduler, const struct want *want) {
    struct client *client = want->frame->client;
    if (client->untold_wants == NULL) {
        client->untold_wants = json_array();
        list_append(&scheduler->owing, &client->owing);
    }
    json_array_append_new(client->untold_wants,
                          json_pack("{sI ss sI}", "ticket", (json_int_t)want->ticket, "frame",
                                    want->frame->name.text, "index", (json_int_t)want->index));
    if (json_array_size(client->untold_wants) == WANTS_PER_NOTE_MAX)
        tell_wants(scheduler, client);
}

void frames_want(void *scheduler, const char *name, uint64_t index, uint64_t job, task_id task) {
    struct frame *frame = find(scheduler, name);
    struct want want = {frame, ++frame->client->last_ticket, index, job, task};
    id_map_put(&frame->client->wants, want.ticket, xmemdup(&want, sizeof(want)));
    ask_client(scheduler, &want);
}

void frames_flush(struct scheduler *scheduler) {
    list_each (client, &scheduler->owing, struct client, owing)
        tell_wants(scheduler, client);
}

/* `error` is NULL if it has been met. */
static void end_want(struct scheduler *scheduler, struct want *want, const struct error *error) {
    if (error != NULL)
        jobs_on_trouble(scheduler->jobs, want->job, want->task, error);
    id_map_take(&want->frame->client->wants, want->ticket);
    free(want);
}

void frames_supply(struct scheduler *scheduler, struct client *client, const json_t *request) {
    const json_t *supply;
    size_t i;
    json_array_foreach (json_object_get(request, "partitions"), i, supply) {
        struct want *want = id_map_get(&client->wants, (uint64_t)json_get_int(supply, "ticket", 0));
        if (want == NULL)
            continue;
        struct error error;
        if (json_get_text(supply, "failure") != NULL) {
            error_set(&error, ERROR_FAILED, "%s", json_get_text(supply, "failure"));
            end_want(scheduler, want, &error);
        } else if (jobs_on_partition(scheduler->jobs, want->job, want->task, client->owner,
                                     (uint64_t)json_get_int(supply, "task", 0))) {
            end_want(scheduler, want, NULL);
        } else {
            /* Its worker was lost just after the client had heard that it was there. */
            ask_client(scheduler, want);
        }
    }
}

void frames_fill(void *scheduler, const char *name, blob_id blob) {
    struct frame *frame = find(scheduler, name);
    keep_retain(scheduler, blob);
    if (frame->contents != 0)
        keep_release(scheduler, frame->contents);
    frame->contents = blob;
}

blob_id frames_find_contents(struct scheduler *scheduler, const json_t *request,
                             struct error *error) {
    const struct frame *frame = find(scheduler, json_get_text(request, "frame"));
    if (frame == NULL || frame->contents == 0)
        error_set(
            error, ERROR_FAILED,
            "the predictions are gone: they are kept only for the client that asked for them");
    return frame ? frame->contents : 0;
}

static void remove_frame(struct scheduler *scheduler, struct frame *frame) {
    struct error error;
    frame_explain_absence(&error);
    id_map_each (want, &frame->client->wants, struct want)
        if (want->frame == frame)
            end_want(scheduler, want, &error);
    if (frame->contents != 0)
        keep_release(scheduler, frame->contents);
    id_map_take(&scheduler->frames, key_of(frame->name.text));
    frame->client->frame_count--;
    free(frame);
}

void frames_withdraw(struct scheduler *scheduler, const json_t *request) {
    struct frame *frame = find(scheduler, json_get_text(request, "frame"));
    if (frame != NULL)
        remove_frame(scheduler, frame);
}

void frames_on_client_gone(struct scheduler *scheduler, struct client *client) {
    id_map_each (frame, &scheduler->frames, struct frame)
        if (frame->client == client)
            remove_frame(scheduler, frame);
    id_map_free(&client->wants);
    json_decref(client->untold_wants);
    list_include(&scheduler->owing, &client->owing, false);
}
