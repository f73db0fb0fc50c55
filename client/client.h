/* libcopse's insides. There is no thread of its own: messages are read while a call waits. */
#pragma once

#include "client/observer.h"
#include "common/alloc.h"
#include "common/id_map.h"
#include "common/json.h"
#include "proto/dialer.h"

#include <copse.h>

#define NO_DEADLINE UINT64_MAX

struct future {
    uint64_t task;
    struct link link; /* among the finished that copse_next_finished has yet to give */
    uint64_t size;
    uint8_t *data;             /* the result or the error's text; NULL until it is here */
    struct bytes upload;       /* of a value, until the scheduler has it */
    struct download *download; /* or NULL */
    void *watcher;             /* for the observer's use */
    uint32_t window_bytes;     /* what it counts for while unfinished */
    uint8_t code;
    bool finished, released;
    bool is_value, is_plugin;
};

/* The answer to one request. */
struct answer {
    uint64_t tag;
    bool whole;
    enum error_code code;
    struct buffer text;
};

struct copse_client {
    void *zmq;
    struct key key;
    struct address address;
    struct dialer dialer;
    bool welcomed;
    struct msg_welcome welcome;
    uint64_t identity; /* of the scheduler it first reached */
    /* Since when, and why, it has been without a lasting connection: */
    uint64_t lost_ms, dialled_ms, pings;
    struct error loss;
    bool has_unreported_loss, has_given_up;
    struct error broken; /* once set, the connection is no more */
    uint64_t silent_ms, last_look_ms, last_tag;
    struct answer answer, events;

    uint64_t brand; /* in the high bits of its futures, to tell them from another connection's */
    uint64_t last_task, oldest_awaited;
    struct id_map futures;
    struct list finished;
    uint64_t unfinished, unfinished_bytes, awaited, ever_finished;
    struct list downloads;
    const struct client_observer *observer; /* or NULL */
    void *observer_context;

    struct id_map streams; /* of events, by job */
    uint64_t followed_job;
    struct buffer lent; /* what the last call returned */
};

/* For `return client_result(ok, &error, out)` at the end of each public function. */
copse_status client_result(bool ok, const struct error *error, copse_error *out);
uint64_t deadline_after(uint32_t timeout_ms);

/* connection.c. Each fails once the connection is broken. */
bool client_dial(copse_client *client, struct error *error);
void client_queue(copse_client *client, const struct message *message);
bool client_flush(copse_client *client, struct error *error);
/* Takes in what has arrived. */
bool client_read(copse_client *client, struct error *error);
/* Waits a while for more to arrive, and fails with ERROR_TIMEOUT past the deadline. Call it in a
 * loop, until what is awaited has happened. */
bool client_await(copse_client *client, uint64_t deadline_ms, struct error *error);
/* Both take the reference to `request`. The second also sends it. */
bool client_queue_request(copse_client *client, json_t *request, struct answer *answer,
                          struct error *error);
bool client_ask(copse_client *client, json_t *request, struct answer *answer, struct error *error);
json_t *answer_take(struct answer *answer, struct error *error);
/* Asks and waits. */
json_t *client_request(copse_client *client, json_t *request, struct error *error);

/* The same on a new connection if need be, for a request that does no harm if it is repeated. */
json_t *client_insist(copse_client *client, json_t *request, struct error *error);

/* reconnect.c. For `do ok = client_mend(...) && attempt(); while (!ok &&
 * client_may_retry(client))`. */
bool client_mend(copse_client *client, uint64_t deadline_ms, struct error *error);
bool client_may_retry(copse_client *client);

/* futures.c */
struct future *future_new(copse_client *client, uint32_t window_bytes, bool is_value);
copse_future future_handle(const copse_client *client, const struct future *future);
struct future *future_find(const copse_client *client, copse_future handle, struct error *error);
/* Queues the message, which the caller flushes. */
void future_release(copse_client *client, struct future *future);
/* For one that the scheduler never heard of. */
void future_withdraw(copse_client *client, struct future *future);
void futures_on_finished(copse_client *client, const struct msg_finished *finished);
/* Fails those whose results are not here already. */
void futures_lose_all(copse_client *client);
void futures_free(copse_client *client);

/* tasks.c */
bool client_window_is_full(const copse_client *client, uint64_t tasks);
/* Only queues it, and the window must have room. */
struct future *client_queue_task(copse_client *client, const copse_task *task, struct error *error);

/* uploads.c */
/* Only queues it. The bytes must last until the future has finished. */
struct future *upload_begin(copse_client *client, struct bytes bytes);
struct future *client_upload(copse_client *client, struct bytes bytes, struct error *error);
struct future *client_upload_file(copse_client *client, const char *path, struct error *error);
void uploads_on_get(copse_client *client, const struct msg_get *get);

/* downloads.c */
/* Brings a finished future's result or error here, and fails if it has failed. */
bool future_fetch(copse_client *client, struct future *future, uint64_t deadline_ms,
                  struct error *error);
/* Only begins that, and client_await carries it on. */
void download_begin(copse_client *client, struct future *future);
void download_drop(copse_client *client, struct future *future);
/* Queues the requests that are due, and returns the milliseconds until the next is. */
uint64_t downloads_ask(copse_client *client);
void downloads_on_chunk(copse_client *client, const struct msg_chunk *chunk);

/* events.c */
/* --job-key has found the job. Its events start anew, with `notice`, and the last says so too. */
void stream_attach(copse_client *client, copse_job job, const char *notice);
void streams_free(copse_client *client);
