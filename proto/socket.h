/* What both ends of a connection do alike with ZeroMQ. */
#pragma once

#include "proto/address.h"
#include "proto/key.h"

#include <zmq.h>

/* A socket with Copse's limits that never lingers, or NULL. */
void *socket_open(void *context, int type, struct error *error);
void socket_set(void *socket, int option, int value);
/* Calls zmq_bind or zmq_connect. */
bool socket_attach(void *socket, int (*attach)(void *, const char *),
                   const struct address *address);
/* Fills an initialised `frame` without waiting. */
bool socket_receive(void *socket, zmq_msg_t *frame);
bool socket_has_input(void *socket);
/* Waits for every socket to be closed and done lingering. Accepts NULL. */
void context_close(void *context);
