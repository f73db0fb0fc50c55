/* Following jobs. The client asks for the events after those it has, so none is lost or repeated,
 * and none piles up while it is not listening. */
#include "client/client.h"

#include "common/text.h"

#include <inttypes.h>
#include <string.h>

struct stream {
    uint64_t next;
    json_t *unread; /* an array */
    size_t position;
    json_t *current; /* the one given last */
    bool has_ended, is_attached;
};

static struct stream *stream_of(copse_client *client, copse_job job) {
    struct stream *stream = id_map_get(&client->streams, job);
    if (stream == NULL)
        id_map_put(&client->streams, job, stream = NEW(struct stream));
    return stream;
}

void stream_attach(copse_client *client, copse_job job, const char *notice) {
    struct stream *stream = stream_of(client, job);
    json_decref(stream->unread);
    json_decref(stream->current);
    *stream = (struct stream){.unread = json_pack("[{ss sI ss sb sf}]", "event", "message", "job",
                                                  (json_int_t)job, "message", notice, "attached",
                                                  true, "seconds", 0.0),
                              .is_attached = true};
    if (client->followed_job == job)
        client->events.tag = 0;
}

void streams_free(copse_client *client) {
    id_map_each (stream, &client->streams, struct stream) {
        json_decref(stream->unread);
        json_decref(stream->current);
        free(stream);
    }
    id_map_free(&client->streams);
}

static bool refill(copse_client *client, copse_job job, struct stream *stream, uint64_t deadline_ms,
                   struct error *error) {
    /* A request that an earlier call stopped waiting for is still good. */
    bool ok = (client->events.tag != 0 && client->followed_job == job) ||
              client_ask(client,
                         json_pack("{ss sI sI}", "ask", "events", "job", (json_int_t)job, "from",
                                   (json_int_t)stream->next),
                         &client->events, error);
    client->followed_job = job;
    while (ok && !client->events.whole)
        ok = client_await(client, deadline_ms, error);
    if (!ok && error->code == ERROR_TIMEOUT)
        error_set(error, ERROR_TIMEOUT, "timed out: job %" PRIu64 " has not ended", job);
    json_t *answer = ok ? answer_take(&client->events, error) : NULL;
    if (answer == NULL)
        return false;
    json_decref(stream->unread);
    stream->unread = json_incref(json_object_get(answer, "events"));
    stream->position = 0;
    stream->next = (uint64_t)json_get_int(answer, "next", 0);
    json_decref(answer);
    return json_array_size(stream->unread) > 0 ||
           fail(error, "job %" PRIu64 " has no more events", job);
}

static bool advance(copse_client *client, copse_job job, struct stream *stream,
                    uint64_t deadline_ms, struct error *error) {
    if (stream->has_ended)
        return true;
    while (stream->position == json_array_size(stream->unread) && !client->has_unreported_loss)
        if (!(client_mend(client, deadline_ms, error) &&
              refill(client, job, stream, deadline_ms, error)) &&
            (error->code == ERROR_TIMEOUT || !client_may_retry(client)))
            return false;
    json_decref(stream->current);
    if (client->has_unreported_loss) {
        client->has_unreported_loss = false;
        stream->current = json_pack(
            "{ss sI so}", "event", "warning", "job", (json_int_t)job, "message",
            json_sprintf("%s; trying again for %s", client->loss.message,
                         format_duration((double)client->welcome.patience_ms / 1000).text));
        return true;
    }
    stream->current = json_incref(json_array_get(stream->unread, stream->position++));
    const char *name = json_get_text(stream->current, "event");
    if (name == NULL)
        return fail(error, "the scheduler sent an event without a name");
    stream->has_ended = strcmp(name, "done") == 0 || strcmp(name, "failed") == 0;
    if (stream->has_ended) {
        if (stream->is_attached)
            json_object_set_new(stream->current, "attached", json_true());
        json_decref(stream->unread);
        stream->unread = NULL;
    }
    return true;
}

copse_status copse_job_next_event(copse_client *client, copse_job job, uint32_t timeout_ms,
                                  copse_event *out, copse_error *error) {
    struct error cause;
    struct stream *stream = stream_of(client, job);
    bool ok = advance(client, job, stream, deadline_after(timeout_ms), &cause);
    if (ok) {
        client->lent.size = 0;
        json_write(&client->lent, stream->current);
        *out = (copse_event){json_get_text(stream->current, "event"), buffer_text(&client->lent),
                             stream->has_ended};
    }
    return client_result(ok, &cause, error);
}

copse_status copse_job_wait(copse_client *client, copse_job job, uint32_t timeout_ms,
                            copse_error *error) {
    struct error cause;
    struct stream *stream = stream_of(client, job);
    uint64_t deadline_ms = deadline_after(timeout_ms);
    bool ok = true;
    while (ok && !stream->has_ended)
        ok = advance(client, job, stream, deadline_ms, &cause);
    if (ok && strcmp(json_get_text(stream->current, "event"), "failed") == 0)
        ok = fail_as(&cause, (enum error_code)json_get_int(stream->current, "status", ERROR_FAILED),
                     "%s", json_get_text(stream->current, "message"));
    return client_result(ok, &cause, error);
}
