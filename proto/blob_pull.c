#include "common/array.h"
#include "common/files.h"
#include "proto/blobs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

enum { ACTIVE_PULLS_MAX = 16, STALL_MS = 10000 };

struct pull {
    struct link queued;
    struct blob *blob;
    void *waiter;
    uint64_t tag, route, source, received;
    unsigned quiet_ticks;
    bool is_unsized; /* until its first chunk */
    /* While a chunk is on its way to the file: */
    uv_work_t work;
    struct buffer chunk;
    int write_errno;
    bool cut_off;
};

static void ask(struct pull *pull) {
    struct blob_store *store = pull->blob->store;
    pull->quiet_ticks = 0;
    store->hooks->send(
        store->context, pull->route,
        &(struct message){MSG_GET, .get = {pull->tag, pull->source, pull->received}});
}

static void start_queued(struct blob_store *store) {
    while (store->queued.first != NULL && store->active.count < ACTIVE_PULLS_MAX) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a pull leaves the queue before it is freed
        struct pull *pull = LIST_ITEM(store->queued.first, struct pull, queued);
        list_remove(&store->queued, &pull->queued);
        id_map_put(&store->active, pull->tag, pull);
        ask(pull);
    }
}

static void finish(struct pull *pull, const struct error *error) {
    struct blob_store *store = pull->blob->store;
    if (id_map_take(&store->active, pull->tag) == NULL)
        list_remove(&store->queued, &pull->queued);
    if (store->active.count == 0)
        id_map_free(&store->active);
    pull->blob->whole = error == NULL;
    store->hooks->pulled(store->context, pull->blob, pull->waiter, error);
    blob_release(pull->blob);
    free(pull);
}

static void give_up(struct pull *pull, struct bytes why) {
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE, "%.*s", BYTES_ARG(why));
    finish(pull, &error);
}

static struct blob *file_for_pull(struct blob_store *store, uint64_t id, uint64_t size) {
    char *path = xasprintf("%s/fetched-%" PRIu64, store->folder, ++store->serial);
    struct blob *blob = blob_from_file(store, id, path, size);
    free(path);
    return blob;
}

static struct blob *enqueue(struct pull terms) {
    struct blob_store *store = terms.blob->store;
    struct pull *pull = xmemdup(&terms, sizeof(terms));
    pull->tag = ++store->serial;
    pull->work.data = pull;
    pull->blob->whole = false;
    list_append(&store->queued, &pull->queued);
    start_queued(store);
    return blob_retain(pull->blob);
}

struct blob *blob_pull(struct blob_store *store, uint64_t id, uint64_t size, uint64_t route,
                       uint64_t source, void *waiter) {
    static const uint8_t blank[RESIDENT_BYTES_MAX];
    bool fits = size <= RESIDENT_BYTES_MAX && store->memory_bytes + size <= store->memory_budget;
    struct blob *blob = fits ? blob_from_memory(store, id, (struct bytes){blank, size})
                             : file_for_pull(store, id, size);
    return enqueue((struct pull){.blob = blob, .waiter = waiter, .route = route, .source = source});
}

struct blob *blob_pull_unsized(struct blob_store *store, uint64_t id, uint64_t route,
                               void *waiter) {
    return enqueue((struct pull){.blob = file_for_pull(store, id, 0),
                                 .waiter = waiter,
                                 .route = route,
                                 .source = id,
                                 .is_unsized = true});
}

static void go_on(struct pull *pull, size_t size) {
    pull->received += size;
    if (pull->received == pull->blob->size)
        finish(pull, NULL);
    else if (pull->blob->references == 1)
        give_up(pull, bytes_of_text("it is no longer wanted"));
    else
        ask(pull);
}

static void write_chunk(uv_work_t *work) {
    struct pull *pull = work->data;
    int fd = open(pull->blob->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || !fd_write_all(fd, pull->chunk.data, pull->chunk.size))
        pull->write_errno = errno;
    if (fd >= 0)
        close(fd);
}

static void after_write(uv_work_t *work, int status) {
    (void)status;
    struct pull *pull = work->data;
    struct blob_store *store = pull->blob->store;
    size_t size = pull->chunk.size;
    buffer_free(&pull->chunk);
    struct error error;
    if (pull->write_errno != 0) {
        error_set(&error, ERROR_FAILED, "cannot write to %s: %s", store->folder,
                  strerror(pull->write_errno));
        finish(pull, &error);
    } else if (pull->cut_off && pull->received + size < pull->blob->size) {
        give_up(pull, bytes_of_text("the connection was lost"));
    } else {
        go_on(pull, size);
    }
    start_queued(store);
}

static bool is_writing(const struct pull *pull) {
    return pull->chunk.data != NULL;
}

static void take_chunk(struct pull *pull, const struct msg_chunk *chunk) {
    struct blob *blob = pull->blob;
    blob->crc = (uint32_t)crc32_combine(blob->crc, chunk->crc, (z_off_t)chunk->bytes.size);
    if (blob->path == NULL) {
        memcpy(blob->memory, chunk->bytes.data, chunk->bytes.size);
        go_on(pull, chunk->bytes.size);
        return;
    }
    buffer_reserve(&pull->chunk, chunk->bytes.size);
    buffer_append(&pull->chunk, chunk->bytes.data, chunk->bytes.size);
    uv_queue_work(&blob->store->loop->uv, &pull->work, write_chunk, after_write);
}

void blobs_on_chunk(struct blob_store *store, uint64_t route, const struct msg_chunk *chunk) {
    struct pull *pull = id_map_get(&store->active, chunk->tag);
    if (pull == NULL || pull->route != route || is_writing(pull))
        return;
    struct blob *blob = pull->blob;
    if (pull->is_unsized) {
        pull->is_unsized = false;
        blob->size = chunk->size;
        store->file_bytes += chunk->size;
    }
    if (chunk->code != ERROR_NONE) {
        give_up(pull, chunk->bytes);
    } else if (chunk->size != blob->size || !chunk_is_intact(chunk) ||
               chunk->bytes.size != MIN(blob->size - pull->received, CHUNK_BYTES_MAX)) {
        give_up(pull, bytes_of_text("it arrived damaged"));
    } else {
        take_chunk(pull, chunk);
    }
    start_queued(store);
}

bool blobs_are_pulled_over(const struct blob_store *store, uint64_t route) {
    bool is_used = false;
    id_map_each (pull, &store->active, struct pull)
        is_used |= pull->route == route;
    list_each (pull, &store->queued, struct pull, queued)
        is_used |= pull->route == route;
    return is_used;
}

void blobs_on_route_lost(struct blob_store *store, uint64_t route, const char *why) {
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a pull leaves the queue before it is freed
    list_each (pull, &store->queued, struct pull, queued)
        if (pull->route == route)
            give_up(pull, bytes_of_text(why));
    id_map_each (pull, &store->active, struct pull) {
        if (pull->route == route && is_writing(pull))
            pull->cut_off = true;
        else if (pull->route == route)
            give_up(pull, bytes_of_text(why));
    }
    start_queued(store);
}

void blobs_tick(struct blob_store *store) {
    /* One stalled pull stands for all on its route, or they would time out one after another. */
    ARRAY(uint64_t) stalled = {0};
    id_map_each (pull, &store->active, struct pull)
        if (!is_writing(pull) && ++pull->quiet_ticks > STALL_MS / TICK_MS)
            array_push(&stalled, pull->route);
    array_each (route, &stalled)
        blobs_on_route_lost(store, *route, "there was no answer");
    array_free(&stalled);
}
