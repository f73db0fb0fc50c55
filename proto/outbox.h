/* Messages on their way to one peer, packed into as few frames as will do. Zeroed, it is empty. */
#pragma once

#include "common/list.h"
#include "proto/message.h"

struct outbox {
    struct list frames;
    size_t size; /* in bytes; whoever adds bounds it */
};

void outbox_add(struct outbox *outbox, const struct message *message);
/* Sends what the socket takes without waiting, to `route` if it is a ROUTER. Returns 0 once empty,
 * EAGAIN if the peer is not reading, or EHOSTUNREACH if it is gone. */
int outbox_send(struct outbox *outbox, void *socket, struct bytes route);
void outbox_clear(struct outbox *outbox);
