/* A round of planning: whose task is placed next. Gangs go first, oldest first. Then the owner
 * with the fewest threads in use places its best task, until none can place any. */
#include "scheduler/graph/place.h"

/* Roots that make large results wait while this many consumers for each thread are ready. */
enum { READY_CONSUMERS_PER_THREAD = 2 };

static struct task *head(const struct queue *queue) {
    return ready_first(&queue->ready);
}

static bool lacks_its_worker(const struct graph *graph, const struct task *task) {
    for (uint32_t i = 0; i < (task->gang ? task->gang->size : 1); i++) {
        uint32_t id = (task->gang ? task->gang->members[i] : task)->queue->worker_id;
        if (id != 0 && id_map_get(&graph->workers_by_id, id) == NULL)
            return true;
    }
    return false;
}

static struct task *find_stranded(const struct graph *graph) {
    list_each (owner, &graph->in_line, struct owner, in_graph)
        list_each (queue, &owner->in_line, struct queue, in_line)
            if (owner->is_job && lacks_its_worker(graph, head(queue)))
                return head(queue);
    return NULL;
}

/* An owner whose gang has just had the workers must queue like any other, or a stream of gangs
 * would starve small tasks in its turn. */
static bool is_urgent(const struct graph *graph, const struct queue *queue) {
    return queue->gang_size > 0 && queue->owner->gang_runs == 0 &&
           queue->owner->gang_ended_round != graph->round;
}

static int older_gang_first(const void *a, const void *b) {
    return head(*(struct queue *const *)a)->gang->sequence <
                   head(*(struct queue *const *)b)->gang->sequence
               ? -1
               : 1;
}

static void place_urgent_gangs(struct graph *graph) {
    ARRAY(struct queue *) urgent = {0};
    list_each (owner, &graph->in_line, struct owner, in_graph)
        list_each (queue, &owner->in_line, struct queue, in_line)
            if (is_urgent(graph, queue) && queue_is_feasible(graph, queue))
                array_push(&urgent, queue);
    array_sort(&urgent, older_gang_first);
    array_each (queue, &urgent)
        if (is_urgent(graph, *queue))
            place(graph, head(*queue));
    array_free(&urgent);
}

static int best_last(const void *a, const void *b) {
    return task_goes_before(head(*(struct queue *const *)a), head(*(struct queue *const *)b)) ? 1
                                                                                              : -1;
}

static void gather_candidates(struct graph *graph, struct owner *owner) {
    owner->candidates.count = 0;
    list_each (queue, &owner->in_line, struct queue, in_line)
        if (!is_urgent(graph, queue) && queue_is_feasible(graph, queue))
            array_push(&owner->candidates, queue);
    array_sort(&owner->candidates, best_last);
}

static struct owner *neediest_owner(const struct graph *graph) {
    struct owner *best = NULL;
    list_each (owner, &graph->in_line, struct owner, in_graph) {
        if (owner->candidates.count == 0)
            continue;
        if (best == NULL || owner->threads_used < best->threads_used ||
            (owner->threads_used == best->threads_used && owner->spent_us < best->spent_us))
            best = owner;
    }
    return best;
}

static bool is_held_back(struct graph *graph, const struct task *task) {
    if (task->tier == TIER_CONSUMER || !task->queue->makes_blobs || task->waiters == 0 ||
        task->gang != NULL || task->queue->worker_id != 0)
        return false;
    /* Only consumers that will get to run count, or producers could wait for ever. */
    uint64_t consumers = 0;
    list_each (queue, &task->queue->owner->in_line, struct queue, in_line)
        if (head(queue)->tier == TIER_CONSUMER && queue_is_feasible(graph, queue))
            consumers += queue->ready.consumers;
    return consumers >= READY_CONSUMERS_PER_THREAD * graph->threads;
}

static void serve(struct graph *graph, struct owner *owner) {
    struct queue **candidates = owner->candidates.items;
    size_t at = owner->candidates.count - 1;
    struct queue *queue = candidates[at];
    if (is_held_back(graph, head(queue)) || !place(graph, head(queue)) || queue->ready.count == 0) {
        owner->candidates.count--;
        return;
    }
    for (; at > 0 && task_goes_before(head(candidates[at - 1]), head(queue)); at--)
        candidates[at] = candidates[at - 1];
    candidates[at] = queue;
}

void graph_plan(struct graph *graph) {
    if (!graph->changed)
        return;
    for (struct task *task; (task = find_stranded(graph)) != NULL; tasks_settle(graph))
        task_fail(graph, task, ERROR_WORKER_LOST, "a worker that the job needs was lost");
    /* Placing consumers can free producers that were held back earlier in the round. */
    for (uint64_t last_run = UINT64_MAX; last_run != graph->last_id; graph->round++) {
        last_run = graph->last_id;
        graph->blocked.count = 0;
        place_urgent_gangs(graph);
        list_each (owner, &graph->in_line, struct owner, in_graph)
            gather_candidates(graph, owner);
        for (struct owner *owner; (owner = neediest_owner(graph)) != NULL;)
            serve(graph, owner);
    }
    tasks_settle(graph);
    graph->changed = false;
}
