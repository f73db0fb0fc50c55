/* Blobs to and from the scheduler, a chunk at a time. */
#include "client/client.h"

#include "common/clock.h"
#include "common/files.h"
#include "proto/blobs.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum {
    UPLOAD_FILE_BYTES_MAX = INT32_MAX,
    /* A request is lost if the worker that it was relayed to dies. */
    ASK_AGAIN_MS = 2000,
    RECOMPUTE_POLL_MS = 20,
};

void transfer_on_get(copse_client *client, const struct msg_get *get) {
    struct bytes all = client->upload;
    struct message answer = chunk_refusal(get, ERROR_FAILED, "the client is no longer sending it");
    if (all.data != NULL && get->offset <= all.size)
        answer = chunk_message(
            get, all.size,
            (struct bytes){all.data + get->offset, MIN(all.size - get->offset, CHUNK_BYTES_MAX)});
    client_queue(client, &answer);
}

struct future *client_upload(copse_client *client, struct bytes bytes, struct error *error) {
    struct future *future = future_new(client, 0, true);
    client->upload = bytes.size > 0 ? bytes : bytes_of_text("");
    client_queue(client, &(struct message){MSG_UPLOAD, .upload = {future->task, bytes.size}});
    bool ok = true;
    /* The scheduler gives up on an upload that stalls. */
    while (ok && !future->finished)
        ok = client_await(client, NO_DEADLINE, error);
    client->upload = (struct bytes){0};
    if (ok && (future->code == ERROR_NONE || future_fetch(client, future, NO_DEADLINE, error)))
        return future;
    future_withdraw(client, future);
    return NULL;
}

struct future *client_upload_file(copse_client *client, const char *path, struct error *error) {
    struct buffer contents = {0};
    bool ok = file_read(path, UPLOAD_FILE_BYTES_MAX, &contents, error) &&
              (contents.size > 0 || fail(error, "%s is empty", path));
    struct future *future = ok ? client_upload(client, buffer_bytes(&contents), error) : NULL;
    buffer_free(&contents);
    return future;
}

void transfer_on_chunk(copse_client *client, const struct msg_chunk *chunk) {
    struct download *download = &client->download;
    struct future *future = download->future;
    if (future == NULL || chunk->tag != download->tag || download->answered)
        return;
    download->answered = true;
    download->is_postponed = chunk->code == ERROR_UNAVAILABLE;
    if (download->is_postponed)
        return;
    if (chunk->code != ERROR_NONE) {
        future->code = (uint8_t)chunk->code;
        future->size = chunk->bytes.size;
        future->data = xmemdup(chunk->bytes.data, chunk->bytes.size);
    } else if (download->received.size > 0 && chunk->blob != download->blob) {
        /* It was lost and made again, perhaps otherwise, so the pieces must not be mixed. */
        download->received.size = 0;
    } else if (chunk_is_intact(chunk)) {
        download->blob = chunk->blob;
        buffer_reserve(&download->received,
                       chunk->size - MIN(chunk->size, download->received.size));
        buffer_append(&download->received, chunk->bytes.data, chunk->bytes.size);
        if (download->received.size >= chunk->size) {
            future->size = download->received.size;
            future->data = download->received.data;
            download->received = (struct buffer){0};
        }
    }
}

static bool await_until(copse_client *client, const bool *happened, uint64_t until_ms,
                        uint64_t deadline_ms, struct error *error) {
    while (!*happened)
        if (!client_await(client, MIN(until_ms, deadline_ms), error))
            return error->code == ERROR_TIMEOUT && until_ms < deadline_ms;
    return true;
}

static bool download_chunk(copse_client *client, uint64_t deadline_ms, struct error *error) {
    struct download *download = &client->download;
    download->tag = ++client->last_tag;
    download->answered = false;
    struct message get = {MSG_GET,
                          .get = {download->tag, download->future->task, download->received.size}};
    for (uint64_t patience_ms = ASK_AGAIN_MS; !download->answered; patience_ms *= 2) {
        client_queue(client, &get);
        if (!await_until(client, &download->answered, clock_ms() + patience_ms, deadline_ms, error))
            return false;
    }
    return !download->is_postponed ||
           await_until(client, &(bool){false}, clock_ms() + RECOMPUTE_POLL_MS, deadline_ms, error);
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
    if (future->data == NULL) {
        /* A result that is there is worth fetching even for one who would not wait for it. */
        uint64_t grace_ms = 0;
        client->download = (struct download){.future = future};
        while (ok && future->data == NULL) {
            if (!client->download.is_postponed)
                grace_ms = clock_ms() + ASK_AGAIN_MS;
            ok = download_chunk(client, MAX(deadline_ms, grace_ms), error);
        }
        buffer_free(&client->download.received);
        client->download.future = NULL;
        if (!ok && error->code == ERROR_TIMEOUT)
            error_set(error, ERROR_TIMEOUT,
                      "timed out: the result of task %" PRIu64
                      " was lost, and is being computed again",
                      future->task);
    }
    return ok && (future->code == ERROR_NONE || report_failure(future, error));
}
