/* A daemon's event loop: libuv, driving ZeroMQ sockets.
 *
 * Each turn reads the sockets that have input, then calls `end_turn` once, where the daemon acts
 * on all it has heard and flushes its outboxes. */
#pragma once

#include "common/error.h"
#include "common/list.h"

#include <uv.h>

struct loop_hooks {
    void (*end_turn)(void *context);
    void (*tick)(void *context);               /* every TICK_MS */
    void (*signal)(void *context, int number); /* SIGTERM or SIGINT */
};

struct loop {
    uv_loop_t uv;
    void *zmq;
    const struct loop_hooks *hooks;
    void *context;
    struct list stirred; /* watches to look at before sleeping */
    uv_prepare_t before_sleep;
    uv_idle_t stay_awake;
    uv_timer_t ticker, alarm;
    uv_signal_t signals[2];
};

void loop_open(struct loop *loop, const struct loop_hooks *hooks, void *context);
/* Returns after loop_stop. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);
/* Has another turn taken within `delay_ms`, even if nothing happens. */
void loop_wake_within(struct loop *loop, uint64_t delay_ms);
/* Calls no more hooks, and waits for the work and the handles that remain. */
void loop_close(struct loop *loop);

struct watch;
/* `read` should take a bounded share of the input; it is called again while there is more. */
struct watch *watch_open(struct loop *loop, void *socket, void (*read)(void *), void *context);
/* Call after any use of the socket outside `read`, which can swallow its wake-up. */
void watch_stir(struct watch *watch);
/* Call before closing the socket. Accepts NULL. */
void watch_close(struct watch *watch);
