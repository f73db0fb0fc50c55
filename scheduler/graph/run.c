/* Sending a task to a worker, and what its answer means. */
#include "scheduler/graph/model.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    BRIEF_COST_US_MIN = 8,
    /* What a task's messages count for in a worker's backlog. */
    BYTES_PER_US = 256,
};

static void send_to(struct graph *graph, const struct worker *worker,
                    const struct message *message) {
    if (worker->link != NULL)
        graph->sink.send(graph->sink.context, worker->link, message);
}

static void send_input(struct graph *graph, struct task *input, struct worker *worker) {
    struct result *result = input->result;
    struct message message = {MSG_INPUT, .input = {result->blob, result->size}};
    if (result->blob == 0) {
        message.input.bytes = (struct bytes){result->bytes, result->size};
    } else {
        struct copy *source = copy_find_whole(result);
        /* A worker that drains may be gone before it is asked, and the scheduler has the blob. */
        if (source != NULL && result->kept && source->worker->is_draining)
            source = NULL;
        struct copy *copy = id_map_get(&worker->copies, result->blob);
        (copy ? copy : copy_add(graph, input, result, worker))->source =
            source ? source->worker->id : 0;
        if (source != NULL) {
            message.input.place = bytes_of_text(source->worker->address);
            /* The next fetch goes to another holder. */
            copy_move_last(result, source);
        }
    }
    send_to(graph, worker, &message);
}

static void count_in(struct graph *graph, struct run *run, int sign) {
    struct owner *owner = run->queue->owner;
    uint64_t factor = (uint64_t)(int64_t)sign;
    owner->threads_used += factor * run->queue->needs.threads;
    owner->gang_runs += (uint32_t)factor * (run->queue->gang_size > 0);
    run->worker->run_count += factor;
    run->worker->backlog_us += factor * run->cost_us;
    worker_claim(graph, run->worker, &run->queue->needs, sign);
}

void run_start(struct graph *graph, struct task *task, struct worker *worker,
               struct run_terms terms) {
    struct queue *queue = task->queue;
    struct run *run = NEW(struct run);
    *run = (struct run){.id = graph_new_id(graph), .task = task, .queue = queue, .worker = worker};
    run->cost_us = terms.brief ? MAX(queue->mean_us, BRIEF_COST_US_MIN) +
                                     task->argument_size / BYTES_PER_US + task->input_count
                               : (uint64_t)queue->needs.threads * PREFILL_US;
    queue->references++;
    queue->owner->has_run = true;
    graph->virtual_us = queue->owner->spent_us;
    id_map_put(&graph->runs, run->id, run);
    list_append(&worker->runs, &run->link);
    count_in(graph, run, 1);
    if (queue->needs.memory_bytes > 0)
        cached_matrices_make_room(graph, worker);
    task_move(graph, task, TASK_RUNNING);
    task->run = run;

    for (uint32_t i = 0; i < task->input_count; i++)
        send_input(graph, task->inputs[i].input, worker);
    send_to(graph, worker,
            &(struct message){MSG_RUN, .run = {.run = run->id,
                                               .owner = queue->owner->id,
                                               .function = bytes_of_text(queue->function),
                                               .plugin = queue->plugin,
                                               .plugin_size = queue->plugin_size,
                                               .argument = {task->argument, task->argument_size},
                                               .threads = queue->needs.threads,
                                               .gpus = queue->needs.gpus,
                                               .timeout_ms = task->timeout_ms,
                                               .patience_ms = terms.patience_ms,
                                               .brief = terms.brief,
                                               .rank = task->rank,
                                               .gang_size = task->gang ? task->gang->size : 0,
                                               .hosts = terms.hosts}});
}

void run_stop(struct graph *graph, struct run *run) {
    run->task = NULL;
    send_to(graph, run->worker, &(struct message){MSG_STOP, .stop = {run->id}});
}

struct task *run_end(struct graph *graph, struct run *run) {
    struct task *task = run->task;
    if (task != NULL)
        task->run = NULL;
    if (run->queue->gang_size > 0)
        run->queue->owner->gang_ended_round = graph->round;
    count_in(graph, run, -1);
    list_remove(&run->worker->runs, &run->link);
    id_map_take(&graph->runs, run->id);
    queue_release(run->queue);
    free(run);
    return task;
}

/* Puts the task, or its whole gang, back to wait. A gang with a finished member cannot go back. */
static bool restart(struct graph *graph, struct task *task, uint8_t retries_spent, uint8_t losses) {
    struct task **members = task->gang ? task->gang->members : &task;
    uint32_t count = task->gang ? task->gang->size : 1;
    for (uint32_t i = 0; i < count; i++)
        if (members[i] == NULL || members[i]->state != TASK_RUNNING)
            return false;
    for (uint32_t i = 0; i < count; i++) {
        members[i]->retries -= retries_spent;
        members[i]->losses += losses;
        task_move(graph, members[i], TASK_WAITING);
    }
    return true;
}

void task_suffer_loss(struct graph *graph, struct task *task, enum error_code code,
                      const char *why) {
    if (task->queue->owner->is_job)
        task_fail(graph, task, code, "%s", why);
    else if (task->losses + 1 >= TASK_LOSSES_MAX)
        task_fail(graph, task, code,
                  "task %" PRIu64 " (%s) lost its worker or an input %d times; the last time, %s",
                  task->id, task->queue->function, TASK_LOSSES_MAX, why);
    else if (!restart(graph, task, 0, 1))
        task_fail(graph, task, code,
                  "task %" PRIu64 " (%s) failed after others of its gang had ended: %s", task->id,
                  task->queue->function, why);
}

static void learn_from(struct queue *queue, const struct msg_done *done) {
    uint64_t sample_us = MAX(done->duration_us, 1);
    queue->mean_us = queue->mean_us ? (7 * queue->mean_us + sample_us) / 8 : sample_us;
    queue->makes_blobs = done->size > INLINE_BYTES_MAX;
    queue->owner->spent_us += queue->needs.threads * sample_us;
}

static void on_done(struct graph *graph, struct run *run, const struct msg_done *done) {
    struct worker *worker = run->worker;
    bool is_blob = done->bytes.size != done->size || done->size > INLINE_BYTES_MAX;
    learn_from(run->queue, done);
    struct task *task = run_end(graph, run);
    if (task == NULL) {
        if (is_blob)
            send_to(graph, worker, &(struct message){MSG_FREE, .free = {done->run}});
        return;
    }
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct task *input = task->inputs[i].input;
        struct copy *copy =
            input->state == TASK_DONE ? id_map_get(&worker->copies, input->result->blob) : NULL;
        /* A copy begun after this run says nothing about it. Two values may be one kept blob, and
         * the copy is then of the first that the worker was sent. */
        if (copy != NULL && copy->since <= done->run)
            copy_make_whole(copy->task->result, copy);
    }
    struct result *result = result_new(task->queue->owner, is_blob ? done->run : 0, done->size,
                                       is_blob ? (struct bytes){0} : done->bytes);
    if (is_blob)
        copy_make_whole(result, copy_add(graph, task, result, worker));
    task_finish(graph, task, result, done->report);
}

/* The worker's copy did not come about, and the holder's is in doubt. */
static void on_missing(struct graph *graph, struct worker *worker, uint64_t blob, const char *why) {
    struct copy *copy = id_map_get(&worker->copies, blob);
    if (copy == NULL || copy->whole)
        return;
    const struct worker *holder = id_map_get(&graph->workers_by_id, copy->source);
    struct copy *source = holder && holder != worker ? id_map_get(&holder->copies, blob) : NULL;
    bool is_replaceable = copy->task->result->kept || task_can_be_recomputed(copy->task);
    copy_lose(graph, copy, why);
    if (source != NULL && is_replaceable)
        copy_lose(graph, source, why);
}

static void on_failed(struct graph *graph, struct run *run, const struct msg_failed *failed) {
    struct worker *worker = run->worker;
    struct task *task = run_end(graph, run);
    enum error_code code = failed->code ? (enum error_code)failed->code : ERROR_FAILED;
    if (failed->missing_blob != 0) {
        char *why = xasprintf("worker %s: %.*s", worker->name, BYTES_ARG(failed->text));
        on_missing(graph, worker, failed->missing_blob, why);
        if (task != NULL)
            task_suffer_loss(graph, task, ERROR_WORKER_LOST, why);
        free(why);
    } else if (task == NULL ||
               (task->retries > 0 && code != ERROR_USAGE && restart(graph, task, 1, 0))) {
        return;
    } else if (!task->queue->owner->is_job) {
        task_fail(graph, task, code, "task %" PRIu64 " (%s) failed on %s: %.*s", task->id,
                  task->queue->function, worker->name, BYTES_ARG(failed->text));
    } else if (code == ERROR_CRASHED || code == ERROR_KILLED) {
        task_fail(graph, task, code, "%s on worker %s: %.*s", task->queue->function, worker->name,
                  BYTES_ARG(failed->text));
    } else {
        task_fail(graph, task, code, "%.*s", BYTES_ARG(failed->text));
    }
}

static void on_returned(struct graph *graph, struct run *run) {
    struct task *task = run_end(graph, run);
    if (task == NULL)
        return;
    task->impatient = true;
    if (!restart(graph, task, 0, 0))
        task_fail(graph, task, ERROR_FAILED, "a worker handed back a member of a running gang");
}

void graph_on_answer(struct graph *graph, struct worker *worker, const struct message *answer) {
    uint64_t id = answer->kind == MSG_DONE     ? answer->done.run
                  : answer->kind == MSG_FAILED ? answer->failed.run
                                               : answer->returned.run;
    struct run *run = id_map_get(&graph->runs, id);
    if (run == NULL || run->worker != worker)
        return;
    worker->stalled = answer->kind == MSG_RETURNED && worker->run_count > 1;
    if (answer->kind == MSG_DONE)
        on_done(graph, run, &answer->done);
    else if (answer->kind == MSG_FAILED)
        on_failed(graph, run, &answer->failed);
    else
        on_returned(graph, run);
    tasks_settle(graph);
}

static bool describe(const struct run *run, struct run_facts *out) {
    if (run == NULL || run->task == NULL)
        return false;
    const struct owner *owner = run->queue->owner;
    *out =
        (struct run_facts){run->id, run->task->id, owner->link, run->worker->link, owner->is_job};
    return true;
}

bool graph_find_run(const struct graph *graph, uint64_t run, struct run_facts *out) {
    return describe(id_map_get(&graph->runs, run), out);
}

bool graph_run_of(const struct owner *owner, uint64_t id, struct run_facts *out) {
    const struct task *task = id_map_get(&owner->tasks, id);
    return task != NULL && task->state == TASK_RUNNING && describe(task->run, out);
}
