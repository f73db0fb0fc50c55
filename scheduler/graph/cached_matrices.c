/* Matrices that an owner's processes hold between its gangs. They keep no task waiting: whatever
 * needs the room evicts them, the longest unused first. */
#include "scheduler/graph/model.h"

void graph_keep_cached_matrix(struct graph *graph, struct owner *owner, uint32_t worker,
                              uint64_t bytes) {
    list_include(&graph->caching_owners, &owner->in_caching, false);
    list_append(&graph->caching_owners, &owner->in_caching);
    uint64_t *held = id_map_get(&owner->cached_bytes, worker);
    if (held == NULL)
        id_map_put(&owner->cached_bytes, worker, xmemdup(&bytes, sizeof(bytes)));
    else
        *held += bytes;
}

void graph_forget_cached_matrices(struct graph *graph, struct owner *owner) {
    list_include(&graph->caching_owners, &owner->in_caching, false);
    id_map_each (bytes, &owner->cached_bytes, uint64_t)
        free(bytes);
    id_map_free(&owner->cached_bytes);
}

void graph_evict(struct graph *graph, struct owner *owner) {
    graph_forget_cached_matrices(graph, owner);
    list_each (worker, &graph->workers, struct worker, in_graph)
        if (worker->link != NULL)
            graph->sink.send(graph->sink.context, worker->link,
                             &(struct message){MSG_DROP, .drop = {owner->id, .only_ranks = true}});
}

bool graph_has_cached_matrices(const struct owner *owner) {
    return owner->cached_bytes.count > 0;
}

static uint64_t bytes_on(const struct owner *owner, const struct worker *worker) {
    const uint64_t *bytes = id_map_get(&owner->cached_bytes, worker->id);
    return bytes != NULL ? *bytes : 0;
}

/* A gang's own claim covers what its processes held before. */
static uint64_t idle_bytes_on(const struct owner *owner, const struct worker *worker) {
    return owner->gang_runs > 0 ? 0 : bytes_on(owner, worker);
}

void cached_matrices_make_room(struct graph *graph, const struct worker *worker) {
    uint64_t bytes = worker->used.memory_bytes;
    list_each (owner, &graph->caching_owners, struct owner, in_caching)
        bytes += idle_bytes_on(owner, worker);
    list_each (owner, &graph->caching_owners, struct owner, in_caching) {
        uint64_t freed = bytes > worker->has.memory_bytes ? idle_bytes_on(owner, worker) : 0;
        bytes -= freed;
        if (freed > 0)
            graph_evict(graph, owner);
    }
}

void cached_matrices_lose_worker(struct graph *graph, const struct worker *worker) {
    list_each (owner, &graph->caching_owners, struct owner, in_caching)
        if (bytes_on(owner, worker) > 0)
            graph_evict(graph, owner);
}
