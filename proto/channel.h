/* Between a worker and its executor: a socket pair that carries messages, each after its length,
 * and one shared counter.
 *
 * Runs are numbered as they are sent. The executor starts run n only if it can move the counter
 * from n to n + 1. So the worker can take back every run not yet begun by moving the counter past
 * them, even from an executor that is stuck, and after a crash it knows which run was at fault. */
#pragma once

#include "proto/message.h"

#include <stdatomic.h>
#include <string.h>

enum { CHANNEL_FD = 3, COUNTER_FD = 4 };

/* In the folder of their job or client. */
#define RESULT_FILE "%s/result-%llu"
#define ATTACHMENT_FILE "%s/attachment-%llu-%llu" /* the run, then the note's `blob` */
#define PARCEL_FILE "%s/parcel-%llu-%llu"         /* the run, then a count */

static inline void channel_encode(const struct message *message, struct buffer *out) {
    uint32_t size = 0;
    size_t start = out->size;
    buffer_append(out, &size, sizeof(size));
    message_encode(message, out);
    size = (uint32_t)(out->size - start - sizeof(size));
    memcpy(out->data + start, &size, sizeof(size));
}

enum channel_status { CHANNEL_MESSAGE, CHANNEL_INCOMPLETE, CHANNEL_GARBLED };

static inline enum channel_status channel_decode(struct bytes *unread, struct message *out) {
    uint32_t size;
    if (unread->size < sizeof(size))
        return CHANNEL_INCOMPLETE;
    memcpy(&size, unread->data, sizeof(size));
    if (size > FRAME_BYTES_MAX)
        return CHANNEL_GARBLED;
    if (unread->size - sizeof(size) < size)
        return CHANNEL_INCOMPLETE;
    struct bytes body = {unread->data + sizeof(size), size};
    *unread = (struct bytes){body.data + size, unread->size - sizeof(size) - size};
    struct error ignored;
    return message_decode(&body, out, &ignored) ? CHANNEL_MESSAGE : CHANNEL_GARBLED;
}
