#include "scheduler/graph/model.h"

#include <sys/param.h>

/* An unused queue still knows how long its function takes, so a few are kept. */
enum { UNUSED_QUEUES_MAX = 64 };

static bool matches(const struct queue *queue, const struct queue *wanted,
                    const struct task_spec *spec) {
    return queue->plugin == wanted->plugin && queue->gang_size == wanted->gang_size &&
           queue->needs.threads == wanted->needs.threads &&
           queue->needs.gpus == wanted->needs.gpus &&
           queue->needs.memory_bytes == wanted->needs.memory_bytes &&
           bytes_equal(bytes_of_text(queue->function), spec->function) &&
           bytes_equal(bytes_of_text(queue->worker_name), spec->worker_name) &&
           bytes_equal(bytes_of_text(queue->resources_text), spec->resources);
}

static bool find_plugin(const struct owner *owner, uint64_t id, struct queue *queue,
                        struct error *error) {
    queue->plugin = queue->plugin_size = 0;
    if (id == 0)
        return true;
    const struct task *value = id_map_get(&owner->tasks, id);
    if (value == NULL || value->state != TASK_DONE || !value->result->kept)
        return fail_usage(error, "the plug-in was not loaded on this connection");
    queue->plugin = value->result->blob;
    queue->plugin_size = value->result->size;
    return true;
}

struct queue *queue_for(struct owner *owner, const struct task_spec *spec, uint32_t gang_size,
                        struct error *error) {
    /* Set field by field: this runs for every task, and most of a queue is its resources. */
    struct queue wanted;
    wanted.gang_size = gang_size;
    wanted.needs.threads = MAX(spec->threads, 1);
    wanted.needs.gpus = spec->gpus;
    wanted.needs.memory_bytes = spec->memory_bytes;
    if (!find_plugin(owner, spec->plugin, &wanted, error))
        return NULL;
    struct list *alike = id_map_get(&owner->queues, spec->worker_id);
    for (struct link *at = alike ? alike->last : NULL; at != NULL; at = at->previous) {
        struct queue *queue = LIST_ITEM(at, struct queue, in_owner);
        if (matches(queue, &wanted, spec)) {
            list_remove(alike, at);
            list_append(alike, at);
            queue->references++;
            return queue;
        }
    }
    if (!owner->is_job && owner->queue_count >= OWNER_QUEUES_MAX) {
        error_set(error, ERROR_USAGE,
                  "one connection's tasks may have at most %d different "
                  "combinations of function, needs and worker",
                  OWNER_QUEUES_MAX);
        return NULL;
    }
    if (!resources_parse(spec->resources, &wanted.needs.resources, error))
        return NULL;
    struct queue *queue = NEW(struct queue);
    *queue = (struct queue){.owner = owner,
                            .references = 1,
                            .function = bytes_to_text(spec->function),
                            .resources_text = bytes_to_text(spec->resources),
                            .worker_name = bytes_to_text(spec->worker_name),
                            .plugin = wanted.plugin,
                            .plugin_size = wanted.plugin_size,
                            .worker_id = spec->worker_id,
                            .gang_size = gang_size,
                            .needs = wanted.needs};
    if (alike == NULL) {
        alike = NEW(struct list);
        id_map_put(&owner->queues, spec->worker_id, alike);
    }
    list_append(alike, &queue->in_owner);
    owner->queue_count++;
    return queue;
}

static void queue_free(struct queue *queue) {
    struct list *alike = id_map_get(&queue->owner->queues, queue->worker_id);
    list_remove(alike, &queue->in_owner);
    if (alike->first == NULL)
        free(id_map_take(&queue->owner->queues, queue->worker_id));
    queue->owner->queue_count--;
    array_free(&queue->ready.heap);
    free(queue->function);
    free(queue->resources_text);
    free(queue->worker_name);
    free(queue);
}

void queues_free(struct owner *owner) {
    id_map_each (alike, &owner->queues, struct list)
        list_each (queue, alike, struct queue, in_owner)
            queue_free(queue);
    id_map_free(&owner->queues);
}

void queue_release(struct queue *queue) {
    if (--queue->references == 0 && queue->owner->queue_count > UNUSED_QUEUES_MAX)
        queue_free(queue);
}

static void update_lines(struct graph *graph, struct queue *queue) {
    struct owner *owner = queue->owner;
    /* An owner earns no credit while it has nothing to run. */
    if (owner->in_line.first == NULL)
        owner->spent_us = MAX(owner->spent_us, graph->virtual_us);
    list_include(&owner->in_line, &queue->in_line, queue->ready.count > 0);
    list_include(&graph->in_line, &owner->in_graph, owner->in_line.first != NULL);
    graph->changed = true;
}

void queue_enter(struct graph *graph, struct task *task) {
    if (task->gang != NULL) {
        if (++task->gang->ready < task->gang->size)
            return;
        task = task->gang->members[0];
    }
    ready_add(&task->queue->ready, task);
    update_lines(graph, task->queue);
}

void queue_leave(struct graph *graph, struct task *task) {
    if (task->gang != NULL) {
        if (task->gang->ready-- < task->gang->size)
            return;
        task = task->gang->members[0];
    }
    ready_remove(&task->queue->ready, task);
    update_lines(graph, task->queue);
}

bool queue_is_feasible(struct graph *graph, struct queue *queue) {
    if (queue->checked_epoch == graph->epoch)
        return queue->feasible;
    queue->checked_epoch = graph->epoch;
    queue->only = id_map_get(&graph->workers_by_id, queue->worker_id);
    uint64_t wanted = MAX(queue->gang_size, 1);
    uint64_t room = queue->only ? worker_capacity(queue->only, &queue->needs) : 0;
    for (struct link *at = graph->workers.first; at && queue->worker_id == 0 && room < wanted;
         at = at->next) {
        struct worker *worker = LIST_ITEM(at, struct worker, in_graph);
        if (worker->is_draining ||
            (queue_is_pinned(queue) && strcmp(worker->name, queue->worker_name) != 0))
            continue;
        queue->only = queue_is_pinned(queue) ? worker : NULL;
        room += worker_capacity(worker, &queue->needs);
    }
    return queue->feasible = room >= wanted;
}
