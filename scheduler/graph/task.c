/* A task's states, and what each change means for its neighbours. Changes spread through a work
 * list, not by recursion, so a chain may be of any length. */
#include "scheduler/graph/model.h"

#include <assert.h>
#include <inttypes.h>

#define TO(state) (1U << TASK_##state)
static const unsigned legal_moves[TASK_STATE_COUNT] = {
    [TASK_FREED] = TO(WAITING) | TO(DONE) | TO(FAILED),
    [TASK_WAITING] = TO(READY) | TO(DONE) | TO(FAILED) | TO(FREED),
    [TASK_READY] = TO(WAITING) | TO(RUNNING) | TO(FAILED) | TO(FREED),
    [TASK_RUNNING] = TO(WAITING) | TO(DONE) | TO(FAILED) | TO(FREED),
    [TASK_DONE] = TO(FAILED) | TO(FREED),
};

void task_touch(struct graph *graph, struct task *task) {
    if (!task->unsettled)
        array_push(&graph->unsettled, task);
    task->unsettled = true;
}

bool task_can_be_recomputed(const struct task *task) {
    return !task->queue->owner->is_job && task->gang == NULL && !task_is_barrier(task);
}

uint64_t task_recipe_bytes(size_t argument_size, size_t input_count) {
    return argument_size + input_count * sizeof(struct edge);
}

static void cut_edge(struct graph *graph, struct edge *edge) {
    edge->input->waiters -= task_is_active(edge->dependent);
    list_remove(&edge->input->dependents, &edge->link);
    task_touch(graph, edge->input);
    edge->input = NULL;
}

/* For a task that will never run again. */
static void drop_recipe(struct graph *graph, struct task *task) {
    for (uint32_t i = 0; i < task->input_count; i++)
        if (task->inputs[i].input != NULL)
            cut_edge(graph, &task->inputs[i]);
    task->queue->owner->bytes -= task_recipe_bytes(task->argument_size, task->input_count);
    free(task->argument);
    task->argument = NULL;
    task->argument_size = task->input_count = task->inputs_pending = 0;
}

static void leave_state(struct graph *graph, struct task *task) {
    if (task->state == TASK_READY)
        queue_leave(graph, task);
    else if (task->state == TASK_RUNNING && task->run != NULL)
        run_stop(graph, task->run);
    else if (task->state == TASK_DONE)
        result_free(graph, task, true);
    task->in_order = (struct link){0};
}

static void inform_dependents(struct graph *graph, struct task *task, bool was_done) {
    bool is_done = task->state == TASK_DONE;
    list_each (edge, &task->dependents, struct edge, link) {
        struct task *dependent = edge->dependent;
        dependent->inputs_pending += (uint32_t)was_done - (uint32_t)is_done;
        dependent->doomed |= task->state == TASK_FAILED;
        task_touch(graph, dependent);
        /* A barrier needs its inputs to end, but not their results. */
        if (is_done && task_is_barrier(dependent))
            cut_edge(graph, edge);
    }
}

static void count_in_queue(const struct task *task, int sign) {
    struct graph_counts *counts = &task->queue->counts;
    uint64_t change = (uint64_t)(int64_t)sign;
    counts->waiting += task->state == TASK_WAITING ? change : 0;
    counts->ready += task->state == TASK_READY ? change : 0;
    counts->running += task->state == TASK_RUNNING ? change : 0;
}

void task_move(struct graph *graph, struct task *task, enum task_state to) {
    assert(legal_moves[task->state] & (1U << to));
    bool was_active = task_is_active(task), was_done = task->state == TASK_DONE;
    leave_state(graph, task);
    graph->in_state[task->state]--;
    count_in_queue(task, -1);
    graph->in_state[task->state = to]++;
    count_in_queue(task, 1);
    if (to == TASK_READY)
        queue_enter(graph, task);
    for (uint32_t i = 0; was_active != task_is_active(task) && i < task->input_count; i++) {
        struct task *input = task->inputs[i].input;
        if (input != NULL) {
            input->waiters += was_active ? -1U : 1U;
            task_touch(graph, input);
        }
    }
    if (was_done || to == TASK_DONE || to == TASK_FAILED)
        inform_dependents(graph, task, was_done);
    task_touch(graph, task);
}

bool graph_outcome(const struct owner *owner, uint64_t id, struct outcome *out) {
    const struct task *task = id_map_get(&owner->tasks, id);
    if (task == NULL || (task->state != TASK_DONE && task->state != TASK_FAILED))
        return false;
    *out = (struct outcome){.task = id, .is_for_job = owner->is_job};
    if (task->state == TASK_FAILED) {
        out->code = task->failure->code;
        out->bytes = bytes_of_text(task->failure->text);
        out->size = out->bytes.size;
        return true;
    }
    const struct copy *copy = task->result->kept ? NULL : copy_find_whole(task->result);
    out->size = task->result->size;
    out->blob = task->result->blob;
    out->holder = copy ? copy->worker->link : NULL;
    out->bytes = (struct bytes){task->result->bytes, out->blob ? 0 : out->size};
    return true;
}

static void tell_owner(struct graph *graph, struct task *task, struct bytes report) {
    struct outcome outcome;
    if (task->told || !graph_outcome(task->queue->owner, task->id, &outcome))
        return;
    task->told = true;
    outcome.report = report;
    *(outcome.code == ERROR_NONE ? &graph->ever_done : &graph->ever_failed) += 1;
    *(outcome.code == ERROR_NONE ? &task->queue->counts.done : &task->queue->counts.failed) += 1;
    graph->sink.finished(graph->sink.context, task->queue->owner->link, &outcome);
}

/* A large result waits for its consumer's other inputs, so make those next. */
static void hurry_siblings(struct graph *graph, const struct task *task) {
    list_each (edge, &task->dependents, struct edge, link) {
        struct task *consumer = edge->dependent;
        for (uint32_t i = 0; !consumer->hurried && i < consumer->input_count; i++) {
            struct task *root = consumer->inputs[i].input;
            if (root != NULL && root->state == TASK_READY && root->tier == TIER_ROOT) {
                queue_leave(graph, root);
                root->tier = TIER_MISSED_ROOT;
                queue_enter(graph, root);
            }
        }
        consumer->hurried = true;
    }
}

void task_finish(struct graph *graph, struct task *task, struct result *result,
                 struct bytes report) {
    task_move(graph, task, TASK_DONE);
    task->result = result;
    if (result->blob == 0 || !task_can_be_recomputed(task))
        drop_recipe(graph, task);
    if (result->blob != 0)
        hurry_siblings(graph, task);
    tell_owner(graph, task, report);
}

static void fail_alone(struct graph *graph, struct task *task, struct failure *failure) {
    failure->references++;
    task_move(graph, task, TASK_FAILED);
    task->failure = failure;
    drop_recipe(graph, task);
    tell_owner(graph, task, (struct bytes){0});
}

static void fail_with(struct graph *graph, struct task *task, struct failure *failure) {
    bool takes_gang = task->gang != NULL && task_is_active(task);
    fail_alone(graph, task, failure);
    for (uint32_t i = 0; takes_gang && i < task->gang->size; i++)
        if (task->gang->members[i] != NULL && task_is_active(task->gang->members[i]))
            fail_alone(graph, task->gang->members[i], failure);
}

void task_fail(struct graph *graph, struct task *task, enum error_code code, const char *format,
               ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    struct error error;
    error_set(&error, code, "%s", buffer_text(&text));
    buffer_free(&text);
    size_t size = strlen(error.message) + 1;
    struct failure *failure = xmalloc(sizeof(*failure) + size);
    *failure = (struct failure){.code = code};
    memcpy(failure->text, error.message, size);
    fail_with(graph, task, failure);
}

void task_discard(struct graph *graph, struct task *task) {
    if (task->state == TASK_DONE)
        result_free(graph, task, false);
    if (task->state == TASK_FAILED && --task->failure->references == 0)
        free(task->failure);
    if (task->gang != NULL) {
        task->gang->members[task->rank] = NULL;
        if (--task->gang->remaining == 0)
            free(task->gang);
    }
    graph->in_state[task->state]--;
    free(task->argument);
    free(task);
}

static void destroy(struct graph *graph, struct task *task) {
    struct queue *queue = task->queue;
    drop_recipe(graph, task);
    id_map_take(&queue->owner->tasks, task->id);
    task_discard(graph, task);
    queue_release(queue);
}

static bool is_wanted(const struct task *task) {
    return task->held || task->waiters > 0;
}

/* A member that nobody wants must still run for the others' sake. */
static bool gang_is_wanted(struct gang *gang) {
    for (uint32_t tried = 0; gang != NULL && tried < gang->size; tried++) {
        const struct task *member = gang->members[gang->last_wanted];
        if (member != NULL && is_wanted(member))
            return true;
        gang->last_wanted = (gang->last_wanted + 1) % gang->size;
    }
    return false;
}

static void touch_an_active_member(struct graph *graph, struct gang *gang) {
    for (; gang->first_active < gang->size; gang->first_active++) {
        struct task *member = gang->members[gang->first_active];
        if (member != NULL && task_is_active(member)) {
            task_touch(graph, member);
            return;
        }
    }
}

static void advance(struct graph *graph, struct task *task) {
    for (uint32_t i = 0; task->doomed && i < task->input_count; i++) {
        const struct task *input = task->inputs[i].input;
        if (input != NULL && input->state == TASK_FAILED) {
            fail_with(graph, task, input->failure);
            return;
        }
    }
    if (task->inputs_pending > 0)
        return;
    if (task_is_barrier(task))
        task_finish(graph, task, result_new(task->queue->owner, 0, 0, (struct bytes){0}),
                    (struct bytes){0});
    else
        task_move(graph, task, TASK_READY);
}

static void settle_wanted(struct graph *graph, struct task *task) {
    if (task->state == TASK_WAITING)
        advance(graph, task);
    else if ((task->state == TASK_READY && task->inputs_pending > 0) ||
             (task->state == TASK_FREED && task_can_be_recomputed(task)))
        task_move(graph, task, TASK_WAITING);
    else if (task->state == TASK_FREED)
        task_fail(graph, task, ERROR_WORKER_LOST,
                  "the result of task %" PRIu64 " (%s) is needed "
                  "again after a worker's loss, but a gang is not run again",
                  task->id, task->queue->function);
}

static void settle_unwanted(struct graph *graph, struct task *task) {
    bool is_ancestor = task->dependents.first != NULL;
    /* This may have been the member that the others ran for. */
    if (task->gang != NULL && !task_is_active(task))
        touch_an_active_member(graph, task->gang);
    if (task_is_active(task) && !task->told) {
        task_fail(graph, task, ERROR_CANCELLED, "task %" PRIu64 " was released", task->id);
    } else if (task_is_active(task) || task->state == TASK_DONE) {
        /* What the scheduler holds has no recipe, so it stays while a descendant may need it. */
        bool irreplaceable =
            task->state == TASK_DONE && (task->result->blob == 0 || task->result->kept);
        if (!irreplaceable || !is_ancestor)
            task_move(graph, task, TASK_FREED);
    } else if (!is_ancestor) {
        destroy(graph, task);
    }
}

void tasks_settle(struct graph *graph) {
    while (graph->unsettled.count > 0) {
        struct task *task = array_pop(&graph->unsettled);
        task->unsettled = false;
        if (is_wanted(task) || (task_is_active(task) && gang_is_wanted(task->gang)))
            settle_wanted(graph, task);
        else
            settle_unwanted(graph, task);
    }
}
