/* For a binding that gives libcopse a thread of its own, and lets other threads submit meanwhile.
 *
 * That thread calls client_await in a loop, and is the only one to touch the sockets. The others
 * call only what queues messages: client_queue_task, client_queue_request, upload_begin,
 * download_begin and client_queue. The binding has a lock for all of this, and
 * lets go of it only inside `wait`. */
#pragma once

#include "proto/message.h"

#include <copse.h>
#include <zmq.h>

struct future;

struct client_observer {
    /* As zmq_poll. It may return early, so that what others have queued is sent. */
    void (*wait)(copse_client *client, zmq_pollitem_t *items, int count, long timeout_ms);
    /* The task has ended, even if it was released, or its result has been fetched. The observer may
     * take over `data`. */
    void (*on_news)(copse_client *client, struct future *future);
    /* What a task that is running has to say. */
    void (*on_note)(copse_client *client, const struct msg_note *note);
};
