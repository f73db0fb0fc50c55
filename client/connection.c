#include "client/client.h"

#include "common/clock.h"
#include "common/hash.h"
#include "common/text.h"
#include "common/version.h"

#include <string.h>
#include <sys/param.h>

enum {
    SILENCE_MS_MAX = 20000,
    /* A request is answered at once, so this only bounds a fault. */
    ANSWER_MS_MAX = 120000,
};

_Static_assert((int)COPSE_WORKER_LOST == (int)ERROR_WORKER_LOST &&
                   sizeof(copse_error) == sizeof(struct error),
               "the public errors mirror the private ones");

const char *copse_version(void) {
    return COPSE_RELEASE;
}

copse_status client_result(bool ok, const struct error *error, copse_error *out) {
    if (ok)
        return COPSE_OK;
    if (out != NULL) {
        out->status = (copse_status)error->code;
        memcpy(out->message, error->message, strlen(error->message) + 1);
    }
    return (copse_status)error->code;
}

uint64_t deadline_after(uint32_t timeout_ms) {
    return timeout_ms == COPSE_FOREVER ? NO_DEADLINE : clock_ms() + timeout_ms;
}

static void take_reply(struct answer *answer, const struct msg_reply *reply) {
    if (answer->tag != reply->tag)
        return;
    buffer_append(&answer->text, reply->text.data, reply->text.size);
    answer->code = (enum error_code)reply->code;
    answer->whole = !reply->more;
}

static void lose(copse_client *client, const char *why) {
    if (client->broken.code == ERROR_NONE)
        error_set(&client->broken, ERROR_UNAVAILABLE, "lost the scheduler at %s: %s",
                  address_format(&client->address).text, why);
}

static void take_refusal(copse_client *client, const struct msg_refuse *refuse) {
    char *why = bytes_to_text(refuse->text);
    /* So says a scheduler that ZeroMQ has reached again in mid-conversation. */
    if (client->welcomed && refuse->code == ERROR_UNAVAILABLE)
        lose(client, why);
    else
        error_set(&client->broken, refuse->code ? (enum error_code)refuse->code : ERROR_REFUSED,
                  "the scheduler at %s ended the connection: %s",
                  address_format(&client->address).text, why);
    free(why);
}

static void take_message(copse_client *client, const struct message *message) {
    switch (message->kind) {
    case MSG_WELCOME:
        client->welcomed = true;
        client->welcome = message->welcome;
        break;
    case MSG_PING:
        /* A connection that is cut as soon as it is made does not renew the client's patience. */
        if (++client->pings == 2)
            client->lost_ms = 0;
        break;
    case MSG_REFUSE: take_refusal(client, &message->refuse); break;
    case MSG_FINISHED: futures_on_finished(client, &message->finished); break;
    case MSG_REPLY:
        take_reply(&client->answer, &message->reply);
        take_reply(&client->events, &message->reply);
        break;
    case MSG_GET: uploads_on_get(client, &message->get); break;
    case MSG_CHUNK: downloads_on_chunk(client, &message->chunk); break;
    case MSG_NOTE:
        if (client->observer != NULL)
            client->observer->on_note(client, &message->note);
        break;
    default: break;
    }
}

static bool check_connection(const copse_client *client, struct error *error) {
    if (client->broken.code != ERROR_NONE)
        *error = client->broken;
    return client->broken.code == ERROR_NONE;
}

static bool take_messages(copse_client *client) {
    struct message message;
    bool any = false;
    for (; client->broken.code == ERROR_NONE && dialer_receive(&client->dialer, &message);
         any = true)
        take_message(client, &message);
    return any;
}

static void look_at_monitor(copse_client *client) {
    dialer_update(&client->dialer);
    /* Where the key has worked before, this is a scheduler dying in mid-handshake. */
    if (client->dialer.state == DIALER_REJECTED && client->lost_ms != 0)
        lose(client, "it broke off the handshake");
    else if (client->dialer.state == DIALER_REJECTED)
        error_set(&client->broken, ERROR_REFUSED, WRONG_KEY_FORMAT,
                  address_format(&client->address).text, client->key.path);
    /* Its last words may say why. */
    if (client->dialer.state == DIALER_LOST && !take_messages(client))
        lose(client, "the connection closed");
}

bool client_read(copse_client *client, struct error *error) {
    take_messages(client);
    return check_connection(client, error);
}

/* Returns whether any message came. */
static bool poll_once(copse_client *client, uint64_t wait_ms) {
    struct dialer *dialer = &client->dialer;
    uint64_t next_request_ms = downloads_ask(client);
    wait_ms = MIN(wait_ms, next_request_ms);
    bool is_held_up = !dialer_flush(dialer) && dialer->state == DIALER_OPEN;
    zmq_pollitem_t items[] = {
        {dialer->socket, 0, is_held_up ? ZMQ_POLLIN | ZMQ_POLLOUT : ZMQ_POLLIN},
        {dialer->monitor, 0, ZMQ_POLLIN}};
    uint64_t began_ms = clock_ms();
    if (client->observer != NULL)
        client->observer->wait(client, items, COUNT_OF(items), (long)wait_ms);
    else
        zmq_poll(items, COUNT_OF(items), (long)wait_ms);
    bool any = take_messages(client);
    if (items[1].revents != 0 || dialer->state == DIALER_LOST)
        look_at_monitor(client);
    /* Silence counts only while this process was listening, not while it was stopped. */
    client->silent_ms = any ? 0 : client->silent_ms + MIN(clock_ms() - began_ms, wait_ms);
    if (client->welcomed && client->silent_ms > SILENCE_MS_MAX)
        lose(client, "it has fallen silent");
    return any;
}

bool client_await(copse_client *client, uint64_t deadline_ms, struct error *error) {
    if (!check_connection(client, error))
        return false;
    uint64_t now_ms = clock_ms();
    bool is_late = now_ms >= deadline_ms;
    /* One look after the deadline, so that a timeout of 0 sees what has arrived. */
    bool gives_up = is_late && client->last_look_ms == deadline_ms;
    client->last_look_ms = is_late && !gives_up ? deadline_ms : 0;
    if (gives_up)
        return fail_as(error, ERROR_TIMEOUT, "timed out");
    return poll_once(client, is_late ? 0 : MIN(deadline_ms - now_ms, TICK_MS)) ||
           check_connection(client, error);
}

void client_queue(copse_client *client, const struct message *message) {
    if (client->welcomed && client->broken.code == ERROR_NONE)
        outbox_add(&client->dialer.outbox, message);
}

bool client_flush(copse_client *client, struct error *error) {
    if (!client->welcomed && client->broken.code == ERROR_NONE) {
        *error = client->loss;
        return false;
    }
    while (check_connection(client, error) && !dialer_flush(&client->dialer))
        poll_once(client, TICK_MS);
    return check_connection(client, error);
}

bool client_queue_request(copse_client *client, json_t *request, struct answer *answer,
                          struct error *error) {
    struct buffer text = {0};
    json_write(&text, request);
    json_decref(request);
    *answer = (struct answer){.tag = ++client->last_tag,
                              .text = {answer->text.data, 0, answer->text.capacity}};
    bool fits = text.size <= DOCUMENT_BYTES_MAX;
    if (fits)
        client_queue(client,
                     &(struct message){MSG_REQUEST, .request = {answer->tag, buffer_bytes(&text)}});
    buffer_free(&text);
    if (!fits)
        return fail_usage(error,
                          "the job's options are past the limit of %s: name folders or globs "
                          "instead of many files",
                          format_bytes(DOCUMENT_BYTES_MAX).text);
    return true;
}

bool client_ask(copse_client *client, json_t *request, struct answer *answer, struct error *error) {
    return client_queue_request(client, request, answer, error) && client_flush(client, error);
}

json_t *answer_take(struct answer *answer, struct error *error) {
    answer->tag = 0;
    if (answer->code == ERROR_NONE)
        return json_from_bytes(buffer_bytes(&answer->text), error);
    error_set(error, answer->code, "%s", buffer_text(&answer->text));
    return NULL;
}

json_t *client_request(copse_client *client, json_t *request, struct error *error) {
    uint64_t deadline_ms = deadline_after(ANSWER_MS_MAX);
    bool ok = client_ask(client, request, &client->answer, error);
    while (ok && !client->answer.whole)
        ok = client_await(client, deadline_ms, error);
    return ok ? answer_take(&client->answer, error) : NULL;
}

json_t *client_insist(copse_client *client, json_t *request, struct error *error) {
    json_t *answer;
    do
        answer = client_mend(client, NO_DEADLINE, error)
                     ? client_request(client, json_incref(request), error)
                     : NULL;
    while (answer == NULL && client_may_retry(client));
    json_decref(request);
    return answer;
}

bool client_dial(copse_client *client, struct error *error) {
    struct address numeric = client->address;
    client->dialled_ms = clock_ms();
    /* ZeroMQ would retry a misspelt name without a word. */
    if (!address_resolve(&numeric, error))
        return fail_in(error, "no scheduler at %s", address_format(&client->address).text);
    return dialer_open(&client->dialer, client->zmq, &client->key, &numeric, error);
}

static bool open_connection(copse_client *client, const char *key_file, uint64_t deadline_ms,
                            struct error *error) {
    struct address_text shown = address_format(&client->address);
    if (!key_load(key_file, &client->key, error))
        return error->code == ERROR_UNAVAILABLE &&
               fail_in(error, "no scheduler can be reached at %s", shown.text);
    bool ok = client_dial(client, error);
    while (ok && !client->welcomed)
        ok = client_await(client, deadline_ms, error);
    if (!ok && error->code == ERROR_TIMEOUT)
        error_set(error, ERROR_UNAVAILABLE,
                  "no scheduler answers at %s: start copse-scheduler, or correct the address",
                  shown.text);
    client->identity = client->welcome.identity;
    return ok;
}

copse_status copse_connect(const char *address, const char *key_file, uint32_t timeout_ms,
                           copse_client **out, copse_error *error) {
    struct error cause;
    copse_client *client = NEW(copse_client);
    client->zmq = zmq_ctx_new();
    client->brand = hash_u64(clock_ns() ^ (uintptr_t)client) << 40 | (uint64_t)1 << 63;
    bool ok = address_of_scheduler(address, &client->address, &cause) &&
              open_connection(client, key_file, deadline_after(timeout_ms), &cause);
    if (!ok)
        copse_close(client);
    *out = ok ? client : NULL;
    return client_result(ok, &cause, error);
}

void copse_close(copse_client *client) {
    if (client == NULL)
        return;
    dialer_close(&client->dialer, 0);
    context_close(client->zmq);
    futures_free(client);
    streams_free(client);
    buffer_free(&client->answer.text);
    buffer_free(&client->events.text);
    buffer_free(&client->lent);
    free(client);
}

copse_status copse_cluster_status(copse_client *client, const char **json, copse_error *error) {
    struct error cause;
    json_t *status = client_insist(client, json_pack("{ss}", "ask", "status"), &cause);
    *json = status ? buffer_text(&client->answer.text) : NULL;
    json_decref(status);
    return client_result(*json != NULL, &cause, error);
}

static bool try_view(copse_client *client, const char *path, uint64_t deadline_ms,
                     struct error *error) {
    struct answer *answer = &client->answer;
    bool ok =
        client_mend(client, deadline_ms, error) &&
        client_ask(client,
                   json_pack("{ss so}", "ask", "view", "path", json_readable(bytes_of_text(path))),
                   answer, error);
    while (ok && !answer->whole)
        ok = client_await(client, deadline_ms, error);
    answer->tag = 0;
    return ok && (answer->code == ERROR_NONE ||
                  fail_as(error, answer->code, "%s", buffer_text(&answer->text)));
}

copse_status copse_cluster_view(copse_client *client, const char *path, uint32_t timeout_ms,
                                const char **text, copse_error *error) {
    struct error cause;
    uint64_t deadline_ms = deadline_after(timeout_ms);
    bool ok;
    do
        ok = try_view(client, path, deadline_ms, &cause);
    while (!ok && cause.code != ERROR_TIMEOUT && client_may_retry(client));
    *text = ok ? buffer_text(&client->answer.text) : NULL;
    return client_result(ok, &cause, error);
}

copse_status copse_worker_drain(copse_client *client, const char *name, copse_error *error) {
    struct error cause;
    json_t *answer = client_insist(
        client, json_pack("{ss so}", "ask", "drain", "worker", json_readable(bytes_of_text(name))),
        &cause);
    json_decref(answer);
    return client_result(answer != NULL, &cause, error);
}
