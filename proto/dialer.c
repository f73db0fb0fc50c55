#include "proto/dialer.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>

enum { RETRY_MS = 20, RETRY_MS_MAX = 500 };

bool dialer_open(struct dialer *dialer, void *context, const struct key *key,
                 const struct address *address, struct error *error) {
    *dialer = (struct dialer){
        .socket = socket_open(context, ZMQ_DEALER, error), .context = context, .address = *address};
    void *socket = dialer->socket;
    if (socket == NULL)
        return false;
    zmq_msg_init(&dialer->frame);
    zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, key->public_half, sizeof(key->public_half));
    zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, key->public_half, sizeof(key->public_half));
    zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, key->secret_half, sizeof(key->secret_half));
    /* Not ZMQ_IMMEDIATE: with it, the end of a connection discards what has come but is unread. */
    socket_set(socket, ZMQ_RECONNECT_IVL, RETRY_MS);
    socket_set(socket, ZMQ_RECONNECT_IVL_MAX, RETRY_MS_MAX);
    socket_set(socket, ZMQ_SNDHWM, 256);
    /* A client that is busy elsewhere must not stop the stream, or TCP would give up on it. What
     * can pile up is one answer for each task in its window. */
    socket_set(socket, ZMQ_RCVHWM, 2 * WINDOW_TASKS);

    static _Atomic unsigned monitors;
    char endpoint[48];
    snprintf(endpoint, sizeof(endpoint), "inproc://copse-monitor-%u", monitors++);
    int events = ZMQ_EVENT_CONNECTED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED;
    if (zmq_socket_monitor(socket, endpoint, events) != 0 ||
        (dialer->monitor = socket_open(context, ZMQ_PAIR, error)) == NULL ||
        zmq_connect(dialer->monitor, endpoint) != 0 ||
        !socket_attach(socket, zmq_connect, address)) {
        error_set_errno(error, "cannot connect to %s", address_format(address).text);
        dialer_close(dialer, 0);
        return false;
    }
    outbox_add(&dialer->outbox, &(struct message){MSG_HELLO, .hello = {PROTOCOL_VERSION}});
    return true;
}

static void learn_local_host(struct dialer *dialer, int fd) {
    struct sockaddr_storage local;
    socklen_t size = sizeof(local);
    if (getsockname(fd, (struct sockaddr *)&local, &size) == 0)
        getnameinfo((struct sockaddr *)&local, size, dialer->local_host, sizeof(dialer->local_host),
                    NULL, 0, NI_NUMERICHOST);
}

static void close_probe(struct dialer *dialer) {
    if (dialer->probe != NULL)
        zmq_close(dialer->probe);
    dialer->probe = NULL;
}

/* A listener with another key hangs up without a word, and so does a tunnel or a proxy with nothing
 * behind it. But only the listener first sends ZMTP's greeting, which a plain connection can see.
 */
static bool probe_hears_greeting(struct dialer *dialer) {
    enum { GREETING_FIRST_BYTE = 0xff };
    if (dialer->probe == NULL) {
        if ((dialer->probe = socket_open(dialer->context, ZMQ_STREAM, &(struct error){0})) == NULL)
            return false;
        socket_set(dialer->probe, ZMQ_STREAM_NOTIFY, 0);
        socket_attach(dialer->probe, zmq_connect, &dialer->address);
    }
    bool hears = false;
    zmq_msg_t part;
    zmq_msg_init(&part);
    while (!hears && socket_receive(dialer->probe, &part))
        hears = !zmq_msg_more(&part) && zmq_msg_size(&part) > 0 &&
                *(uint8_t *)zmq_msg_data(&part) == GREETING_FIRST_BYTE;
    zmq_msg_close(&part);
    return hears;
}

/* ZeroMQ dials again by itself. Only a handshake after the greeting counts against the key, since
 * the listener may have started just now. */
static void on_broken_handshake(struct dialer *dialer) {
    dialer->broken_handshakes++;
    if (dialer->was_greeted)
        dialer->state = DIALER_REJECTED;
    else
        dialer->was_greeted = probe_hears_greeting(dialer);
}

void dialer_update(struct dialer *dialer) {
    zmq_msg_t part;
    zmq_msg_init(&part);
    while (socket_receive(dialer->monitor, &part)) {
        /* An event is 16 bits of kind and 32 of value, then a second part that names the peer. */
        uint16_t event;
        int32_t value;
        if (!zmq_msg_more(&part) || dialer->state > DIALER_OPEN)
            continue;
        memcpy(&event, zmq_msg_data(&part), sizeof(event));
        memcpy(&value, (char *)zmq_msg_data(&part) + sizeof(event), sizeof(value));
        if (event == ZMQ_EVENT_CONNECTED)
            learn_local_host(dialer, value);
        else if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED)
            dialer->state = DIALER_OPEN;
        else if (dialer->state == DIALER_OPEN)
            dialer->state = DIALER_LOST;
        else
            on_broken_handshake(dialer);
    }
    if (dialer->state != DIALER_TRYING)
        close_probe(dialer);
    zmq_msg_close(&part);
}

bool dialer_receive(struct dialer *dialer, struct message *out) {
    while (dialer->unread.size == 0) {
        if (!socket_receive(dialer->socket, &dialer->frame))
            return false;
        dialer->unread = (struct bytes){zmq_msg_data(&dialer->frame), zmq_msg_size(&dialer->frame)};
    }
    struct error ignored;
    if (message_decode(&dialer->unread, out, &ignored))
        return true;
    dialer->unread.size = 0;
    dialer->state = DIALER_LOST;
    return false;
}

bool dialer_flush(struct dialer *dialer) {
    if (dialer->state == DIALER_OPEN)
        outbox_send(&dialer->outbox, dialer->socket, (struct bytes){0});
    return dialer->outbox.size == 0;
}

void dialer_close(struct dialer *dialer, int linger_ms) {
    if (dialer->socket == NULL)
        return;
    close_probe(dialer);
    zmq_socket_monitor(dialer->socket, NULL, 0);
    socket_set(dialer->socket, ZMQ_LINGER, dialer->state == DIALER_OPEN ? linger_ms : 0);
    zmq_close(dialer->socket);
    if (dialer->monitor != NULL)
        zmq_close(dialer->monitor);
    zmq_msg_close(&dialer->frame);
    outbox_clear(&dialer->outbox);
    *dialer = (struct dialer){0};
}
