/* Uploads, plug-ins and models: fetched from their sender, and held while anything needs them. */
#include "scheduler/daemon/scheduler.h"

#include "common/text.h"

#include <inttypes.h>

enum { RESIDENT_BUDGET_BYTES = 8 * MIB };
#define UPLOAD_BYTES_MAX ((uint64_t)64 << 30)

struct kept {
    struct blob *blob;
    size_t holders;
};

/* What a blob on its way here is for. */
struct pending_fetch {
    uint64_t peer, task;
    /* For the attachment of a note: */
    uint64_t job, source;
    struct buffer note;
};

struct blob *keep_find(const struct scheduler *scheduler, blob_id id) {
    const struct kept *kept = id_map_get(&scheduler->kept, id);
    return kept ? kept->blob : NULL;
}

uint64_t keep_retain(void *context, blob_id id) {
    struct scheduler *scheduler = context;
    struct kept *kept = id_map_get(&scheduler->kept, id);
    kept->holders++;
    return kept->blob->size;
}

uint64_t keep_fingerprint(void *scheduler, blob_id id) {
    const struct blob *blob = keep_find(scheduler, id);
    return blob->size << 32 | blob->crc;
}

void keep_release(void *context, blob_id id) {
    struct scheduler *scheduler = context;
    struct kept *kept = id_map_get(&scheduler->kept, id);
    if (--kept->holders > 0)
        return;
    id_map_take(&scheduler->kept, id);
    blob_release(kept->blob);
    free(kept);
}

static void send_to_peer(void *context, uint64_t route, const struct message *message) {
    struct scheduler *scheduler = context;
    struct peer *peer = scheduler->listener ? listener_find(scheduler->listener, route) : NULL;
    if (peer != NULL)
        peer_send(peer, message);
}

static bool is_dispensable(const struct pending_fetch *pending) {
    struct decoded note;
    bool is_so = note_read(buffer_bytes(&pending->note), &note, &(struct error){0}) &&
                 note_is_dispensable(note.record);
    decoded_free(&note);
    return is_so;
}

static void deliver_attachment(struct scheduler *scheduler, const struct pending_fetch *pending,
                               blob_id blob, const struct error *error) {
    send_to_peer(scheduler, pending->peer, &(struct message){MSG_FREE, .free = {pending->source}});
    if (error == NULL) {
        keep_retain(scheduler, blob);
        jobs_on_note(scheduler->jobs, pending->job, pending->task, buffer_bytes(&pending->note),
                     blob);
        return;
    }
    if (error->code == ERROR_FAILED && is_dispensable(pending)) {
        jobs_on_unkept(scheduler->jobs, pending->job, error);
        return;
    }
    struct error trouble;
    error_set(&trouble, error->code == ERROR_UNAVAILABLE ? ERROR_WORKER_LOST : error->code,
              "the scheduler cannot fetch what a worker made: %s", error->message);
    jobs_on_trouble(scheduler->jobs, pending->job, pending->task, &trouble);
}

static void on_pulled(void *context, struct blob *blob, void *waiter, const struct error *error) {
    struct scheduler *scheduler = context;
    struct pending_fetch *pending = waiter;
    struct peer *peer =
        scheduler->listener ? listener_find(scheduler->listener, pending->peer) : NULL;
    if (pending->job != 0 && scheduler->listener != NULL)
        deliver_attachment(scheduler, pending, blob->id, error);
    else if (peer != NULL && error == NULL)
        client_add_value(scheduler, peer->state, pending->task, blob->id);
    else if (peer != NULL)
        client_refuse_task(peer->state, pending->task, error);
    keep_release(scheduler, blob->id);
    buffer_free(&pending->note);
    free(pending);
}

void keep_open(struct scheduler *scheduler) {
    static const struct blob_hooks hooks = {send_to_peer, on_pulled};
    scheduler->store = (struct blob_store){&scheduler->loop, scheduler->scratch.path,
                                           RESIDENT_BUDGET_BYTES, &hooks, scheduler};
}

static void hold(struct scheduler *scheduler, struct blob *blob) {
    id_map_put(&scheduler->kept, blob->id, xmemdup(&(struct kept){blob, 1}, sizeof(struct kept)));
}

void keep_adopt(struct scheduler *scheduler, blob_id id, const char *path, uint64_t size,
                uint32_t crc) {
    struct blob *blob = blob_from_file(&scheduler->store, id, path, size);
    blob->saved_path = blob->path;
    blob->crc = crc;
    hold(scheduler, blob);
}

static void fetch(struct scheduler *scheduler, uint64_t size, struct pending_fetch pending) {
    hold(scheduler, blob_pull(&scheduler->store, graph_new_id(scheduler->graph), size, pending.peer,
                              pending.source, xmemdup(&pending, sizeof(pending))));
}

void keep_upload(struct scheduler *scheduler, struct client *client,
                 const struct msg_upload *upload) {
    if (upload->size <= UPLOAD_BYTES_MAX) {
        fetch(scheduler, upload->size,
              (struct pending_fetch){client->peer->id, upload->task, .source = upload->task});
        return;
    }
    struct error error;
    error_set(&error, ERROR_USAGE, "an upload may be at most %s",
              format_bytes(UPLOAD_BYTES_MAX).text);
    client_refuse_task(client, upload->task, &error);
}

void keep_attachment(struct scheduler *scheduler, struct member *member,
                     const struct run_facts *run, const struct msg_note *note) {
    struct pending_fetch pending = {member->peer->id, run->task, job_id(run->owner_link),
                                    note->blob};
    buffer_append(&pending.note, note->json.data, note->json.size);
    fetch(scheduler, note->size, pending);
}
