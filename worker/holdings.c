#include "worker/worker.h"

#include <unistd.h>

enum {
    CONNECT_TICKS_MAX = 4000 / TICK_MS,
    HEARD_TICKS = 2000 / TICK_MS,
    IDLE_TICKS_MAX = 30000 / TICK_MS,
    /* Past so many connections, fetching a parcel closes those that nothing is fetched over. */
    SOURCES_KEPT_MAX = 16,
};

/* Routes above this are connections made from here; those below, the listener's peers. */
#define ROUTE_FIRST_SOURCE ((uint64_t)1 << 40)

/* A worker that this one fetches from. */
struct source {
    struct link link;
    struct worker *worker;
    uint64_t route;
    char *address;
    struct dialer dialer;
    struct watch *watches[2];
    unsigned quiet_ticks; /* since it was last used */
    unsigned heard_ticks; /* left until what it last sent is too long ago */
};

static struct source *find_source(struct worker *worker, uint64_t route) {
    list_each (source, &worker->sources, struct source, link)
        if (source->route == route)
            return source;
    return NULL;
}

static void read_source(void *context) {
    struct source *source = context;
    struct message message;
    dialer_update(&source->dialer);
    while (dialer_receive(&source->dialer, &message)) {
        source->heard_ticks = HEARD_TICKS;
        if (message.kind == MSG_REFUSE)
            source->dialer.state = DIALER_LOST;
        if (message.kind == MSG_CHUNK)
            blobs_on_chunk(&source->worker->store, source->route, &message.chunk);
    }
    watch_stir(source->watches[0]);
}

static struct source *source_for(struct worker *worker, struct bytes address_text) {
    list_each (source, &worker->sources, struct source, link)
        if (bytes_equal(bytes_of_text(source->address), address_text))
            return source;
    struct source *source = NEW(struct source);
    *source = (struct source){.worker = worker,
                              .route = ROUTE_FIRST_SOURCE + ++worker->serial,
                              .address = bytes_to_text(address_text)};
    list_append(&worker->sources, &source->link);
    struct address address = {0};
    struct error error;
    if (address_parse(source->address, &address, &error) &&
        dialer_open(&source->dialer, worker->loop.zmq, &worker->key, &address, &error)) {
        source->watches[0] = watch_open(&worker->loop, source->dialer.socket, read_source, source);
        source->watches[1] = watch_open(&worker->loop, source->dialer.monitor, read_source, source);
    } else {
        source->dialer.state = DIALER_LOST;
    }
    return source;
}

static void close_source(struct worker *worker, struct source *source) {
    list_remove(&worker->sources, &source->link);
    char *why = xasprintf("the worker at %s cannot be reached", source->address);
    blobs_on_route_lost(&worker->store, source->route, why);
    free(why);
    watch_close(source->watches[0]);
    watch_close(source->watches[1]);
    outbox_clear(&source->dialer.outbox);
    dialer_close(&source->dialer, 0);
    free(source->address);
    free(source);
}

static void send_on_route(void *context, uint64_t route, const struct message *message) {
    struct worker *worker = context;
    struct source *source;
    struct peer *peer;
    if (route == ROUTE_SCHEDULER) {
        session_send(worker, message);
    } else if (route > ROUTE_FIRST_SOURCE && (source = find_source(worker, route)) != NULL) {
        outbox_add(&source->dialer.outbox, message);
        if (source->dialer.state == DIALER_OPEN)
            source->quiet_ticks = 0;
    } else if (worker->listener != NULL &&
               (peer = listener_find(worker->listener, route)) != NULL) {
        peer_send(peer, message);
    }
}

static void on_pulled(void *context, struct blob *blob, void *waiter, const struct error *error) {
    (void)waiter;
    struct worker *worker = context;
    if (blob->id & BLOB_PARCEL) {
        parcels_on_pulled(worker, blob, error);
        return;
    }
    if (error != NULL && id_map_get(&worker->blobs, blob->id) == blob)
        holdings_free(worker, blob->id);
    runs_on_fetched(worker, blob, error);
}

void holdings_open(struct worker *worker) {
    static const struct blob_hooks hooks = {send_on_route, on_pulled};
    /* The rest of the memory is for tasks. */
    worker->store = (struct blob_store){&worker->loop, worker->scratch.path,
                                        worker->settings.memory_bytes / 4, &hooks, worker};
}

void holdings_on_message(struct worker *worker, uint64_t route, const struct message *message) {
    if (message->kind == MSG_GET)
        blob_serve(&worker->store, id_map_get(&worker->blobs, message->get.blob), route,
                   &message->get);
    else if (message->kind == MSG_CHUNK)
        blobs_on_chunk(&worker->store, route, &message->chunk);
}

static void on_peer_message(void *context, struct peer *peer, const struct message *message) {
    holdings_on_message(context, peer->id, message);
}

static void on_peer_gone(void *context, struct peer *peer) {
    (void)context, (void)peer;
}

bool holdings_listen(struct worker *worker, struct error *error) {
    static const struct listener_hooks hooks = {on_peer_message, on_peer_gone};
    if (worker->listener != NULL)
        return true;
    struct address *address = &worker->address;
    const char *local_host = worker->scheduler.local_host;
    *address = worker->settings.listen;
    /* Another name for this machine may stand for any of its addresses. */
    if (address->host[0] == '\0')
        snprintf(address->host, sizeof(address->host), "%s",
                 worker->settings.advertise == NULL ? local_host
                 : strchr(local_host, ':')          ? "::"
                                                    : "0.0.0.0");
    if (address->port == 0 && !ports_find_free(worker->settings.ports, address->host,
                                               (double)(getpid() % 64) / 64, &address->port, error))
        return false;
    worker->listener = listener_open(&worker->loop, &worker->key, address, &hooks, worker, error);
    if (host_is_wildcard(address->host))
        snprintf(address->host, sizeof(address->host), "%s", local_host);
    return worker->listener != NULL && (worker->settings.advertise == NULL ||
                                        address_parse(worker->settings.advertise, address, error));
}

void holdings_keep(struct worker *worker, const struct tenant *tenant, struct blob *blob) {
    holdings_free(worker, blob->id);
    blob->owner = tenant->id;
    id_map_put(&worker->blobs, blob->id, blob);
}

struct blob *holdings_obtain(struct worker *worker, const struct tenant *tenant, uint64_t id,
                             uint64_t size, struct bytes place) {
    struct blob *blob = id_map_get(&worker->blobs, id);
    if (blob == NULL) {
        uint64_t route = place.size > 0 ? source_for(worker, place)->route : ROUTE_SCHEDULER;
        blob = blob_pull(&worker->store, id, size, route, id, NULL);
        holdings_keep(worker, tenant, blob);
    }
    return blob_retain(blob);
}

/* A run may fetch from every other worker in turn, far faster than idle connections time out. */
static void close_oldest_sources(struct worker *worker) {
    size_t count = 0;
    for (const struct link *at = worker->sources.first; at != NULL; at = at->next)
        count++;
    list_each (source, &worker->sources, struct source, link) {
        if (count > SOURCES_KEPT_MAX && !blobs_are_pulled_over(&worker->store, source->route)) {
            close_source(worker, source);
            count--;
        }
    }
}

struct blob *holdings_pull_parcel(struct worker *worker, uint64_t id, struct bytes address) {
    struct blob *parcel =
        blob_pull_unsized(&worker->store, id, source_for(worker, address)->route, NULL);
    close_oldest_sources(worker);
    return parcel;
}

void holdings_free(struct worker *worker, uint64_t id) {
    blob_release(id_map_take(&worker->blobs, id));
}

void holdings_drop(struct worker *worker, const struct tenant *tenant) {
    id_map_each (blob, &worker->blobs, struct blob)
        if (blob->owner == tenant->id)
            holdings_free(worker, blob->id);
}

bool holdings_hear_from(struct worker *worker, struct bytes address) {
    struct source *source = source_for(worker, address);
    if (source->heard_ticks > 0)
        source->quiet_ticks = 0;
    return source->heard_ticks > 0;
}

void holdings_flush(struct worker *worker) {
    list_each (source, &worker->sources, struct source, link) {
        if (source->dialer.state > DIALER_OPEN) {
            close_source(worker, source);
            loop_wake_within(&worker->loop, 0);
        } else if (source->dialer.state == DIALER_OPEN && source->dialer.outbox.size > 0) {
            if (!dialer_flush(&source->dialer))
                loop_wake_within(&worker->loop, SEND_RETRY_MS);
            watch_stir(source->watches[0]);
        }
    }
    if (worker->listener != NULL)
        listener_flush(worker->listener);
}

void holdings_tick(struct worker *worker) {
    list_each (source, &worker->sources, struct source, link)
        source->heard_ticks -= source->heard_ticks > 0;
    list_each (source, &worker->sources, struct source, link)
        if (++source->quiet_ticks >
            (source->dialer.state == DIALER_OPEN ? IDLE_TICKS_MAX : CONNECT_TICKS_MAX))
            close_source(worker, source);
    blobs_tick(&worker->store);
    if (worker->listener != NULL)
        listener_ping(worker->listener);
}

void holdings_close(struct worker *worker) {
    list_each (source, &worker->sources, struct source, link)
        close_source(worker, source);
    listener_close(worker->listener);
    worker->listener = NULL;
    id_map_free(&worker->blobs);
}
