#include "proto/listener.h"

#include "common/alloc.h"
#include "common/id_map.h"
#include "common/log.h"
#include "common/version.h"
#include "proto/socket.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    FRAMES_PER_TURN = 256,
    BYTES_PER_TURN = 256 * KIB,
    QUEUED_FRAMES_MAX = 256,
    BACKLOG_BYTES_MAX = 512 * MIB,
    /* ZeroMQ names each connection by a zero byte and a 32-bit count. */
    ROUTE_BYTES = 5,
    /* Left for the daemon's own files and sockets. */
    DESCRIPTORS_KEPT = 40,
};

struct listener {
    struct loop *loop;
    void *socket, *gatekeeper;
    struct watch *watch, *gatekeeper_watch;
    uint8_t public_key[32];
    struct id_map peers;
    struct list unflushed;
    uint64_t ticks;
    size_t greeted, greeted_max;
    struct msg_welcome welcome;
    const struct listener_hooks *hooks;
    void *context;
};

/* ZAP (RFC 27). Without this, CURVE would admit anyone who knows the key's public half. */
static void answer_handshakes(void *context) {
    enum { VERSION, REQUEST, CLIENT_KEY = 6, PARTS };
    struct listener *listener = context;
    zmq_msg_t parts[PARTS];
    for (int i = 0; i < PARTS; i++)
        zmq_msg_init(&parts[i]);
    while (socket_receive(listener->gatekeeper, &parts[VERSION])) {
        int count = 1;
        while (count < PARTS && zmq_msg_more(&parts[count - 1]))
            socket_receive(listener->gatekeeper, &parts[count++]);
        bool known = count == PARTS &&
                     zmq_msg_size(&parts[CLIENT_KEY]) == sizeof(listener->public_key) &&
                     memcmp(zmq_msg_data(&parts[CLIENT_KEY]), listener->public_key,
                            sizeof(listener->public_key)) == 0;
        zmq_send(listener->gatekeeper, "1.0", 3, ZMQ_SNDMORE);
        zmq_msg_send(&parts[REQUEST], listener->gatekeeper, ZMQ_SNDMORE);
        zmq_send(listener->gatekeeper, known ? "200" : "400", 3, ZMQ_SNDMORE);
        for (int empty = 3; empty > 0; empty--)
            zmq_send(listener->gatekeeper, "", 0, empty > 1 ? ZMQ_SNDMORE : 0);
    }
    for (int i = 0; i < PARTS; i++)
        zmq_msg_close(&parts[i]);
}

void peer_send(struct peer *peer, const struct message *message) {
    if (peer->leaving)
        return;
    outbox_add(&peer->outbox, message);
    if (peer->outbox.size > BACKLOG_BYTES_MAX) {
        log_warning("dropping a connection that asks for much and reads nothing");
        peer->leaving = true;
    }
    list_include(&peer->listener->unflushed, &peer->unflushed, true);
}

void peer_refuse(struct peer *peer, const struct error *reason) {
    peer_send(peer, &(struct message){MSG_REFUSE,
                                      .refuse = {reason->code, bytes_of_text(reason->message)}});
    peer->leaving = true;
}

static bool refuse_version(uint64_t version, struct error *error) {
    return fail_as(error, ERROR_REFUSED,
                   "it is Copse %s, with protocol version %d, not %" PRIu64
                   ": use one release throughout",
                   COPSE_RELEASE, PROTOCOL_VERSION, version);
}

static bool greet(struct peer *peer, const struct message *message, struct error *error) {
    /* ZeroMQ reconnects by itself, and may go on in mid-conversation. */
    if (message->kind != MSG_HELLO)
        return fail_as(error, ERROR_UNAVAILABLE, "the connection was broken off");
    peer->version = message->hello.version;
    if (peer->version < CLIENT_PROTOCOL_VERSION_MIN || peer->version > PROTOCOL_VERSION)
        return refuse_version(peer->version, error);
    struct listener *listener = peer->listener;
    if (listener->greeted >= listener->greeted_max)
        return fail_as(error, ERROR_UNAVAILABLE, "it has its limit of %zu connections%s",
                       listener->greeted_max,
                       listener->greeted_max < PEERS_MAX ? "; start it with a higher `ulimit -n`"
                                                         : "");
    listener->greeted++;
    peer->greeted = true;
    peer_send(peer, &(struct message){MSG_WELCOME, .welcome = peer->listener->welcome});
    return true;
}

static void read_frame(struct listener *listener, uint64_t id, struct bytes frame) {
    struct peer *peer = listener_find(listener, id);
    if (peer == NULL) {
        peer = NEW(struct peer);
        *peer = (struct peer){.id = id, .listener = listener};
        id_map_put(&listener->peers, id, peer);
    }
    peer->quiet_ticks = 0;
    while (frame.size > 0 && !peer->leaving) {
        struct message message;
        struct error error;
        if (!message_decode(&frame, &message, &error)) {
            /* An earlier release's worker shows itself by a `join` that lacks a field. */
            if (peer->greeted && peer->version != PROTOCOL_VERSION)
                refuse_version(peer->version, &error);
            log_warning("dropping a connection: %s", error.message);
            peer_refuse(peer, &error);
        } else if (peer->greeted) {
            listener->hooks->message(listener->context, peer, &message);
        } else if (!greet(peer, &message, &error)) {
            peer_refuse(peer, &error);
        }
    }
}

static uint64_t id_of_route(const uint8_t *route) {
    return 1 + ((uint64_t)route[1] << 24 | (uint64_t)route[2] << 16 | (uint64_t)route[3] << 8 |
                route[4]);
}

static void read_frames(void *context) {
    struct listener *listener = context;
    zmq_msg_t part;
    zmq_msg_init(&part);
    size_t size = 0;
    for (int i = 0;
         i < FRAMES_PER_TURN && size < BYTES_PER_TURN && socket_receive(listener->socket, &part);
         i++) {
        const uint8_t *route = zmq_msg_data(&part);
        /* A peer that names itself could pass for an earlier connection. */
        uint64_t id = zmq_msg_size(&part) == ROUTE_BYTES && route[0] == 0 ? id_of_route(route) : 0;
        while (zmq_msg_more(&part) && socket_receive(listener->socket, &part)) {
            size += zmq_msg_size(&part);
            if (id != 0)
                read_frame(listener, id, (struct bytes){zmq_msg_data(&part), zmq_msg_size(&part)});
        }
    }
    zmq_msg_close(&part);
}

static bool bind_sockets(struct listener *listener, const struct key *key, struct address *address,
                         struct error *error) {
    void *socket = listener->socket;
    socket_set(socket, ZMQ_CURVE_SERVER, 1);
    zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, key->secret_half, sizeof(key->secret_half));
    socket_set(socket, ZMQ_ROUTER_MANDATORY, 1);
    socket_set(socket, ZMQ_BACKLOG, 4096);
    socket_set(socket, ZMQ_RCVHWM, QUEUED_FRAMES_MAX);
    socket_set(socket, ZMQ_SNDHWM, QUEUED_FRAMES_MAX);
    char endpoint[sizeof(struct address_text)];
    if (zmq_bind(listener->gatekeeper, "inproc://zeromq.zap.01") != 0 ||
        !socket_attach(socket, zmq_bind, address) ||
        zmq_getsockopt(socket, ZMQ_LAST_ENDPOINT, endpoint, &(size_t){sizeof(endpoint)}) != 0)
        return fail_errno(error, "cannot listen on %s", address_format(address).text);
    return address_parse(strrchr(endpoint, ':'), address, error);
}

static size_t connections_allowed(void) {
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    return MIN(limit.rlim_cur - MIN(DESCRIPTORS_KEPT, limit.rlim_cur * 3 / 4), PEERS_MAX);
}

struct listener *listener_open(struct loop *loop, const struct key *key, struct address *address,
                               const struct listener_hooks *hooks, void *context,
                               struct error *error) {
    struct listener *listener = NEW(struct listener);
    *listener = (struct listener){
        .loop = loop, .greeted_max = connections_allowed(), .hooks = hooks, .context = context};
    memcpy(listener->public_key, key->public_half, sizeof(listener->public_key));
    if ((listener->gatekeeper = socket_open(loop->zmq, ZMQ_REP, error)) == NULL ||
        (listener->socket = socket_open(loop->zmq, ZMQ_ROUTER, error)) == NULL ||
        !bind_sockets(listener, key, address, error)) {
        listener_close(listener);
        return NULL;
    }
    listener->gatekeeper_watch =
        watch_open(loop, listener->gatekeeper, answer_handshakes, listener);
    listener->watch = watch_open(loop, listener->socket, read_frames, listener);
    return listener;
}

void listener_set_welcome(struct listener *listener, struct msg_welcome welcome) {
    listener->welcome = welcome;
}

struct peer *listener_find(struct listener *listener, uint64_t peer) {
    return id_map_get(&listener->peers, peer);
}

static void forget(struct listener *listener, struct peer *peer) {
    peer->leaving = true;
    listener->greeted -= peer->greeted;
    id_map_take(&listener->peers, peer->id);
    listener->hooks->gone(listener->context, peer);
    list_include(&listener->unflushed, &peer->unflushed, false);
    outbox_clear(&peer->outbox);
    free(peer);
}

void listener_flush(struct listener *listener) {
    list_each (peer, &listener->unflushed, struct peer, unflushed) {
        uint64_t count = peer->id - 1;
        uint8_t route[ROUTE_BYTES] = {0, count >> 24, count >> 16, count >> 8, count};
        int outcome =
            outbox_send(&peer->outbox, listener->socket, (struct bytes){route, sizeof(route)});
        watch_stir(listener->watch);
        if (outcome == EHOSTUNREACH || peer->leaving) {
            forget(listener, peer);
            loop_wake_within(listener->loop, 0);
        } else if (outcome == EAGAIN) {
            loop_wake_within(listener->loop, SEND_RETRY_MS);
        } else {
            list_remove(&listener->unflushed, &peer->unflushed);
        }
    }
}

void listener_ping(struct listener *listener) {
    listener->ticks++;
    id_map_each (peer, &listener->peers, struct peer) {
        peer->quiet_ticks++;
        /* Every other tick: often enough to notice a closed connection within a second. */
        if (peer->outbox.size == 0 && (listener->ticks + peer->id) % 2 == 0)
            peer_send(peer, &(struct message){MSG_PING, .ping = {listener->ticks}});
    }
}

void listener_close(struct listener *listener) {
    if (listener == NULL)
        return;
    id_map_each (peer, &listener->peers, struct peer)
        forget(listener, peer);
    id_map_free(&listener->peers);
    watch_close(listener->watch);
    watch_close(listener->gatekeeper_watch);
    if (listener->socket != NULL) {
        socket_set(listener->socket, ZMQ_LINGER, 200);
        zmq_close(listener->socket);
    }
    if (listener->gatekeeper != NULL)
        zmq_close(listener->gatekeeper);
    free(listener);
}
