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
struct errand {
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

/* Training can go on without it, unless the ranks have stopped to hand over. */
static bool is_periodic_checkpoint(const struct errand *errand) {
    json_t *note = json_from_bytes(buffer_bytes(&errand->note), &(struct error){0});
    const char *what = json_get_text(note, "attached");
    bool is_one = what != NULL && strcmp(what, "checkpoint") == 0 && !json_get_bool(note, "last");
    json_decref(note);
    return is_one;
}

static void deliver_attachment(struct scheduler *scheduler, const struct errand *errand,
                               blob_id blob, const struct error *error) {
    send_to_peer(scheduler, errand->peer, &(struct message){MSG_FREE, .free = {errand->source}});
    if (error == NULL) {
        keep_retain(scheduler, blob);
        jobs_on_note(scheduler->jobs, errand->job, errand->task, buffer_bytes(&errand->note), blob);
        return;
    }
    if (error->code == ERROR_FAILED && is_periodic_checkpoint(errand)) {
        jobs_on_unkept(scheduler->jobs, errand->job, error);
        return;
    }
    struct error trouble;
    error_set(&trouble, error->code == ERROR_UNAVAILABLE ? ERROR_WORKER_LOST : error->code,
              "the scheduler cannot fetch what a worker made: %s", error->message);
    jobs_on_trouble(scheduler->jobs, errand->job, errand->task, &trouble);
}

static void on_pulled(void *context, struct blob *blob, void *waiter, const struct error *error) {
    struct scheduler *scheduler = context;
    struct errand *errand = waiter;
    struct peer *peer =
        scheduler->listener ? listener_find(scheduler->listener, errand->peer) : NULL;
    if (errand->job != 0 && scheduler->listener != NULL)
        deliver_attachment(scheduler, errand, blob->id, error);
    else if (peer != NULL && error == NULL)
        client_add_value(scheduler, peer->state, errand->task, blob->id);
    else if (peer != NULL)
        client_refuse_task(peer->state, errand->task, error);
    keep_release(scheduler, blob->id);
    buffer_free(&errand->note);
    free(errand);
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

static void fetch(struct scheduler *scheduler, uint64_t size, struct errand errand) {
    hold(scheduler, blob_pull(&scheduler->store, graph_new_id(scheduler->graph), size, errand.peer,
                              errand.source, xmemdup(&errand, sizeof(errand))));
}

void keep_upload(struct scheduler *scheduler, struct client *client,
                 const struct msg_upload *upload) {
    if (upload->size <= UPLOAD_BYTES_MAX) {
        fetch(scheduler, upload->size,
              (struct errand){client->peer->id, upload->task, .source = upload->task});
        return;
    }
    struct error error;
    error_set(&error, ERROR_USAGE, "an upload may be at most %s",
              format_bytes(UPLOAD_BYTES_MAX).text);
    client_refuse_task(client, upload->task, &error);
}

void keep_attachment(struct scheduler *scheduler, struct member *member,
                     const struct run_facts *run, const struct msg_note *note) {
    struct errand errand = {member->peer->id, run->task, job_id(run->owner_link), note->blob};
    buffer_append(&errand.note, note->json.data, note->json.size);
    fetch(scheduler, note->size, errand);
}
