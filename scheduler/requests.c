/* What clients ask in JSON: all but submitting, cancelling, releasing and fetching tasks. */
#include "scheduler/requests.h"

#include "scheduler/daemon/frames.h"
#include "scheduler/journal/journal.h"
#include "scheduler/web/views.h"

#include <inttypes.h>
#include <sys/param.h>

struct request {
    struct scheduler *scheduler;
    struct client *client;
    uint64_t tag;
    const json_t *json;
    struct job *job;
};

static void reply(struct client *client, uint64_t tag, enum error_code code, struct bytes text) {
    do {
        struct bytes part = {text.data, MIN(text.size, CHUNK_BYTES_MAX)};
        text = (struct bytes){text.data + part.size, text.size - part.size};
        peer_send(client->peer,
                  &(struct message){MSG_REPLY, .reply = {tag, code, text.size > 0, part}});
    } while (text.size > 0);
}

static bool reply_with(const struct request *request, json_t *answer) {
    struct buffer text = {0};
    json_write(&text, answer);
    reply(request->client, request->tag, ERROR_NONE, buffer_bytes(&text));
    buffer_free(&text);
    json_decref(answer);
    return true;
}

/* `new_job` is 0 unless the request has made one. */
static bool reply_once_saved(const struct request *request, json_t *answer, uint64_t new_job) {
    struct client *client = request->client;
    json_decref(client->deferred);
    client->deferred = answer;
    client->deferred_tag = request->tag;
    client->deferred_job = new_job;
    client->ticket = journal_ticket(request->scheduler->journal);
    list_include(&request->scheduler->deferring, &client->deferring, true);
    return request->scheduler->has_news = true;
}

static void refuse_deferred(struct scheduler *scheduler, struct client *client,
                            const struct error *error) {
    struct job *job = jobs_find(scheduler->jobs, client->deferred_job, &(struct error){0});
    if (job != NULL)
        job_fail(job, error);
    reply(client, client->deferred_tag, error->code, bytes_of_text(error->message));
    json_decref(client->deferred);
}

static void send_deferred(struct scheduler *scheduler) {
    struct error error;
    list_each (client, &scheduler->deferring, struct client, deferring) {
        if (journal_honours(scheduler->journal, client->ticket))
            reply_with(&(struct request){scheduler, client, client->deferred_tag},
                       client->deferred);
        else if (!journal_check(scheduler->journal, &error))
            refuse_deferred(scheduler, client, &error);
        else
            continue;
        client->deferred = NULL;
        list_remove(&scheduler->deferring, &client->deferring);
    }
}

static bool on_status(const struct request *request, struct error *error) {
    (void)error;
    return reply_with(request, status_describe(request->scheduler));
}

static bool on_view(const struct request *request, struct error *error) {
    const char *path = json_get_text(request->json, "path");
    struct buffer text = {0};
    bool ok = view_render(request->scheduler, path ? path : "", &text, error) != NULL;
    if (ok)
        reply(request->client, request->tag, ERROR_NONE, buffer_bytes(&text));
    buffer_free(&text);
    return ok;
}

/* Turns the client's task ids into the ids of their blobs. */
static bool find_uploads(const struct request *request, json_t *uploads, struct error *error) {
    const char *option;
    json_t *tasks, *task;
    size_t i;
    json_object_foreach (uploads, option, tasks) {
        json_array_foreach (tasks, i, task) {
            struct outcome outcome = {0};
            if (json_integer_value(task) != 0 &&
                (!graph_outcome(request->client->owner, (uint64_t)json_integer_value(task),
                                &outcome) ||
                 keep_find(request->scheduler, outcome.blob) == NULL))
                return fail_usage(error, "the file for --%s was not uploaded", option);
            json_array_set_new(tasks, i, json_integer((json_int_t)outcome.blob));
        }
    }
    return true;
}

static bool on_submit(const struct request *request, struct error *error) {
    json_t *uploads = json_object_get(request->json, "uploads");
    if (!journal_check(request->scheduler->journal, error) ||
        !find_uploads(request, uploads, error))
        return false;
    struct submission submission = {.kind = json_get_text(request->json, "kind"),
                                    .spec = json_object_get(request->json, "spec"),
                                    .uploads = uploads,
                                    .token = json_get_text(request->json, "token"),
                                    .replaces_init = json_get_bool(request->json, "replaces_init"),
                                    .user = json_get_text(request->json, "user"),
                                    .host = json_get_text(request->json, "host")};
    struct admission admission;
    if (!jobs_submit(request->scheduler->jobs, &submission, scheduler_now_ms(request->scheduler),
                     &admission, error))
        return false;
    if (admission.kind == ADMITTED_NOT_YET)
        return reply_with(request, json_pack("{sb}", "not_yet", true));
    return reply_once_saved(request,
                            json_pack("{sI ss*}", "job", (json_int_t)admission.job, "attached",
                                      *admission.notice ? admission.notice : NULL),
                            admission.kind == ADMITTED_ATTACHED ? 0 : admission.job);
}

static bool on_cancel(const struct request *request, struct error *error) {
    (void)error;
    job_cancel(request->job);
    return reply_once_saved(request, json_object(), 0);
}

static bool set_paused(const struct request *request, bool is_paused, struct error *error) {
    return job_set_paused(request->job, is_paused, scheduler_now_ms(request->scheduler), error) &&
           reply_once_saved(request, json_object(), 0);
}

static bool on_pause(const struct request *request, struct error *error) {
    return set_paused(request, true, error);
}

static bool on_resume(const struct request *request, struct error *error) {
    return set_paused(request, false, error);
}

static bool on_drain(const struct request *request, struct error *error) {
    struct member *member =
        member_find(request->scheduler, json_get_text(request->json, "worker"), error);
    if (member == NULL)
        return false;
    member_drain(request->scheduler, member, false);
    return reply_with(request, json_object());
}

/* The blob becomes the result of the client's task that the request names. */
static bool reply_with_blob(const struct request *request, blob_id id) {
    const struct blob *blob = keep_find(request->scheduler, id);
    request->client->unfinished++;
    client_add_value(request->scheduler, request->client,
                     (uint64_t)json_get_int(request->json, "task", 0), id);
    return reply_with(request,
                      json_pack("{sI so*}", "crc32", (json_int_t)blob->crc, "file",
                                blob->path ? json_readable(bytes_of_text(blob->path)) : NULL));
}

static bool on_model(const struct request *request, struct error *error) {
    return job_check_model(request->job, error) &&
           reply_with_blob(request, job_model(request->job));
}

static bool on_steer(const struct request *request, struct error *error) {
    (void)error;
    struct steer steer = {.client = request->client->peer->id,
                          .first_round = (uint64_t)json_get_int(request->json, "first_round", 0),
                          .learning_rates = json_object_get(request->json, "learning_rates"),
                          .finishes = json_get_bool(request->json, "finishes")};
    return reply_with(request,
                      json_pack("{sI}", "rounds", (json_int_t)job_steer(request->job, &steer)));
}

static bool on_offer(const struct request *request, struct error *error) {
    return frames_offer(request->scheduler, request->client, request->json, error) &&
           reply_with(request, json_object());
}

static bool on_supply(const struct request *request, struct error *error) {
    (void)error;
    frames_supply(request->scheduler, request->client, request->json);
    return reply_with(request, json_object());
}

static bool on_withdraw(const struct request *request, struct error *error) {
    (void)error;
    frames_withdraw(request->scheduler, request->json);
    return reply_with(request, json_object());
}

static bool on_collect(const struct request *request, struct error *error) {
    blob_id contents = frames_find_contents(request->scheduler, request->json, error);
    return contents != 0 && reply_with_blob(request, contents);
}

static bool on_events(const struct request *request, struct error *error) {
    (void)error;
    struct client *client = request->client;
    uint64_t job = (uint64_t)json_get_int(request->json, "job", 0);
    if (client->follow_job != job)
        client->cursor.progress = 0;
    client->follow_tag = request->tag;
    client->follow_job = job;
    client->cursor.next = (uint64_t)json_get_int(request->json, "from", 0);
    list_include(&request->scheduler->followers, &client->following, true);
    list_include(&request->scheduler->readers, &client->reading, true);
    return request->scheduler->has_news = true;
}

static void serve_followers(struct scheduler *scheduler) {
    struct buffer text = {0};
    list_each (client, &scheduler->followers, struct client, following) {
        if (!jobs_have_at_hand(scheduler->jobs, client->follow_job))
            continue;
        struct error error;
        const struct job *job = jobs_find(scheduler->jobs, client->follow_job, &error);
        text.size = 0;
        buffer_printf(&text, "{\"events\":[");
        if (job == NULL) {
            reply(client, client->follow_tag, error.code, bytes_of_text(error.message));
        } else if (job_read_events(job, &client->cursor, &text) ||
                   job_has_no_more(job, &client->cursor)) {
            buffer_printf(&text, "],\"next\":%" PRIu64 "}", client->cursor.next);
            reply(client, client->follow_tag, ERROR_NONE, buffer_bytes(&text));
        } else if (!journal_check(scheduler->journal, &error)) {
            error_prefix(&error,
                         "job %" PRIu64 " goes on unseen, and `copse wait` can follow it later",
                         client->follow_job);
            reply(client, client->follow_tag, error.code, bytes_of_text(error.message));
        } else {
            continue;
        }
        list_remove(&scheduler->followers, &client->following);
    }
    buffer_free(&text);
}

static bool on_explain(const struct request *request, struct error *error) {
    (void)error;
    struct buffer why = {0};
    graph_explain(request->scheduler->graph, request->client->owner,
                  (uint64_t)json_get_int(request->json, "task", 0), &why);
    reply_with(request, json_pack("{so}", "reason", json_readable(buffer_bytes(&why))));
    buffer_free(&why);
    return true;
}

static bool dispatch(struct request *request, struct error *error) {
    static const struct {
        const char *name;
        bool (*handle)(const struct request *, struct error *);
        bool names_job;
    } handlers[] = {
        {"status", on_status},       {"submit", on_submit},       {"explain", on_explain},
        {"drain", on_drain},         {"cancel", on_cancel, true}, {"model", on_model, true},
        {"events", on_events},       {"view", on_view},           {"pause", on_pause, true},
        {"resume", on_resume, true}, {"steer", on_steer, true},   {"offer", on_offer},
        {"supply", on_supply},       {"withdraw", on_withdraw},   {"collect", on_collect},
    };
    const char *name = json_get_text(request->json, "ask");
    for (size_t i = 0; name != NULL && i < COUNT_OF(handlers); i++) {
        if (strcmp(handlers[i].name, name) != 0)
            continue;
        if (handlers[i].names_job &&
            (request->job = jobs_find(request->scheduler->jobs,
                                      (uint64_t)json_get_int(request->json, "job", 0), error)) ==
                NULL)
            return false;
        return handlers[i].handle(request, error);
    }
    return fail_usage(error, "the scheduler knows no such request");
}

static bool must_wait_for_shelf(struct scheduler *scheduler, const json_t *json) {
    const char *name = json_get_text(json, "ask"), *path = json_get_text(json, "path");
    /* A follower waits among the followers, as its client may ask other things meanwhile. */
    if (name == NULL || strcmp(name, "events") == 0)
        return false;
    return path ? !view_is_ready(scheduler, path)
                : !jobs_have_at_hand(scheduler->jobs, (uint64_t)json_get_int(json, "job", 0));
}

/* Takes `json`. A client that asks again has stopped waiting for what is parked. */
static void answer_or_park(struct scheduler *scheduler, struct client *client, uint64_t tag,
                           json_t *json) {
    struct error error;
    if (must_wait_for_shelf(scheduler, json)) {
        json_decref(client->parked);
        client->parked = json;
        client->parked_tag = tag;
        list_include(&scheduler->parking, &client->parking, true);
        return;
    }
    if (!dispatch(&(struct request){scheduler, client, tag, json}, &error))
        reply(client, tag, error.code, bytes_of_text(error.message));
    json_decref(json);
}

void request_answer(struct scheduler *scheduler, struct client *client,
                    const struct msg_request *message) {
    struct error error;
    json_t *json = json_from_bytes(message->json, &error);
    if (json == NULL)
        reply(client, message->tag, error.code, bytes_of_text(error.message));
    else
        answer_or_park(scheduler, client, message->tag, json);
}

void requests_catch_up(struct scheduler *scheduler) {
    if (!scheduler->has_news)
        return;
    scheduler->has_news = false;
    list_each (client, &scheduler->parking, struct client, parking) {
        json_t *json = client->parked;
        client->parked = NULL;
        answer_or_park(scheduler, client, client->parked_tag, json);
        list_include(&scheduler->parking, &client->parking, client->parked != NULL);
    }
    send_deferred(scheduler);
    serve_followers(scheduler);
}
