/* Results on their way here from the scheduler, a chunk at a time, and several at once. */
#include "client/client.h"

#include "common/clock.h"
#include "proto/blobs.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* Each has a chunk under way, which the scheduler may have to hold. */
    ACTIVE_MAX = 32,
    /* A request is lost if the worker that it was relayed to dies. */
    ASK_AGAIN_MS = 2000,
    RECOMPUTE_POLL_MS = 20,
};

struct download {
    struct link link;
    struct future *future;
    uint64_t tag, blob;
    struct buffer received;
    uint64_t due_ms, patience_ms; /* when to ask next, and how long to wait then */
    uint64_t moved_ms;            /* when it began, or last got a chunk */
};

static void renew_request(copse_client *client, struct download *download, uint64_t due_ms) {
    download->tag = ++client->last_tag;
    download->due_ms = due_ms;
    download->patience_ms = ASK_AGAIN_MS;
}

void download_begin(copse_client *client, struct future *future) {
    if (future->download != NULL)
        return;
    future->download = NEW(struct download);
    *future->download = (struct download){.future = future, .moved_ms = clock_ms()};
    renew_request(client, future->download, 0);
    list_append(&client->downloads, &future->download->link);
}

void download_drop(copse_client *client, struct future *future) {
    if (future->download == NULL)
        return;
    list_remove(&client->downloads, &future->download->link);
    buffer_free(&future->download->received);
    free(future->download);
    future->download = NULL;
}

uint64_t downloads_ask(copse_client *client) {
    uint64_t next_ms = NO_DEADLINE, now_ms = client->downloads.first ? clock_ms() : 0;
    size_t count = 0;
    list_each (download, &client->downloads, struct download, link) {
        if (count++ == ACTIVE_MAX)
            break;
        if (download->due_ms <= now_ms) {
            client_queue(client,
                         &(struct message){MSG_GET, .get = {download->tag, download->future->task,
                                                            download->received.size}});
            download->due_ms = now_ms + download->patience_ms;
            download->patience_ms *= 2;
        }
        next_ms = MIN(next_ms, download->due_ms - now_ms);
    }
    return next_ms;
}

static struct download *find_active(const copse_client *client, uint64_t tag) {
    size_t count = 0;
    list_each (download, &client->downloads, struct download, link)
        if (download->tag == tag || count++ == ACTIVE_MAX)
            return download->tag == tag ? download : NULL;
    return NULL;
}

static void take_bytes(struct download *download, const struct msg_chunk *chunk) {
    struct future *future = download->future;
    struct buffer *received = &download->received;
    if (chunk->code != ERROR_NONE) {
        future->code = (uint8_t)chunk->code;
        future->size = chunk->bytes.size;
        future->data = xmemdup(chunk->bytes.data, chunk->bytes.size);
    } else if (received->size > 0 && chunk->blob != download->blob) {
        /* It was lost and made again, perhaps otherwise, so the pieces must not be mixed. */
        received->size = 0;
    } else if (chunk_is_intact(chunk)) {
        download->blob = chunk->blob;
        buffer_reserve(received, chunk->size - MIN(chunk->size, received->size));
        buffer_append(received, chunk->bytes.data, chunk->bytes.size);
        if (received->size >= chunk->size) {
            future->size = received->size;
            future->data = received->data;
            *received = (struct buffer){0};
        }
    }
}

void downloads_on_chunk(copse_client *client, const struct msg_chunk *chunk) {
    struct download *download = find_active(client, chunk->tag);
    if (download == NULL)
        return;
    if (chunk->code == ERROR_UNAVAILABLE) {
        /* It is being computed again, and others go first meanwhile. */
        renew_request(client, download, clock_ms() + RECOMPUTE_POLL_MS);
        list_remove(&client->downloads, &download->link);
        list_append(&client->downloads, &download->link);
        return;
    }
    struct future *future = download->future;
    download->moved_ms = clock_ms();
    renew_request(client, download, 0);
    take_bytes(download, chunk);
    if (future->data == NULL)
        return;
    download_drop(client, future);
    if (client->observer != NULL)
        client->observer->on_news(client, future);
}

static bool report_failure(const struct future *future, struct error *error) {
    struct bytes text = {future->data, future->size};
    char own[32];
    size_t size = (size_t)snprintf(own, sizeof(own), "task %" PRIu64 " ", future->task);
    bool blames_another =
        text.size > size && memcmp(text.data, "task ", 5) == 0 && memcmp(text.data, own, size) != 0;
    return fail_as(error, (enum error_code)future->code, "%s%s%.*s", blames_another ? own : "",
                   blames_another ? "could not finish because " : "", BYTES_ARG(text));
}

bool future_fetch(copse_client *client, struct future *future, uint64_t deadline_ms,
                  struct error *error) {
    bool ok = true;
    if (future->data == NULL)
        download_begin(client, future);
    /* A result that is there is worth fetching even for one who would not wait for it. */
    while (ok && future->data == NULL)
        ok = client_await(client, MAX(deadline_ms, future->download->moved_ms + ASK_AGAIN_MS),
                          error);
    download_drop(client, future);
    if (!ok && error->code == ERROR_TIMEOUT)
        error_set(error, ERROR_TIMEOUT,
                  "timed out: the result of task %" PRIu64 " was lost, and is being computed again",
                  future->task);
    return ok && (future->code == ERROR_NONE || report_failure(future, error));
}
