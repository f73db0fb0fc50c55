/* Memory that an owner's processes hold between its gangs. It keeps no task waiting: whatever needs
 * the room evicts it, the longest unused first. */
#include "scheduler/graph/model.h"

void graph_keep_resident(struct graph *graph, struct owner *owner, uint32_t worker,
                         uint64_t bytes) {
    list_include(&graph->residents, &owner->in_residents, false);
    list_append(&graph->residents, &owner->in_residents);
    uint64_t *held = id_map_get(&owner->residues, worker);
    if (held == NULL)
        id_map_put(&owner->residues, worker, xmemdup(&bytes, sizeof(bytes)));
    else
        *held += bytes;
}

void graph_forget_residues(struct graph *graph, struct owner *owner) {
    list_include(&graph->residents, &owner->in_residents, false);
    id_map_each (bytes, &owner->residues, uint64_t)
        free(bytes);
    id_map_free(&owner->residues);
}

void graph_evict(struct graph *graph, struct owner *owner) {
    graph_forget_residues(graph, owner);
    list_each (worker, &graph->workers, struct worker, in_graph)
        if (worker->link != NULL)
            graph->sink.send(graph->sink.context, worker->link,
                             &(struct message){MSG_DROP, .drop = {owner->id, .only_ranks = true}});
}

bool graph_is_resident(const struct owner *owner) {
    return owner->residues.count > 0;
}

static uint64_t bytes_on(const struct owner *owner, const struct worker *worker) {
    const uint64_t *bytes = id_map_get(&owner->residues, worker->id);
    return bytes != NULL ? *bytes : 0;
}

/* A gang's own claim covers what its processes held before. */
static uint64_t idle_bytes_on(const struct owner *owner, const struct worker *worker) {
    return owner->gang_runs > 0 ? 0 : bytes_on(owner, worker);
}

void residents_make_room(struct graph *graph, const struct worker *worker) {
    uint64_t bytes = worker->used.memory_bytes;
    list_each (owner, &graph->residents, struct owner, in_residents)
        bytes += idle_bytes_on(owner, worker);
    list_each (owner, &graph->residents, struct owner, in_residents) {
        uint64_t freed = bytes > worker->has.memory_bytes ? idle_bytes_on(owner, worker) : 0;
        bytes -= freed;
        if (freed > 0)
            graph_evict(graph, owner);
    }
}

void residents_lose_worker(struct graph *graph, const struct worker *worker) {
    list_each (owner, &graph->residents, struct owner, in_residents)
        if (bytes_on(owner, worker) > 0)
            graph_evict(graph, owner);
}
