/* Incoming connections, from holders of the cluster's key who speak this version. A process has
 * at most one listener. */
#pragma once

#include "proto/address.h"
#include "proto/key.h"
#include "proto/loop.h"
#include "proto/outbox.h"

struct listener;

struct peer {
    uint64_t id;          /* never 0, never reused */
    void *state;          /* the owner's; NULL at first */
    unsigned quiet_ticks; /* since it last sent anything */
    struct outbox outbox;
    /* The listener's own: */
    struct listener *listener;
    struct link unflushed;
    uint64_t version; /* of the protocol */
    bool greeted, leaving;
};

struct listener_hooks {
    void (*message)(void *context, struct peer *peer, const struct message *message);
    /* Comes from listener_flush, after which the peer is freed. */
    void (*gone)(void *context, struct peer *peer);
};

enum { PEERS_MAX = 16384 };

/* Port 0 is replaced by the one chosen. */
struct listener *listener_open(struct loop *loop, const struct key *key, struct address *address,
                               const struct listener_hooks *hooks, void *context,
                               struct error *error);
/* What newcomers are told. */
void listener_set_welcome(struct listener *listener, struct msg_welcome welcome);
struct peer *listener_find(struct listener *listener, uint64_t peer);
/* Sends what is queued, which is also how closed connections show. Call it at each turn's end. */
void listener_flush(struct listener *listener);
/* Call it at each tick. */
void listener_ping(struct listener *listener);
/* Calls `gone` for every peer. Accepts NULL. */
void listener_close(struct listener *listener);

void peer_send(struct peer *peer, const struct message *message);
/* Tells the peer why, and hears no more from it. */
void peer_refuse(struct peer *peer, const struct error *reason);
