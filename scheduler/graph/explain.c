/* Why a task is waiting, in words. */
#include "scheduler/graph/model.h"

#include "common/text.h"

#include <inttypes.h>
#include <sys/param.h>

static void describe_needs(const struct queue *queue, struct buffer *out) {
    const struct needs *needs = &queue->needs;
    if (queue->gang_size > 1)
        buffer_printf(out, "room for %" PRIu32 " tasks at once, each with ", queue->gang_size);
    buffer_printf(out, "%" PRIu32 " thread%s", needs->threads, plural(needs->threads));
    if (needs->memory_bytes > 0)
        buffer_printf(out, ", %s of memory", format_bytes(needs->memory_bytes).text);
    if (needs->gpus > 0)
        buffer_printf(out, ", %" PRIu32 " GPU%s", needs->gpus, plural(needs->gpus));
    if (needs->resources.count > 0)
        buffer_printf(out, ", %s", queue->resources_text);
    if (queue->worker_name[0] != '\0')
        buffer_printf(out, " on the worker named %s", queue->worker_name);
}

static void explain_queue(struct graph *graph, struct queue *queue, struct buffer *out) {
    bool feasible = queue_is_feasible(graph, queue);
    /* `copse run` knows by the word "needs" that no worker could run the task. */
    buffer_printf(out, feasible ? "is queued for " : "needs ");
    describe_needs(queue, out);
    if (!feasible)
        buffer_printf(out, graph->workers.first ? ", which the workers do not have"
                                                : ", but there are no workers");
}

bool graph_owner_is_queued(const struct owner *owner) {
    return owner->threads_used == 0 && owner->in_line.first != NULL;
}

uint64_t graph_count_wanted_threads(const struct graph *graph) {
    uint64_t threads = 0;
    list_each (owner, &graph->in_line, struct owner, in_graph)
        list_each (queue, &owner->in_line, struct queue, in_line)
            if (!owner->is_job && !queue_is_pinned(queue))
                threads += queue->ready.count * queue->needs.threads * MAX(queue->gang_size, 1);
    return threads;
}

static const struct task *first_pending_input(const struct task *task) {
    for (uint32_t i = 0; task->state == TASK_WAITING && i < task->input_count; i++)
        if (task->inputs[i].input != NULL && task->inputs[i].input->state != TASK_DONE)
            return task->inputs[i].input;
    return NULL;
}

void graph_explain(struct graph *graph, struct owner *owner, uint64_t id, struct buffer *out) {
    const struct task *task = id_map_get(&owner->tasks, id), *cause = task;
    if (task == NULL || !task_is_active(task)) {
        buffer_printf(out, "has ended");
        return;
    }
    for (const struct task *input; (input = first_pending_input(cause)) != NULL;)
        cause = input;
    if (cause != task)
        buffer_printf(out, "waits for task %" PRIu64 " (%s), which ", cause->id,
                      cause->queue->function);
    if (cause->state == TASK_RUNNING)
        buffer_printf(out, "is running on %s", cause->run->worker->name);
    else
        explain_queue(graph, cause->queue, out);
}

void graph_explain_stuck(struct graph *graph,
                         void (*report)(void *context, size_t tasks, const char *why),
                         void *context) {
    struct buffer why = {0};
    list_each (owner, &graph->in_line, struct owner, in_graph) {
        list_each (queue, &owner->in_line, struct queue, in_line) {
            if (queue_is_feasible(graph, queue))
                continue;
            why.size = 0;
            buffer_printf(&why, "%s ", queue->function);
            explain_queue(graph, queue, &why);
            report(context, queue->ready.count, buffer_text(&why));
        }
    }
    buffer_free(&why);
}
