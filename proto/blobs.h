/* The bytes that a daemon holds, in memory or in files, and how it fetches and serves them.
 *
 * A blob moves in checksummed chunks. The receiver asks for each, which acknowledges the one
 * before. Files are touched on libuv's thread pool only. */
#pragma once

#include "common/id_map.h"
#include "proto/loop.h"
#include "proto/message.h"

struct blob_store;

struct blob {
    uint64_t id, size;
    uint64_t owner;  /* for the daemon's use */
    uint8_t *memory; /* or */
    char *path;
    char *saved_path; /* of a lasting copy, which may be `path` itself */
    uint32_t crc;     /* CRC-32 of all its bytes, if it was pulled */
    bool whole;
    bool is_borrowed; /* its file is neither counted nor removed */
    unsigned references;
    struct blob_store *store;
};

/* A route is the daemon's own name for a connection. */
struct blob_hooks {
    void (*send)(void *context, uint64_t route, const struct message *message);
    /* `error` is NULL if the blob is now whole. `waiter` is what blob_pull was given. */
    void (*pulled)(void *context, struct blob *blob, void *waiter, const struct error *error);
};

struct blob_store {
    struct loop *loop;
    const char *folder;
    uint64_t memory_budget; /* past it, small blobs go to files too */
    const struct blob_hooks *hooks;
    void *context;
    bool leaves_saved_files;
    /* The rest starts zeroed. */
    uint64_t memory_bytes, file_bytes, serial;
    struct id_map active; /* pulls, by tag */
    struct list queued;
};

/* Each returns one reference. The bytes are freed, or the file removed, with the last. */
struct blob *blob_from_memory(struct blob_store *store, uint64_t id, struct bytes bytes);
struct blob *blob_from_file(struct blob_store *store, uint64_t id, const char *path, uint64_t size);
/* The same, but the file stays its owner's. Once that has removed it, serving it fails. */
struct blob *blob_borrow_file(struct blob_store *store, uint64_t id, const char *path,
                              uint64_t size);
/* Fetches what `route` knows as `source`. `pulled` is called once, and not from within this call.
 */
struct blob *blob_pull(struct blob_store *store, uint64_t id, uint64_t size, uint64_t route,
                       uint64_t source, void *waiter);
/* The same into a file, for a blob whose size is known only once it is whole. */
struct blob *blob_pull_unsized(struct blob_store *store, uint64_t id, uint64_t route, void *waiter);
struct blob *blob_retain(struct blob *blob);
/* Accepts NULL. */
void blob_release(struct blob *blob);

/* Answers `get`. `blob` may be NULL. */
void blob_serve(struct blob_store *store, struct blob *blob, uint64_t route,
                const struct msg_get *get);
/* The answer to `get` that carries `bytes` of a blob of `size`, and the one that refuses it. */
struct message chunk_message(const struct msg_get *get, uint64_t size, struct bytes bytes);
struct message chunk_refusal(const struct msg_get *get, enum error_code code, const char *text);
bool chunk_is_intact(const struct msg_chunk *chunk);

void blobs_on_chunk(struct blob_store *store, uint64_t route, const struct msg_chunk *chunk);
bool blobs_are_pulled_over(const struct blob_store *store, uint64_t route);
/* Fails the pulls over `route`. */
void blobs_on_route_lost(struct blob_store *store, uint64_t route, const char *why);
/* Fails the pulls that have stalled. Call it at each tick. */
void blobs_tick(struct blob_store *store);
/* Removes a file or folder in the background. */
void remove_later(struct loop *loop, const char *path);
