#include "proto/socket.h"

#include "proto/limits.h"

#include <stdio.h>
#include <string.h>

enum { HANDSHAKE_MS = 10000, UNACKNOWLEDGED_MS = 30000 };

void socket_set(void *socket, int option, int value) {
    zmq_setsockopt(socket, option, &value, sizeof(value));
}

void *socket_open(void *context, int type, struct error *error) {
    void *socket = zmq_socket(context, type);
    if (socket == NULL) {
        error_set_errno(error, "cannot open a socket");
        return NULL;
    }
    zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &(int64_t){FRAME_BYTES_MAX}, sizeof(int64_t));
    socket_set(socket, ZMQ_LINGER, 0);
    socket_set(socket, ZMQ_HANDSHAKE_IVL, HANDSHAKE_MS);
    /* Ends the connection to a machine that has vanished, but not to a process that is only busy.
     */
    socket_set(socket, ZMQ_TCP_MAXRT, UNACKNOWLEDGED_MS);
    return socket;
}

bool socket_attach(void *socket, int (*attach)(void *, const char *),
                   const struct address *address) {
    /* With IPv6 on, a name that has both kinds of address would give only that one. */
    socket_set(socket, ZMQ_IPV6, strchr(address->host, ':') != NULL);
    char endpoint[sizeof(struct address_text) + 8];
    snprintf(endpoint, sizeof(endpoint), "tcp://%s", address_format(address).text);
    return attach(socket, endpoint) == 0;
}

bool socket_receive(void *socket, zmq_msg_t *frame) {
    int size;
    do
        size = zmq_msg_recv(frame, socket, ZMQ_DONTWAIT);
    while (size < 0 && errno == EINTR);
    return size >= 0;
}

bool socket_has_input(void *socket) {
    int events = 0;
    return zmq_getsockopt(socket, ZMQ_EVENTS, &events, &(size_t){sizeof(events)}) != 0 ||
           (events & ZMQ_POLLIN);
}

void context_close(void *context) {
    while (context != NULL && zmq_ctx_term(context) != 0 && errno == EINTR)
        continue;
}
