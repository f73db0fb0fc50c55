#include "proto/loop.h"

#include "common/alloc.h"
#include "common/output.h"
#include "proto/limits.h"
#include "proto/socket.h"

#include <sys/resource.h>

struct watch {
    uv_poll_t poll;
    struct loop *loop;
    struct link stirred;
    void *socket; /* NULL once closed */
    void (*read)(void *);
    void *context;
};

static void on_idle(uv_idle_t *idle) {
    (void)idle;
}

static void on_alarm(uv_timer_t *timer) {
    (void)timer;
}

static void take_turn(uv_prepare_t *prepare) {
    struct loop *loop = prepare->data;
    /* A closed watch stays in the list, and in memory, until its close callback. */
    for (struct link *at = loop->stirred.first; at != NULL; at = at->next) {
        struct watch *watch = LIST_ITEM(at, struct watch, stirred);
        if (watch->socket != NULL)
            watch->read(watch->context);
    }
    loop->hooks->end_turn(loop->context);
    /* ZMQ_FD signals edges only, so ask each socket that was used whether input is left. */
    list_each (watch, &loop->stirred, struct watch, stirred)
        if (watch->socket == NULL || !socket_has_input(watch->socket))
            list_remove(&loop->stirred, &watch->stirred);
    if (loop->stirred.first != NULL)
        uv_idle_start(&loop->stay_awake, on_idle);
    else
        uv_idle_stop(&loop->stay_awake);
}

static void on_tick(uv_timer_t *timer) {
    struct loop *loop = timer->data;
    loop->hooks->tick(loop->context);
}

static void on_signal(uv_signal_t *handle, int number) {
    struct loop *loop = handle->data;
    loop->hooks->signal(loop->context, number);
}

/* Each connection and each child takes descriptors, and the usual soft limit is only 1,024. */
static void allow_all_descriptors(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

void loop_open(struct loop *loop, const struct loop_hooks *hooks, void *context) {
    output_open();
    allow_all_descriptors();
    *loop = (struct loop){.zmq = zmq_ctx_new(), .hooks = hooks, .context = context};
    zmq_ctx_set(loop->zmq, ZMQ_MAX_SOCKETS, 8192);
    uv_loop_init(&loop->uv);
    uv_prepare_init(&loop->uv, &loop->before_sleep);
    uv_idle_init(&loop->uv, &loop->stay_awake);
    uv_timer_init(&loop->uv, &loop->ticker);
    uv_timer_init(&loop->uv, &loop->alarm);
    loop->before_sleep.data = loop->ticker.data = loop;
    uv_prepare_start(&loop->before_sleep, take_turn);
    uv_timer_start(&loop->ticker, on_tick, TICK_MS, TICK_MS);
    for (size_t i = 0; i < COUNT_OF(loop->signals); i++) {
        uv_signal_init(&loop->uv, &loop->signals[i]);
        loop->signals[i].data = loop;
        uv_signal_start(&loop->signals[i], on_signal, i == 0 ? SIGTERM : SIGINT);
    }
}

void loop_run(struct loop *loop) {
    uv_run(&loop->uv, UV_RUN_DEFAULT);
}

void loop_stop(struct loop *loop) {
    uv_stop(&loop->uv);
}

void loop_wake_within(struct loop *loop, uint64_t delay_ms) {
    if (!uv_is_active((uv_handle_t *)&loop->alarm) || uv_timer_get_due_in(&loop->alarm) > delay_ms)
        uv_timer_start(&loop->alarm, on_alarm, delay_ms, 0);
}

void loop_close(struct loop *loop) {
    void *handles[] = {&loop->before_sleep, &loop->stay_awake, &loop->ticker,
                       &loop->alarm,        &loop->signals[0], &loop->signals[1]};
    for (size_t i = 0; i < COUNT_OF(handles); i++)
        uv_close(handles[i], NULL);
    /* A second signal must not cut the clean-up short. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
    context_close(loop->zmq);
}

void watch_stir(struct watch *watch) {
    list_include(&watch->loop->stirred, &watch->stirred, true);
}

static void on_doorbell(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    watch_stir(poll->data);
}

struct watch *watch_open(struct loop *loop, void *socket, void (*read)(void *), void *context) {
    struct watch *watch = NEW(struct watch);
    *watch = (struct watch){.loop = loop, .socket = socket, .read = read, .context = context};
    int fd = -1;
    zmq_getsockopt(socket, ZMQ_FD, &fd, &(size_t){sizeof(fd)});
    uv_poll_init(&loop->uv, &watch->poll, fd);
    watch->poll.data = watch;
    uv_poll_start(&watch->poll, UV_READABLE, on_doorbell);
    watch_stir(watch);
    return watch;
}

static void on_closed(uv_handle_t *handle) {
    struct watch *watch = handle->data;
    list_include(&watch->loop->stirred, &watch->stirred, false);
    free(watch);
}

void watch_close(struct watch *watch) {
    if (watch == NULL)
        return;
    watch->socket = NULL;
    uv_close((uv_handle_t *)&watch->poll, on_closed);
}
