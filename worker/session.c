/* After losing the scheduler a worker drops everything, and joins again as a new, empty one. */
#include "worker/worker.h"

#include "common/log.h"

enum {
    SILENCE_TICKS_MAX = 20000 / TICK_MS,
    PULSE_TICKS = 1000 / TICK_MS,
    /* One may be a scheduler caught in the middle of stopping. */
    REJECTIONS_MAX = 3,
    /* After so many, it pauses, so that many workers do not flood a tunnel. */
    BROKEN_HANDSHAKES_MAX = 8,
    MESSAGES_PER_TURN = 4096,
};

static struct address_text scheduler_address(const struct worker *worker) {
    return address_format(&worker->settings.scheduler);
}

static void quit(struct worker *worker, const struct error *error) {
    log_error("%s", error->message);
    worker->exit_status = error_exit_status(error);
    loop_stop(&worker->loop);
}

static void complain_once(struct worker *worker, const char *why) {
    if (!worker->complained)
        log_warning("waiting for the scheduler at %s: %s", scheduler_address(worker).text, why);
    worker->complained = true;
}

static void hang_up(struct worker *worker, int linger_ms) {
    for (size_t i = 0; i < COUNT_OF(worker->scheduler_watches); i++) {
        watch_close(worker->scheduler_watches[i]);
        worker->scheduler_watches[i] = NULL;
    }
    dialer_close(&worker->scheduler, linger_ms);
    if (worker->leave_by_ms != 0)
        loop_stop(&worker->loop);
    if (worker->joined)
        worker->alone_since_ms = uv_now(&worker->loop.uv);
    worker->joined = false;
    worker->inputs.size = 0;
    id_map_each (tenant, &worker->tenants, struct tenant)
        tenant_drop(worker, tenant);
    blobs_on_route_lost(&worker->store, ROUTE_SCHEDULER, "the scheduler was lost");
}

static void join(struct worker *worker) {
    const struct worker_settings *settings = &worker->settings;
    struct error error;
    if (!holdings_listen(worker, &error)) {
        quit(worker, &error);
        return;
    }
    struct address_text address = address_format(&worker->address);
    session_send(worker,
                 &(struct message){MSG_JOIN,
                                   .join = {bytes_of_text(settings->name),
                                            bytes_of_text(address.text), settings->threads,
                                            settings->memory_bytes, json_array_size(settings->gpus),
                                            bytes_of_text(settings->resources), settings->cpus_id,
                                            settings->idle_timeout_ms}});
    worker->joined = true;
    worker->complained = false;
    worker->rejections = 0;
    log_info(
        "joining the scheduler at %s as %s, with %llu threads; other workers reach this one at %s",
        scheduler_address(worker).text, settings->name, (unsigned long long)settings->threads,
        address.text);
}

static void on_refused(struct worker *worker, const struct msg_refuse *refuse) {
    struct error error;
    error_set(&error, (enum error_code)refuse->code,
              "the scheduler at %s ended the connection: %.*s", scheduler_address(worker).text,
              BYTES_ARG(refuse->text));
    if (error.code == ERROR_CANCELLED) {
        log_info("leaving: %.*s", BYTES_ARG(refuse->text));
        loop_stop(&worker->loop);
    } else if (error.code == ERROR_UNAVAILABLE) {
        log_warning("%s", error.message);
    } else {
        quit(worker, &error);
    }
    worker->pause_ticks = PULSE_TICKS;
    hang_up(worker, 0);
}

static void on_message(struct worker *worker, const struct message *message) {
    struct tenant *tenant;
    switch (message->kind) {
    case MSG_WELCOME: join(worker); break;
    case MSG_REFUSE: on_refused(worker, &message->refuse); break;
    case MSG_INPUT: message_encode(message, &worker->inputs); break;
    case MSG_RUN: runs_accept(worker, message); break;
    case MSG_STOP: dispatch_stop(worker, message->stop.run); break;
    case MSG_TELL: runs_on_tell(worker, message); break;
    case MSG_FREE: holdings_free(worker, message->free.blob); break;
    case MSG_DROP:
        tenant = id_map_get(&worker->tenants, message->drop.owner);
        if (tenant != NULL && message->drop.only_ranks)
            dispatch_evict(worker, tenant);
        else if (tenant != NULL)
            tenant_drop(worker, tenant);
        break;
    default: holdings_on_message(worker, ROUTE_SCHEDULER, message);
    }
}

static void read_messages(void *context) {
    struct worker *worker = context;
    struct dialer *dialer = &worker->scheduler;
    struct message message;
    for (int count = 0;
         dialer->socket != NULL && (count < MESSAGES_PER_TURN || dialer->unread.size > 0) &&
         dialer_receive(dialer, &message);
         count++) {
        worker->quiet_ticks = 0;
        on_message(worker, &message);
    }
}

static void read_monitor(void *context) {
    struct worker *worker = context;
    dialer_update(&worker->scheduler);
    if (worker->scheduler.state == DIALER_LOST)
        read_messages(worker);
    if (worker->scheduler.state == DIALER_LOST) {
        log_warning("lost the scheduler at %s", scheduler_address(worker).text);
        hang_up(worker, 0);
    } else if (worker->scheduler.state == DIALER_REJECTED) {
        struct error error;
        error_set(&error, ERROR_REFUSED, WRONG_KEY_FORMAT, scheduler_address(worker).text,
                  worker->key.path);
        if (++worker->rejections == REJECTIONS_MAX)
            quit(worker, &error);
        hang_up(worker, 0);
    }
}

void session_dial(struct worker *worker) {
    struct error error;
    worker->quiet_ticks = 0;
    if ((worker->listener == NULL && !key_load(worker->settings.key_file, &worker->key, &error)) ||
        !dialer_open(&worker->scheduler, worker->loop.zmq, &worker->key,
                     &worker->settings.scheduler, &error)) {
        if (error.code == ERROR_UNAVAILABLE)
            complain_once(worker, error.message);
        else
            quit(worker, &error);
        return;
    }
    worker->scheduler_watches[0] =
        watch_open(&worker->loop, worker->scheduler.socket, read_messages, worker);
    worker->scheduler_watches[1] =
        watch_open(&worker->loop, worker->scheduler.monitor, read_monitor, worker);
}

void session_send(struct worker *worker, const struct message *message) {
    if (worker->scheduler.socket != NULL)
        outbox_add(&worker->scheduler.outbox, message);
}

void session_flush(struct worker *worker) {
    if (worker->scheduler.state != DIALER_OPEN || worker->scheduler.outbox.size == 0)
        return;
    if (!dialer_flush(&worker->scheduler))
        loop_wake_within(&worker->loop, SEND_RETRY_MS);
    watch_stir(worker->scheduler_watches[0]);
}

void session_tick(struct worker *worker) {
    uint64_t alone_ms = worker->joined ? 0 : uv_now(&worker->loop.uv) - worker->alone_since_ms;
    if (worker->leave_by_ms != 0 && uv_now(&worker->loop.uv) >= worker->leave_by_ms) {
        log_warning("leaving before the jobs have handed over: --grace has run out");
        loop_stop(&worker->loop);
    } else if (worker->settings.wait_ms > 0 && alone_ms > worker->settings.wait_ms) {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE, "no scheduler answered at %s",
                  scheduler_address(worker).text);
        quit(worker, &error);
    } else if (worker->scheduler.socket == NULL) {
        if (worker->pause_ticks == 0 || --worker->pause_ticks == 0)
            session_dial(worker);
    } else if (++worker->quiet_ticks > SILENCE_TICKS_MAX ||
               worker->scheduler.state == DIALER_LOST) {
        complain_once(worker, "it has fallen silent");
        hang_up(worker, 0);
    } else if (worker->scheduler.state == DIALER_TRYING &&
               worker->scheduler.broken_handshakes >= BROKEN_HANDSHAKES_MAX) {
        complain_once(worker, "something there accepts connections, and closes them");
        worker->pause_ticks = PULSE_TICKS;
        hang_up(worker, 0);
    } else if (!worker->joined && alone_ms > 2000) {
        complain_once(worker, "nothing answers there yet");
    } else if (worker->joined && worker->ticks++ % PULSE_TICKS == 0) {
        session_send(worker, &(struct message){MSG_PULSE, .pulse = gauges_read(worker)});
    }
}

void session_drain(struct worker *worker) {
    log_info("draining");
    worker->leave_by_ms = uv_now(&worker->loop.uv) + worker->settings.grace_ms;
    session_send(worker, &(struct message){MSG_DRAIN, .drain = {worker->settings.grace_ms}});
}

void session_leave(struct worker *worker) {
    worker->leave_by_ms = 0;
    session_send(worker,
                 &(struct message){
                     MSG_REFUSE, .refuse = {ERROR_UNAVAILABLE, bytes_of_text("it was shut down")}});
    session_flush(worker);
    hang_up(worker, 500);
}
