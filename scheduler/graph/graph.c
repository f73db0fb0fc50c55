/* Owners, and the tasks they add and give up. */
#include "scheduler/graph/model.h"

#include "common/text.h"

#include <inttypes.h>

struct graph *graph_new(const struct graph_sink *sink) {
    struct graph *graph = NEW(struct graph);
    *graph = (struct graph){.sink = *sink, .epoch = 1, .round = 1};
    return graph;
}

void graph_free(struct graph *graph) {
    id_map_free(&graph->workers_by_id);
    id_map_free(&graph->runs);
    array_free(&graph->unsettled);
    array_free(&graph->blocked);
    free(graph);
}

uint64_t graph_new_id(struct graph *graph) {
    return ++graph->last_id;
}

void graph_skip_ids(struct graph *graph, uint64_t last) {
    if (graph->last_id < last)
        graph->last_id = last;
}

struct owner *graph_add_owner(struct graph *graph, uint64_t id, bool is_job, void *link) {
    struct owner *owner = NEW(struct owner);
    *owner =
        (struct owner){.id = id, .link = link, .is_job = is_job, .spent_us = graph->virtual_us};
    list_include(&graph->clients, &owner->in_clients, !is_job);
    return owner;
}

void graph_remove_owner(struct graph *graph, struct owner *owner) {
    if (owner->has_run) {
        list_each (worker, &graph->workers, struct worker, in_graph) {
            list_each (run, &worker->runs, struct run, link)
                if (run->queue->owner == owner)
                    run_end(graph, run);
            graph->sink.send(graph->sink.context, worker->link,
                             &(struct message){MSG_DROP, .drop = {owner->id}});
        }
    }
    id_map_each (task, &owner->tasks, struct task)
        task_discard(graph, task);
    queues_free(owner);
    list_include(&graph->in_line, &owner->in_graph, false);
    list_include(&graph->clients, &owner->in_clients, false);
    graph->changed = true;
    id_map_free(&owner->tasks);
    array_free(&owner->candidates);
    graph_forget_cached_matrices(graph, owner);
    free(owner);
}

void graph_relink_owner(struct owner *owner, void *link) {
    owner->link = link;
}

static bool check_room(const struct owner *owner, size_t tasks, uint64_t bytes,
                       struct error *error) {
    if (owner->tasks.count + tasks <= OWNER_TASKS_MAX && owner->bytes + bytes <= OWNER_BYTES_MAX)
        return true;
    return fail_usage(error,
                      "the scheduler keeps at most %s tasks, and %s of their arguments and small "
                      "results, for one connection: release futures that are no longer needed",
                      format_count(OWNER_TASKS_MAX).text, format_bytes(OWNER_BYTES_MAX).text);
}

static bool check_ids(const struct owner *owner, const struct task_spec *spec,
                      struct error *error) {
    if (spec->id == 0 || id_map_get(&owner->tasks, spec->id) != NULL)
        return fail_usage(error, "task %" PRIu64 " exists already", spec->id);
    for (size_t i = 0; i < spec->input_count; i++) {
        const struct task *input = id_map_get(&owner->tasks, spec->inputs[i]);
        if (input == NULL || !input->held)
            return fail_usage(
                error, "task %" PRIu64 " needs task %" PRIu64 ", which was refused or released",
                spec->id, spec->inputs[i]);
    }
    return true;
}

static void link_inputs(struct task *task, const struct task_spec *spec) {
    for (size_t i = 0; i < spec->input_count; i++) {
        struct task *input = id_map_get(&task->queue->owner->tasks, spec->inputs[i]);
        bool is_done = input->state == TASK_DONE;
        if (is_done && task_is_barrier(task))
            continue;
        task->inputs[i] = (struct edge){.input = input, .dependent = task};
        list_append(&input->dependents, &task->inputs[i].link);
        task->inputs_pending += !is_done;
        task->doomed |= input->state == TASK_FAILED;
        /* Reading only values and barriers, a task is as much a root as one with no inputs. */
        if (!task_is_barrier(input))
            task->tier = TIER_CONSUMER;
    }
}

/* It starts out FREED, as if it had been wanted once before. */
static struct task *task_new(struct graph *graph, struct queue *queue,
                             const struct task_spec *spec) {
    struct task *task = xcalloc(1, sizeof(*task) + spec->input_count * sizeof(struct edge));
    *task = (struct task){
        .id = spec->id,
        .queue = queue,
        .argument = spec->argument.size ? xmemdup(spec->argument.data, spec->argument.size) : NULL,
        .argument_size = (uint32_t)spec->argument.size,
        .input_count = (uint32_t)spec->input_count,
        .timeout_ms = spec->timeout_ms,
        .priority = spec->priority,
        .tier = TIER_ROOT,
        .retries = (uint8_t)spec->retries,
        .held = true};
    link_inputs(task, spec);
    id_map_put(&queue->owner->tasks, task->id, task);
    queue->owner->bytes += task_recipe_bytes(spec->argument.size, spec->input_count);
    graph->in_state[TASK_FREED]++;
    return task;
}

static struct task *admit(struct graph *graph, struct owner *owner, const struct task_spec *spec,
                          uint32_t gang_size, struct error *error) {
    if (!check_room(owner, 1, task_recipe_bytes(spec->argument.size, spec->input_count), error) ||
        !check_ids(owner, spec, error))
        return NULL;
    struct queue *queue = queue_for(owner, spec, gang_size, error);
    return queue ? task_new(graph, queue, spec) : NULL;
}

bool graph_add_task(struct graph *graph, struct owner *owner, const struct task_spec *spec,
                    struct error *error) {
    struct task *task = admit(graph, owner, spec, 0, error);
    if (task == NULL)
        return false;
    task_move(graph, task, TASK_WAITING);
    tasks_settle(graph);
    return true;
}

bool graph_add_gang(struct graph *graph, struct owner *owner, const struct task_spec *members,
                    size_t count, struct error *error) {
    struct gang *gang = xcalloc(1, sizeof(*gang) + count * sizeof(struct task *));
    *gang = (struct gang){.sequence = graph_new_id(graph), .size = (uint32_t)count};
    /* A job places each member itself; a client's members are all alike. */
    uint32_t alike = owner->is_job ? 1 : gang->size;
    for (struct task *task; gang->remaining < count; gang->members[gang->remaining++] = task) {
        const struct task_spec *spec = &members[gang->remaining];
        if (spec->function.size == 0)
            error_set(error, ERROR_USAGE, "a gang needs a function");
        if (spec->function.size == 0 || (task = admit(graph, owner, spec, alike, error)) == NULL)
            break;
    }
    bool whole = count > 0 && gang->remaining == count;
    for (uint32_t i = 0; i < gang->remaining; i++) {
        struct task *task = gang->members[i];
        task->gang = whole ? gang : NULL;
        task->rank = (uint16_t)i;
        task->held = whole;
        if (whole)
            task_move(graph, task, TASK_WAITING);
        else
            task_touch(graph, task);
    }
    if (!whole)
        free(gang);
    tasks_settle(graph);
    return whole; // NOLINT(clang-analyzer-unix.Malloc): the members own the gang
}

bool graph_add_value(struct graph *graph, struct owner *owner, uint64_t id, uint64_t blob,
                     uint64_t size, struct error *error) {
    struct task *task = admit(graph, owner, &(struct task_spec){.id = id}, 0, error);
    if (task == NULL)
        return false;
    struct result *result = result_new(owner, blob, size, (struct bytes){0});
    result->kept = true;
    task_finish(graph, task, result, (struct bytes){0});
    tasks_settle(graph);
    return true;
}

bool graph_hand_over(struct graph *graph, struct owner *from, uint64_t id, struct owner *to,
                     uint64_t new_id) {
    struct task *giver = id_map_get(&from->tasks, id), *taker = NULL;
    if (giver != NULL && giver->state == TASK_DONE && giver->dependents.first == NULL)
        taker = admit(graph, to, &(struct task_spec){.id = new_id}, 0, &(struct error){0});
    if (taker == NULL)
        return false;
    struct result *result = giver->result;
    giver->result = result_new(from, 0, 0, (struct bytes){0});
    from->bytes -= result->blob == 0 ? result->size : 0;
    to->bytes += result->blob == 0 ? result->size : 0;
    result->was_handed_over = true;
    list_each (copy, &result->copies, struct copy, link)
        copy->task = taker;
    taker->told = true;
    task_finish(graph, taker, result, (struct bytes){0});
    tasks_settle(graph);
    return true;
}

uint32_t graph_holder_of(const struct owner *owner, uint64_t id) {
    const struct task *task = id_map_get(&owner->tasks, id);
    const struct copy *copy =
        task != NULL && task->state == TASK_DONE ? copy_find_whole(task->result) : NULL;
    return copy ? copy->worker->id : 0;
}

void graph_release(struct graph *graph, struct owner *owner, uint64_t id) {
    struct task *task = id_map_get(&owner->tasks, id);
    if (task == NULL)
        return;
    task->held = false;
    task_touch(graph, task);
    tasks_settle(graph);
}

void graph_cancel(struct graph *graph, struct owner *owner, uint64_t id) {
    struct task *task = id_map_get(&owner->tasks, id);
    if (task == NULL || !task_is_active(task))
        return;
    task_fail(graph, task, ERROR_CANCELLED, "task %" PRIu64 " was cancelled", id);
    tasks_settle(graph);
}

struct graph_counts graph_count(const struct graph *graph) {
    return (struct graph_counts){graph->in_state[TASK_WAITING], graph->in_state[TASK_READY],
                                 graph->in_state[TASK_RUNNING], graph->ever_done,
                                 graph->ever_failed};
}

void graph_count_by_function(const struct graph *graph,
                             void (*report)(void *context, const char *function,
                                            const struct graph_counts *counts),
                             void *context) {
    list_each (owner, &graph->clients, struct owner, in_clients)
        id_map_each (alike, &owner->queues, struct list)
            list_each (queue, alike, struct queue, in_owner)
                if (queue->function[0] != '\0')
                    report(context, queue->function, &queue->counts);
}
