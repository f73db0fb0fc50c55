#include "scheduler/graph/model.h"

#include <inttypes.h>

struct result *result_new(struct owner *owner, uint64_t blob, uint64_t size, struct bytes bytes) {
    struct result *result = xmalloc(sizeof(*result) + bytes.size);
    *result = (struct result){.blob = blob, .size = size};
    if (bytes.size > 0)
        memcpy(result->bytes, bytes.data, bytes.size);
    owner->bytes += bytes.size;
    return result;
}

struct copy *copy_add(const struct graph *graph, struct task *task, struct result *result,
                      struct worker *worker) {
    struct copy *copy = NEW(struct copy);
    *copy = (struct copy){.task = task, .worker = worker, .since = graph->last_id};
    list_append(&result->copies, &copy->link);
    id_map_put(&worker->copies, result->blob, copy);
    return copy;
}

void copy_make_whole(struct result *result, struct copy *copy) {
    copy->whole = true;
    list_include(&result->whole_copies, &copy->in_whole, true);
}

struct copy *copy_find_whole(const struct result *result) {
    return LIST_ITEM(result->whole_copies.first, struct copy, in_whole);
}

void copy_move_last(struct result *result, struct copy *copy) {
    list_remove(&result->copies, &copy->link);
    list_append(&result->copies, &copy->link);
    list_remove(&result->whole_copies, &copy->in_whole);
    list_append(&result->whole_copies, &copy->in_whole);
}

static void copy_free(struct graph *graph, struct result *result, struct copy *copy,
                      bool tell_worker) {
    list_remove(&result->copies, &copy->link);
    list_include(&result->whole_copies, &copy->in_whole, false);
    id_map_take(&copy->worker->copies, result->blob);
    if (tell_worker && copy->worker->link != NULL)
        graph->sink.send(graph->sink.context, copy->worker->link,
                         &(struct message){MSG_FREE, .free = {result->blob}});
    free(copy);
}

void result_free(struct graph *graph, struct task *task, bool tell_workers) {
    struct result *result = task->result;
    list_each (copy, &result->copies, struct copy, link)
        copy_free(graph, result, copy, tell_workers || result->was_handed_over);
    if (result->kept)
        graph->sink.forget(graph->sink.context, result->blob);
    if (result->blob == 0)
        task->queue->owner->bytes -= result->size;
    free(result);
}

void copy_lose(struct graph *graph, struct copy *copy, const char *why) {
    struct task *task = copy->task;
    copy_free(graph, task->result, copy, true);
    if (task->result->kept || copy_find_whole(task->result) != NULL)
        return;
    if (task_can_be_recomputed(task))
        task_move(graph, task, TASK_FREED);
    else if (task->queue->owner->is_job)
        task_fail(graph, task, ERROR_WORKER_LOST, "%s", why);
    else
        task_fail(graph, task, ERROR_WORKER_LOST,
                  "the result of task %" PRIu64 " (%s) is gone, and a gang is not run again: %s",
                  task->id, task->queue->function, why);
}
