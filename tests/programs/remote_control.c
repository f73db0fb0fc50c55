/* libcopse's task calls, driven by lines of JSON on standard input, so that tests can use the real
 * library in any build. Each line is answered by one with "status", "message" and "value". */
#include "common/array.h"
#include "common/json.h"

#include <copse.h>
#include <stdio.h>

struct call {
    const json_t *request;
    copse_task task;
    ARRAY(copse_future) futures, made;
    uint32_t timeout_ms;
    json_t *value;
};

static copse_client *client;
static copse_error error;

static copse_bytes bytes_of(const json_t *text) {
    return (copse_bytes){json_string_value(text), json_string_length(text)};
}

static copse_future *make_room(struct call *call, size_t count) {
    array_reserve(&call->made, count);
    call->made.count = count;
    return call->made.items;
}

static copse_status do_plugin(struct call *call) {
    return copse_plugin_load(client, json_get_text(call->request, "path"), make_room(call, 1),
                             &error);
}

static copse_status do_submit(struct call *call) {
    return copse_submit(client, &call->task, make_room(call, 1), &error);
}

static copse_status do_map(struct call *call) {
    const json_t *texts = json_object_get(call->request, "arguments");
    size_t count = json_array_size(texts);
    copse_bytes *arguments = xcalloc(count, sizeof(*arguments));
    for (size_t i = 0; i < count; i++)
        arguments[i] = bytes_of(json_array_get(texts, i));
    copse_status status =
        copse_map(client, &call->task, arguments, count, make_room(call, count), &error);
    free(arguments);
    return status;
}

static copse_status do_gang(struct call *call) {
    uint32_t size = (uint32_t)json_get_int(call->request, "size", 0);
    return copse_gang(client, &call->task, size, make_room(call, size), &error);
}

static copse_status do_barrier(struct call *call) {
    return copse_barrier(client, call->futures.items, call->futures.count, make_room(call, 1),
                         &error);
}

static copse_status do_scatter(struct call *call) {
    return copse_scatter(client, call->task.argument, make_room(call, 1), &error);
}

/* Bytes become the characters of the same numbers. */
static json_t *as_latin1(copse_bytes bytes) {
    struct buffer text = {0};
    for (const uint8_t *at = bytes.data; at < (const uint8_t *)bytes.data + bytes.size; at++)
        buffer_append(&text, *at < 0x80 ? at : (uint8_t[]){0xc0 | *at >> 6, 0x80 | (*at & 0x3f)},
                      *at < 0x80 ? 1 : 2);
    json_t *string = json_stringn(buffer_text(&text), text.size);
    buffer_free(&text);
    return string;
}

static copse_status do_gather(struct call *call) {
    copse_bytes *results = xcalloc(call->futures.count, sizeof(*results));
    copse_status status = copse_gather(client, call->futures.items, call->futures.count,
                                       call->timeout_ms, results, &error);
    for (size_t i = 0; status == COPSE_OK && i < call->futures.count; i++)
        json_array_append_new(call->value, as_latin1(results[i]));
    free(results);
    return status;
}

static copse_status do_wait_all(struct call *call) {
    return copse_wait_all(client, call->futures.items, call->futures.count, call->timeout_ms,
                          &error);
}

static copse_status do_wait_any(struct call *call) {
    size_t index = 0;
    copse_status status = copse_wait_any(client, call->futures.items, call->futures.count,
                                         call->timeout_ms, &index, &error);
    *make_room(call, 1) = index;
    return status;
}

static copse_status do_next_finished(struct call *call) {
    return copse_next_finished(client, call->timeout_ms, make_room(call, 1), &error);
}

static copse_status do_cancel(struct call *call) {
    return copse_cancel(client, call->futures.items, call->futures.count, &error);
}

static copse_status do_release(struct call *call) {
    return copse_release(client, call->futures.items, call->futures.count, &error);
}

static copse_status dispatch(struct call *call) {
#define VERB(name)                                                                                 \
    { #name, do_##name }
    static const struct {
        const char *name;
        copse_status (*run)(struct call *);
    } verbs[] = {VERB(plugin),   VERB(submit),        VERB(map),    VERB(gang),
                 VERB(barrier),  VERB(scatter),       VERB(gather), VERB(wait_all),
                 VERB(wait_any), VERB(next_finished), VERB(cancel), VERB(release)};
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (strcmp(verbs[i].name, json_get_text(call->request, "call")) == 0)
            return verbs[i].run(call);
    abort();
}

static void answer(const json_t *request) {
    struct call call = {request, .timeout_ms = (uint32_t)json_get_int(request, "wait_ms", 60000),
                        .value = json_array()};
    size_t i;
    const json_t *future;
    json_array_foreach (json_object_get(request, "futures"), i, future)
        array_push(&call.futures, (copse_future)json_integer_value(future));
    call.task = (copse_task){(copse_plugin)json_get_int(request, "plugin", 0),
                             json_get_text(request, "function"),
                             bytes_of(json_object_get(request, "argument")),
                             call.futures.items,
                             call.futures.count,
                             (int32_t)json_get_int(request, "priority", 0),
                             (uint32_t)json_get_int(request, "retries", 0),
                             (uint32_t)json_get_int(request, "timeout_ms", 0),
                             (uint32_t)json_get_int(request, "threads", 0),
                             (uint32_t)json_get_int(request, "gpus", 0),
                             (uint64_t)json_get_int(request, "memory_bytes", 0),
                             json_get_text(request, "resources"),
                             json_get_text(request, "worker")};
    copse_status status = dispatch(&call);
    for (i = 0; status == COPSE_OK && i < call.made.count; i++)
        json_array_append_new(call.value, json_integer((json_int_t)call.made.items[i]));
    json_t *reply = json_pack("{si ss so}", "status", status, "message",
                              status ? error.message : "", "value", call.value);
    json_dumpf(reply, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
    json_decref(reply);
    array_free(&call.futures);
    array_free(&call.made);
}

int main(int argc, char **argv) {
    if (argc != 2 || copse_connect(argv[1], NULL, 20000, &client, &error) != COPSE_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    for (json_t *request;
         (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL)) != NULL;
         json_decref(request))
        answer(request);
    copse_close(client);
    return 0;
}
