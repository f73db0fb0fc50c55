/* Where one task or gang goes, given what those ahead of it in the round are waiting for. */
#include "scheduler/graph/place.h"

#include <sys/param.h>

enum {
    BRIEF_US_MAX = 1000,
    /* How long a task may queue on a worker before it is handed back, */
    PATIENCE_MS = 20,
    /* and longer by the time its inputs would take to move. */
    TRANSFER_BYTES_PER_MS = 200 * 1000,
    RUNS_PER_THREAD_NEAR_DATA = 4,
    INPUTS_EXAMINED = 64,
    COPIES_EXAMINED = 8,
};

static bool has_extras(const struct needs *needs) {
    return needs->gpus > 0 || needs->memory_bytes > 0 || needs->resources.count > 0;
}

static bool share_extras(const struct needs *a, const struct needs *b) {
    for (size_t i = 0; i < a->resources.count; i++)
        if (resources_find(&b->resources, a->resources.items[i].name) != NULL)
            return true;
    return (a->gpus > 0 && b->gpus > 0) || (a->memory_bytes > 0 && b->memory_bytes > 0);
}

/* Threads are not kept free for a task that is waiting for a GPU, say, anyway. */
static bool would_delay(const struct queue *blocked, const struct worker *worker,
                        const struct queue *queue) {
    return worker_capacity(worker, &blocked->needs) > 0 &&
           (worker_has_free_extras(worker, &blocked->needs) ||
            share_extras(&blocked->needs, &queue->needs));
}

static bool may_use(const struct graph *graph, const struct worker *worker,
                    const struct queue *queue) {
    if (queue->only != NULL ? queue->only != worker : worker->is_draining)
        return false;
    if (worker->awaited_round == graph->round && would_delay(worker->awaited_by, worker, queue))
        return false;
    array_each (blocked, &graph->blocked)
        if (would_delay(*blocked, worker, queue))
            return false;
    return true;
}

static struct worker *find_free(const struct graph *graph, const struct queue *queue) {
    if (queue->only != NULL)
        return worker_has_free(queue->only, &queue->needs) && may_use(graph, queue->only, queue)
                   ? queue->only
                   : NULL;
    list_each (worker, &graph->open, struct worker, in_open)
        if (worker_has_free(worker, &queue->needs) && may_use(graph, worker, queue))
            return worker;
    return NULL;
}

static bool has_room(const struct graph *graph, const struct worker *worker,
                     const struct queue *queue) {
    return list_has(&graph->roomy, &worker->in_roomy) && may_use(graph, worker, queue);
}

static struct worker *find_roomy(const struct graph *graph, const struct queue *queue) {
    if (queue->only != NULL)
        return has_room(graph, queue->only, queue) ? queue->only : NULL;
    list_each (worker, &graph->roomy, struct worker, in_roomy)
        if (may_use(graph, worker, queue))
            return worker;
    return NULL;
}

/* The worker that holds the most bytes of the task's inputs; of equals, the least busy. */
static struct worker *find_holder(const struct graph *graph, const struct task *task,
                                  uint64_t *bytes) {
    struct worker *holders[INPUTS_EXAMINED * COPIES_EXAMINED], *best = NULL;
    size_t count = 0;
    for (uint32_t i = 0; i < MIN(task->input_count, INPUTS_EXAMINED); i++) {
        const struct result *result = task->inputs[i].input->result;
        /* A small value, such as a Python function, is as good as everywhere. */
        bool is_slight = result->kept && result->size <= RESIDENT_BYTES_MAX;
        const struct link *at = is_slight ? NULL : result->copies.first;
        for (int seen = 0; at != NULL && seen < COPIES_EXAMINED; at = at->next, seen++) {
            struct worker *worker = LIST_ITEM(at, struct copy, link)->worker;
            if (worker->local_bytes == 0)
                holders[count++] = worker;
            worker->local_bytes += MAX(result->size, 1);
        }
    }
    for (size_t i = 0; i < count; i++) {
        struct worker *worker = holders[i];
        bool better =
            best == NULL || worker->local_bytes > *bytes ||
            (worker->local_bytes == *bytes &&
             worker->used.threads * best->has.threads < best->used.threads * worker->has.threads);
        if (better && may_use(graph, worker, task->queue) &&
            worker_capacity(worker, &task->queue->needs) > 0) {
            best = worker;
            *bytes = worker->local_bytes;
        }
        worker->local_bytes = 0;
    }
    return best;
}

/* A task that was there when a worker died runs only on a free thread, so as not to be blamed
 * again for another's fault. */
static bool may_queue_on_worker(const struct task *task) {
    const struct queue *queue = task->queue;
    return !queue->owner->is_job && task->losses == 0 && queue->needs.threads == 1 &&
           !has_extras(&queue->needs);
}

static bool is_brief(const struct task *task) {
    const struct queue *queue = task->queue;
    return may_queue_on_worker(task) && queue->mean_us > 0 && queue->mean_us < BRIEF_US_MAX &&
           (task->tier == TIER_CONSUMER || !queue->makes_blobs);
}

static bool is_worth_waiting_at(const struct worker *holder, const struct task *task,
                                uint64_t patience_ms) {
    return may_queue_on_worker(task) && !task->impatient && !holder->stalled &&
           task->queue->mean_us < 1000 * patience_ms &&
           holder->used.threads < (uint64_t)holder->has.threads * RUNS_PER_THREAD_NEAR_DATA;
}

static bool place_alone(struct graph *graph, struct task *task) {
    const struct queue *queue = task->queue;
    struct run_terms terms = {.brief = is_brief(task)};
    uint64_t bytes = 0;
    struct worker *worker = task->input_count > 0 ? find_holder(graph, task, &bytes) : NULL;
    if (worker != NULL && !worker_has_free(worker, &queue->needs)) {
        uint64_t patience_ms = MIN(PATIENCE_MS + bytes / TRANSFER_BYTES_PER_MS, UINT32_MAX);
        if (is_worth_waiting_at(worker, task, patience_ms) ||
            (terms.brief && graph->open.first == NULL && has_room(graph, worker, queue)))
            terms.patience_ms = (uint32_t)patience_ms;
        else
            worker = NULL;
    }
    if (worker == NULL && (worker = find_free(graph, queue)) == NULL && terms.brief) {
        worker = find_roomy(graph, queue);
        terms.patience_ms = PATIENCE_MS;
    }
    if (worker != NULL)
        run_start(graph, task, worker, terms);
    return worker != NULL;
}

/* A client's members learn each other's hosts. A job's ranks meet through their tracker, and each
 * worker only watches that it can reach the next. */
static void start_gang(struct graph *graph, const struct gang *gang, struct worker **chosen) {
    bool is_job = gang->members[0]->queue->owner->is_job;
    struct buffer hosts = {0};
    for (uint32_t i = 0; !is_job && i < gang->size; i++)
        buffer_printf(&hosts, "%s%s", i > 0 ? "," : "", chosen[i]->host);
    for (uint32_t i = 0; i < gang->size; i++) {
        struct run_terms terms = {.hosts = buffer_bytes(&hosts)};
        if (is_job && gang->size > 1)
            terms.hosts = bytes_of_text(chosen[(i + 1) % gang->size]->address);
        run_start(graph, gang->members[i], chosen[i], terms);
    }
    buffer_free(&hosts);
}

static bool place_gang(struct graph *graph, const struct gang *gang) {
    struct worker **chosen = xcalloc(gang->size, sizeof(*chosen));
    uint32_t count = 0;
    for (; count < gang->size; count++) {
        struct queue *queue = gang->members[count]->queue;
        if (!queue_is_feasible(graph, queue) || (chosen[count] = find_free(graph, queue)) == NULL)
            break;
        worker_claim(graph, chosen[count], &queue->needs, 1);
    }
    for (uint32_t i = 0; i < count; i++)
        worker_claim(graph, chosen[i], &gang->members[i]->queue->needs, -1);
    if (count == gang->size)
        start_gang(graph, gang, chosen);
    free(chosen);
    return count == gang->size;
}

static void await_workers(struct graph *graph, struct queue *queue) {
    if (!queue_is_feasible(graph, queue))
        return;
    if (queue->only == NULL) {
        if (graph->blocked.count == 0 || graph->blocked.items[graph->blocked.count - 1] != queue)
            array_push(&graph->blocked, queue);
    } else if (queue->only->awaited_round != graph->round) {
        queue->only->awaited_round = graph->round;
        queue->only->awaited_by = queue;
    }
}

bool place(struct graph *graph, struct task *task) {
    const struct gang *gang = task->gang;
    if (gang != NULL ? place_gang(graph, gang) : place_alone(graph, task))
        return true;
    for (uint32_t i = 0; i < (gang != NULL ? gang->size : 1); i++)
        await_workers(graph, gang != NULL ? gang->members[i]->queue : task->queue);
    return false;
}
