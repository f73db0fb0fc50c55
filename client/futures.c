/* The client's record of each future, and waiting for them. */
#include "client/client.h"

#include <inttypes.h>
#include <string.h>

#define TASK_BITS (((uint64_t)1 << 40) - 1)

struct future *future_new(copse_client *client, uint32_t window_bytes, bool is_value) {
    struct future *future = NEW(struct future);
    *future = (struct future){
        .task = ++client->last_task, .window_bytes = window_bytes, .is_value = is_value};
    id_map_put(&client->futures, future->task, future);
    client->unfinished++;
    client->unfinished_bytes += window_bytes;
    client->awaited += !is_value;
    return future;
}

copse_future future_handle(const copse_client *client, const struct future *future) {
    return client->brand | future->task;
}

struct future *future_find(const copse_client *client, copse_future handle, struct error *error) {
    uint64_t task = handle & TASK_BITS;
    struct future *future = id_map_get(&client->futures, task);
    if ((handle & ~TASK_BITS) != client->brand || task == 0 || task > client->last_task)
        error_set(error, ERROR_USAGE, "%#" PRIx64 " is not a future of this connection", handle);
    else if (future == NULL || future->released)
        error_set(error, ERROR_USAGE, "the future of task %" PRIu64 " has been released", task);
    else
        return future;
    return NULL;
}

static void future_free(copse_client *client, struct future *future) {
    list_include(&client->finished, &future->link, false);
    id_map_take(&client->futures, future->task);
    download_drop(client, future);
    free(future->data);
    free(future);
}

static void leave_window(copse_client *client, struct future *future) {
    future->finished = true;
    client->unfinished--;
    client->unfinished_bytes -= future->window_bytes;
    client->awaited -= !future->is_value && !future->released;
    client->ever_finished++;
}

void future_withdraw(copse_client *client, struct future *future) {
    if (!future->finished)
        leave_window(client, future);
    future_free(client, future);
}

/* An unfinished one still counts against the window until the scheduler says it has ended. */
static void give_up(copse_client *client, struct future *future) {
    client->awaited -= !future->is_value && !future->finished;
    future->released = true;
    if (future->finished)
        future_free(client, future);
}

void future_release(copse_client *client, struct future *future) {
    client_queue(client, &(struct message){MSG_RELEASE, .release = {future->task, 1}});
    give_up(client, future);
}

void futures_on_finished(copse_client *client, const struct msg_finished *finished) {
    struct future *future = id_map_get(&client->futures, finished->task);
    if (future == NULL || future->finished)
        return;
    leave_window(client, future);
    future->code = (uint8_t)finished->code;
    future->size = finished->size;
    if (finished->bytes.size == finished->size)
        future->data = xmemdup(finished->bytes.data, finished->size);
    if (client->observer != NULL)
        client->observer->on_news(client, future);
    if (future->released)
        future_free(client, future);
    else if (!future->is_value)
        list_append(&client->finished, &future->link);
}

void futures_lose_all(copse_client *client) {
    struct bytes text = bytes_of_text("the connection that it belonged to was lost");
    id_map_each (future, &client->futures, struct future) {
        if (!future->finished) {
            futures_on_finished(
                client, &(struct msg_finished){future->task, ERROR_UNAVAILABLE, text.size, text});
        } else if (future->data == NULL) {
            future->code = ERROR_UNAVAILABLE;
            future->data = xmemdup(text.data, future->size = text.size);
        }
    }
}

void futures_free(copse_client *client) {
    id_map_each (future, &client->futures, struct future) {
        download_drop(client, future);
        free(future->data);
        free(future);
    }
    id_map_free(&client->futures);
}

static bool check_futures(const copse_client *client, const copse_future *handles, size_t count,
                          struct error *error) {
    for (size_t i = 0; i < count; i++) {
        const struct future *future = future_find(client, handles[i], error);
        if (future == NULL)
            return false;
        if (future->is_plugin)
            return fail_usage(error, "a plug-in is not a future");
    }
    return true;
}

static struct future *checked(const copse_client *client, copse_future handle) {
    return id_map_get(&client->futures, handle & TASK_BITS);
}

/* Asking takes a round trip, so one who only looks is spared it. */
static bool explain_timeout(copse_client *client, const struct future *future, uint32_t timeout_ms,
                            struct error *error) {
    if (error->code != ERROR_TIMEOUT || future == NULL || future->finished)
        return false;
    struct error ignored;
    json_t *answer = timeout_ms == 0 ? NULL
                                     : client_request(client,
                                                      json_pack("{ss sI}", "ask", "explain", "task",
                                                                (json_int_t)future->task),
                                                      &ignored);
    const char *reason = json_get_text(answer, "reason");
    error_set(error, ERROR_TIMEOUT, "timed out: task %" PRIu64 " %s", future->task,
              reason ? reason : "has not ended");
    json_decref(answer);
    return false;
}

static bool await_one(copse_client *client, const struct future *future, uint32_t timeout_ms,
                      uint64_t deadline_ms, struct error *error) {
    while (!future->finished)
        if (!client_await(client, deadline_ms, error))
            return explain_timeout(client, future, timeout_ms, error);
    return true;
}

copse_status copse_gather(copse_client *client, const copse_future *futures, size_t count,
                          uint32_t timeout_ms, copse_bytes *results, copse_error *error) {
    struct error cause;
    uint64_t deadline_ms = deadline_after(timeout_ms);
    bool ok = check_futures(client, futures, count, &cause);
    for (size_t i = 0; ok && i < count; i++) {
        struct future *future = checked(client, futures[i]);
        ok = await_one(client, future, timeout_ms, deadline_ms, &cause) &&
             future_fetch(client, future, deadline_ms, &cause);
        results[i] = (copse_bytes){ok ? future->data : NULL, ok ? future->size : 0};
    }
    return client_result(ok, &cause, error);
}

copse_status copse_wait_all(copse_client *client, const copse_future *futures, size_t count,
                            uint32_t timeout_ms, copse_error *error) {
    struct error cause;
    uint64_t deadline_ms = deadline_after(timeout_ms);
    bool ok = check_futures(client, futures, count, &cause);
    for (size_t i = 0; ok && i < count; i++)
        ok = await_one(client, checked(client, futures[i]), timeout_ms, deadline_ms, &cause);
    for (size_t i = 0; ok && i < count; i++) {
        struct future *future = checked(client, futures[i]);
        ok = future->code == ERROR_NONE || future_fetch(client, future, deadline_ms, &cause);
    }
    return client_result(ok, &cause, error);
}

static bool find_finished(const copse_client *client, const copse_future *futures, size_t count,
                          size_t *index) {
    for (*index = 0; *index < count; ++*index)
        if (checked(client, futures[*index])->finished)
            return true;
    return false;
}

copse_status copse_wait_any(copse_client *client, const copse_future *futures, size_t count,
                            uint32_t timeout_ms, size_t *index, copse_error *error) {
    struct error cause;
    uint64_t deadline_ms = deadline_after(timeout_ms);
    bool ok = count > 0 ? check_futures(client, futures, count, &cause)
                        : fail_usage(&cause, "there is no future to wait for");
    while (ok && !find_finished(client, futures, count, index))
        for (uint64_t seen = client->ever_finished; ok && seen == client->ever_finished;)
            ok = client_await(client, deadline_ms, &cause) ||
                 explain_timeout(client, checked(client, futures[0]), timeout_ms, &cause);
    return client_result(ok, &cause, error);
}

static const struct future *oldest_awaited(copse_client *client) {
    for (; client->oldest_awaited <= client->last_task; client->oldest_awaited++) {
        const struct future *future = id_map_get(&client->futures, client->oldest_awaited);
        if (future != NULL && !future->finished && !future->released)
            return future;
    }
    return NULL;
}

copse_status copse_next_finished(copse_client *client, uint32_t timeout_ms, copse_future *out,
                                 copse_error *error) {
    struct error cause;
    uint64_t deadline_ms = deadline_after(timeout_ms);
    bool ok = true;
    while (ok && client->finished.first == NULL && client->awaited > 0)
        ok = client_await(client, deadline_ms, &cause) ||
             explain_timeout(client, oldest_awaited(client), timeout_ms, &cause);
    struct future *future = ok ? LIST_ITEM(client->finished.first, struct future, link) : NULL;
    if (future != NULL)
        list_remove(&client->finished, &future->link);
    *out = future ? future_handle(client, future) : 0;
    return client_result(ok, &cause, error);
}

copse_status copse_cancel(copse_client *client, const copse_future *futures, size_t count,
                          copse_error *error) {
    struct error cause;
    bool ok = check_futures(client, futures, count, &cause);
    /* The last first, so that none starts on the thread that an earlier one gives up. */
    for (size_t i = count; ok && i-- > 0;)
        client_queue(client, &(struct message){MSG_CANCEL, .cancel = {futures[i] & TASK_BITS}});
    return client_result(ok && client_flush(client, &cause), &cause, error);
}

copse_status copse_release(copse_client *client, const copse_future *futures, size_t count,
                           copse_error *error) {
    enum { SPAN_MAX = 4096 };
    struct error cause;
    bool ok = check_futures(client, futures, count, &cause);
    for (size_t i = 0, span; ok && i < count; i += span) {
        for (span = 1;
             span < SPAN_MAX && i + span < count && futures[i + span] == futures[i] + span;)
            span++;
        client_queue(client,
                     &(struct message){MSG_RELEASE, .release = {futures[i] & TASK_BITS, span}});
    }
    for (size_t i = 0; ok && i < count; i++) {
        struct future *future = checked(client, futures[i]);
        if (future != NULL && !future->released)
            give_up(client, future);
    }
    return client_result(ok && client_flush(client, &cause), &cause, error);
}
