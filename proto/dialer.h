/* One outgoing connection. It keeps trying until it is made, but is never made twice: nothing
 * carries over from one connection to the next, so after a loss the owner opens a new dialer.
 * No call waits. */
#pragma once

#include "proto/outbox.h"
#include "proto/socket.h"

enum dialer_state {
    DIALER_TRYING,
    DIALER_OPEN,
    DIALER_REJECTED, /* ZeroMQ answered, but not with this key */
    DIALER_LOST,
};

struct dialer {
    void *socket, *monitor; /* poll both for input */
    enum dialer_state state;
    struct outbox outbox;
    char local_host[64]; /* this end's address, once open */
    unsigned broken_handshakes;
    /* Its own: */
    void *context, *probe;
    struct address address;
    bool was_greeted;
    zmq_msg_t frame;
    struct bytes unread;
};

/* Puts `hello` first in the outbox. */
bool dialer_open(struct dialer *dialer, void *context, const struct key *key,
                 const struct address *address, struct error *error);
/* Brings `state` up to date. */
void dialer_update(struct dialer *dialer);
/* The message is valid until the next call. One that cannot be read loses the connection. */
bool dialer_receive(struct dialer *dialer, struct message *out);
/* Returns whether the outbox is empty. */
bool dialer_flush(struct dialer *dialer);
/* Lets what was flushed go out for up to `linger_ms`. Accepts a zeroed dialer, and leaves one. */
void dialer_close(struct dialer *dialer, int linger_ms);

/* What DIALER_REJECTED means, given the scheduler's address and the key's path. */
#define WRONG_KEY_FORMAT                                                                           \
    "wrong key: the scheduler at %s did not accept the key in %s. "                                \
    "Copy the scheduler's key file, and name it with --key or COPSE_KEY_FILE"
