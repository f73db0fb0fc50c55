#include "scheduler/web/functions.h"

#include "common/array.h"
#include "common/hash.h"
#include "common/id_map.h"
#include "proto/python.h"

enum { FUNCTIONS_SHOWN_MAX = 50 };

struct function {
    struct bytes name;
    struct graph_counts counts;
};

static void add_counts(void *by_name, const char *name, const struct graph_counts *counts) {
    struct bytes shown = function_shown(bytes_of_text(name));
    uint64_t key = hash_bytes(shown) | 1;
    struct function *function = id_map_get(by_name, key);
    if (function == NULL)
        id_map_put(by_name, key, function = xmemdup(&(struct function){shown}, sizeof(*function)));
    function->counts.waiting += counts->waiting;
    function->counts.ready += counts->ready;
    function->counts.running += counts->running;
    function->counts.done += counts->done;
    function->counts.failed += counts->failed;
}

static uint64_t unfinished(const struct function *function) {
    return function->counts.waiting + function->counts.ready + function->counts.running;
}

static int busiest_first(const void *left, const void *right) {
    const struct function *a = left, *b = right;
    if (unfinished(a) != unfinished(b))
        return unfinished(a) < unfinished(b) ? 1 : -1;
    return strcmp((const char *)a->name.data, (const char *)b->name.data);
}

json_t *functions_describe(const struct graph *graph) {
    struct id_map by_name = {0};
    ARRAY(struct function) all = {0};
    graph_count_by_function(graph, add_counts, &by_name);
    id_map_each (function, &by_name, struct function) {
        array_push(&all, *function);
        free(function);
    }
    id_map_free(&by_name);
    array_sort(&all, busiest_first);
    json_t *described = json_array();
    for (size_t i = 0; i < all.count && i < FUNCTIONS_SHOWN_MAX; i++) {
        const struct graph_counts *counts = &all.items[i].counts;
        json_array_append_new(
            described,
            json_pack("{so sI sI sI sI sI}", "name", json_readable(all.items[i].name), "waiting",
                      (json_int_t)counts->waiting, "ready", (json_int_t)counts->ready, "running",
                      (json_int_t)counts->running, "done", (json_int_t)counts->done, "failed",
                      (json_int_t)counts->failed));
    }
    array_free(&all);
    return described;
}
