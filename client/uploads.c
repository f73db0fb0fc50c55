/* Values on their way to the scheduler, which asks for them a chunk at a time. */
#include "client/client.h"

#include "common/files.h"
#include "proto/blobs.h"

#include <sys/param.h>

enum { UPLOAD_FILE_BYTES_MAX = INT32_MAX };

void uploads_on_get(copse_client *client, const struct msg_get *get) {
    const struct future *future = id_map_get(&client->futures, get->blob);
    struct bytes all = future && !future->finished ? future->upload : (struct bytes){0};
    struct message answer = chunk_refusal(get, ERROR_FAILED, "the client is no longer sending it");
    if (all.data != NULL && get->offset <= all.size)
        answer = chunk_message(
            get, all.size,
            (struct bytes){all.data + get->offset, MIN(all.size - get->offset, CHUNK_BYTES_MAX)});
    client_queue(client, &answer);
}

struct future *upload_begin(copse_client *client, struct bytes bytes) {
    struct future *future = future_new(client, 0, true);
    future->upload = bytes.size > 0 ? bytes : bytes_of_text("");
    client_queue(client, &(struct message){MSG_UPLOAD, .upload = {future->task, bytes.size}});
    return future;
}

struct future *client_upload(copse_client *client, struct bytes bytes, struct error *error) {
    struct future *future = upload_begin(client, bytes);
    bool ok = true;
    /* The scheduler gives up on an upload that stalls. */
    while (ok && !future->finished)
        ok = client_await(client, NO_DEADLINE, error);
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
