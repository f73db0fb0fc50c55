/* What must hold of the core between any two events, worked out again from scratch. */
#include "tests/simulator/world.h"

static void check_edges(const struct world *world, const struct task *task) {
    uint32_t pending = 0, waiters = 0;
    for (uint32_t i = 0; i < task->input_count; i++)
        pending += task->inputs[i].input != NULL && task->inputs[i].input->state != TASK_DONE;
    list_each (edge, &task->dependents, struct edge, link) {
        EXPECT(world, edge->input == task);
        waiters += task_is_active(edge->dependent);
    }
    EXPECT(world, pending == task->inputs_pending && waiters == task->waiters);
}

static void check_gang(const struct world *world, const struct gang *gang) {
    uint32_t running = 0, unstarted = 0;
    for (uint32_t i = 0; i < gang->size; i++) {
        const struct task *member = gang->members[i];
        running += member != NULL && member->state == TASK_RUNNING;
        unstarted +=
            member != NULL && (member->state == TASK_WAITING || member->state == TASK_READY);
    }
    EXPECT(world, unstarted == 0 || (unstarted == gang->size && running == 0));
}

static void check_task(const struct world *world, const struct task *task) {
    check_edges(world, task);
    bool is_wanted = task->held || task->waiters > 0;
    EXPECT(world, !task->unsettled);
    EXPECT(world,
           is_wanted || task->dependents.first != NULL || (task->gang && task_is_active(task)));
    switch ((enum task_state)task->state) {
    case TASK_FREED: EXPECT(world, !is_wanted); break;
    case TASK_WAITING: EXPECT(world, task->inputs_pending > 0 && !task->doomed); break;
    case TASK_READY: EXPECT(world, task->inputs_pending == 0); break;
    case TASK_RUNNING:
        EXPECT(world, task->run->task == task &&
                          id_map_get(&world->graph->runs, task->run->id) == task->run);
        break;
    case TASK_DONE:
        if (task->result->blob != 0 && !task->result->kept)
            EXPECT(world, is_wanted && copy_find_whole(task->result) != NULL);
        list_each (copy, &task->result->copies, struct copy, link)
            EXPECT(world, id_map_get(&copy->worker->copies, task->result->blob) == copy);
        break;
    case TASK_FAILED: EXPECT(world, task->told && task->failure->text[0] != '\0'); break;
    case TASK_STATE_COUNT: world_fail(world, "a task is in no state");
    }
    if (task->gang != NULL)
        check_gang(world, task->gang);
}

static void check_worker(const struct world *world, const struct worker *worker) {
    uint64_t threads = 0, gpus = 0, memory_bytes = 0, licences = 0, backlog_us = 0;
    list_each (run, &worker->runs, struct run, link) {
        const struct needs *needs = &run->queue->needs;
        threads += needs->threads;
        gpus += needs->gpus;
        memory_bytes += needs->memory_bytes;
        licences += needs->resources.count;
        backlog_us += run->cost_us;
    }
    EXPECT(world, threads == worker->used.threads && backlog_us == worker->backlog_us);
    EXPECT(world, gpus == worker->used.gpus && gpus <= worker->has.gpus);
    EXPECT(world,
           memory_bytes == worker->used.memory_bytes && memory_bytes <= worker->has.memory_bytes);
    EXPECT(world, licences == worker->used.resources[0] &&
                      licences <= worker->has.resources.items[0].amount);
    EXPECT(world, backlog_us <= 6 * (uint64_t)worker->has.threads * PREFILL_US);
    EXPECT(world, list_has(&world->graph->open, &worker->in_open) ==
                      (threads < worker->has.threads && !worker->is_draining));
}

/* After planning, a thread may be idle only for the sake of something that needs more than one. */
static void check_no_idling(const struct world *world) {
    const struct graph *graph = world->graph;
    bool has_plain = false;
    list_each (owner, &graph->in_line, struct owner, in_graph) {
        list_each (queue, &owner->in_line, struct queue, in_line) {
            const struct needs *needs = &queue->needs;
            if (queue_is_pinned(queue) || queue->gang_size > 0 || needs->threads > 1 ||
                needs->gpus > 0 || needs->memory_bytes > 0 || needs->resources.count > 0)
                return;
            has_plain = true;
        }
    }
    EXPECT(world, graph->changed || !has_plain || graph->open.first == NULL);
}

void check_invariants(const struct world *world) {
    uint64_t in_state[TASK_STATE_COUNT] = {0};
    array_each (client, &world->clients) {
        if ((*client)->owner == NULL)
            continue;
        id_map_each (task, &(*client)->owner->tasks, struct task) {
            check_task(world, task);
            in_state[task->state]++;
        }
    }
    EXPECT(world, world->daemon != NULL ||
                      memcmp(in_state, world->graph->in_state, sizeof(in_state)) == 0);
    list_each (worker, &world->graph->workers, struct worker, in_graph)
        check_worker(world, worker);
    check_no_idling(world);
}
