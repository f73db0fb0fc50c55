/* Workers, and the accounts of what they have free. */
#include "scheduler/graph/model.h"

#include <sys/param.h>

struct worker *graph_add_worker(struct graph *graph, const struct worker_spec *spec, void *link) {
    struct worker *worker = NEW(struct worker);
    *worker = (struct worker){.id = spec->id,
                              .link = link,
                              .name = xstrdup(spec->name),
                              .host = xstrdup(spec->host),
                              .address = xstrdup(spec->address),
                              .has = spec->has};
    list_append(&graph->workers, &worker->in_graph);
    id_map_put(&graph->workers_by_id, worker->id, worker);
    graph->threads += worker->has.threads;
    graph->epoch++;
    worker_relist(graph, worker);
    return worker;
}

void graph_remove_worker(struct graph *graph, struct worker *worker, const char *why) {
    worker->link = NULL;
    cached_matrices_lose_worker(graph, worker);
    while (worker->runs.first != NULL) {
        struct task *task = run_end(graph, LIST_ITEM(worker->runs.first, struct run, link));
        if (task != NULL)
            task_suffer_loss(graph, task, ERROR_WORKER_LOST, why);
    }
    id_map_each (copy, &worker->copies, struct copy)
        copy_lose(graph, copy, why);
    list_remove(&graph->workers, &worker->in_graph);
    list_include(&graph->open, &worker->in_open, false);
    list_include(&graph->roomy, &worker->in_roomy, false);
    id_map_take(&graph->workers_by_id, worker->id);
    graph->threads -= worker->has.threads;
    graph->epoch++;
    graph->changed = true;
    id_map_free(&worker->copies);
    free(worker->name);
    free(worker->host);
    free(worker->address);
    free(worker);
    tasks_settle(graph);
}

void graph_drain_worker(struct graph *graph, struct worker *worker) {
    worker->is_draining = true;
    graph->epoch++;
    worker_relist(graph, worker);
}

size_t graph_worker_runs(const struct worker *worker) {
    return worker->run_count;
}

bool graph_worker_serves_clients(const struct graph *graph, uint32_t id) {
    const struct worker *worker = id_map_get(&graph->workers_by_id, id);
    list_each (run, &worker->runs, struct run, link)
        if (!run->queue->owner->is_job)
            return true;
    return false;
}

bool graph_worker_has_client_results(const struct worker *worker) {
    bool has_any = false;
    id_map_each (copy, &worker->copies, struct copy)
        has_any |= !copy->task->queue->owner->is_job && !copy->task->result->kept;
    return has_any;
}

static uint64_t times(uint64_t has, uint64_t needs) {
    return needs ? has / needs : UINT64_MAX;
}

uint64_t worker_capacity(const struct worker *worker, const struct needs *needs) {
    const struct needs *has = &worker->has;
    uint64_t capacity = MIN(times(has->threads, needs->threads), times(has->gpus, needs->gpus));
    capacity = MIN(capacity, times(has->memory_bytes, needs->memory_bytes));
    for (size_t i = 0; i < needs->resources.count; i++) {
        const struct resource *wanted = &needs->resources.items[i];
        const struct resource *offered = resources_find(&has->resources, wanted->name);
        capacity = MIN(capacity, times(offered ? offered->amount : 0, wanted->amount));
    }
    return capacity;
}

bool worker_has_free_extras(const struct worker *worker, const struct needs *needs) {
    const struct needs *has = &worker->has;
    for (size_t i = 0; i < needs->resources.count; i++) {
        const struct resource *wanted = &needs->resources.items[i];
        const struct resource *offered = resources_find(&has->resources, wanted->name);
        if (offered == NULL ||
            worker->used.resources[offered - has->resources.items] + wanted->amount >
                offered->amount)
            return false;
    }
    return worker->used.gpus + needs->gpus <= has->gpus &&
           worker->used.memory_bytes + needs->memory_bytes <= has->memory_bytes;
}

bool worker_has_free(const struct worker *worker, const struct needs *needs) {
    return worker->used.threads + needs->threads <= worker->has.threads &&
           worker_has_free_extras(worker, needs);
}

void worker_relist(struct graph *graph, struct worker *worker) {
    /* To the back of each list, so that work goes round. */
    list_include(&graph->open, &worker->in_open, false);
    list_include(&graph->roomy, &worker->in_roomy, false);
    graph->changed = true;
    if (worker->is_draining)
        return;
    list_include(&graph->open, &worker->in_open, worker->used.threads < worker->has.threads);
    list_include(&graph->roomy, &worker->in_roomy,
                 !worker->stalled &&
                     worker->backlog_us < (uint64_t)worker->has.threads * PREFILL_US);
}

void worker_claim(struct graph *graph, struct worker *worker, const struct needs *needs, int sign) {
    uint64_t factor = (uint64_t)(int64_t)sign;
    worker->used.threads += factor * needs->threads;
    worker->used.gpus += factor * needs->gpus;
    worker->used.memory_bytes += factor * needs->memory_bytes;
    for (size_t i = 0; i < needs->resources.count; i++) {
        const struct resource *wanted = &needs->resources.items[i];
        const struct resource *offered = resources_find(&worker->has.resources, wanted->name);
        worker->used.resources[offered - worker->has.resources.items] += factor * wanted->amount;
    }
    worker_relist(graph, worker);
}
