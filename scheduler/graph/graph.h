/* The scheduler's core: tasks, their dependencies, and where they run. It does no I/O and reads no
 * clock. Calls tell it what happened; it answers through a sink, which must not call back.
 *
 * A barrier ends when all its inputs have. A gang starts on all its workers at once or on none, and
 * fails as one. Each attempt at a task is a run with an id of its own, which also names its result,
 * so a late or repeated answer is never taken for a current one. */
#pragma once

#include "proto/message.h"
#include "proto/resources.h"

struct graph;
struct owner; /* a client or a job; its tasks have their own ids */
struct worker;

enum {
    OWNER_TASKS_MAX = 1 << 24,
    /* Different functions, needs and pins among one client's tasks. */
    OWNER_QUEUES_MAX = 4096,
    /* A task fails once it has lost a worker or an input this many times. */
    TASK_LOSSES_MAX = 5,
};
/* Of arguments, input lists and small results. */
#define OWNER_BYTES_MAX ((uint64_t)2 << 30)

struct needs {
    uint32_t threads, gpus;
    uint64_t memory_bytes;
    struct resources resources;
};

/* What has become of a task. Its bytes are valid until the next call. */
struct outcome {
    uint64_t task;
    enum error_code code;
    uint64_t size;
    struct bytes bytes; /* a small result, or the error's text */
    uint64_t blob;      /* of a larger result, which is on */
    void *holder;       /* this worker's link, or with the scheduler if NULL */
    struct bytes report;
    bool is_for_job;
};

struct graph_sink {
    void *context;
    void (*send)(void *context, void *worker_link, const struct message *message);
    /* Once for each task, when it first ends. */
    void (*finished)(void *context, void *owner_link, const struct outcome *outcome);
    /* No task needs this value any longer. */
    void (*forget)(void *context, uint64_t blob);
};

struct graph *graph_new(const struct graph_sink *sink);
/* Owners and workers must have been removed. */
void graph_free(struct graph *graph);
/* Starts whatever can start. Call it after any of the calls below, or a batch of them. */
void graph_plan(struct graph *graph);
/* A number that no run or blob has had. */
uint64_t graph_new_id(struct graph *graph);
/* New ids will be higher than this. */
void graph_skip_ids(struct graph *graph, uint64_t last);

struct worker_spec {
    uint32_t id;
    const char *name, *host, *address;
    struct needs has;
};
struct worker *graph_add_worker(struct graph *graph, const struct worker_spec *spec, void *link);
/* `why` goes into the errors of tasks that cannot do without it. */
void graph_remove_worker(struct graph *graph, struct worker *worker, const char *why);
/* From now on it gets only the tasks that jobs give it by its id. */
void graph_drain_worker(struct graph *graph, struct worker *worker);
/* Takes done, failed and returned. */
void graph_on_answer(struct graph *graph, struct worker *worker, const struct message *answer);

/* A job's tasks have effects on their worker, so they are never moved, repeated or recomputed. */
struct owner *graph_add_owner(struct graph *graph, uint64_t id, bool is_job, void *link);
/* Ends its tasks without a word, and has the workers drop all that is its. */
void graph_remove_owner(struct graph *graph, struct owner *owner);

/* From now on the sink names the owner by `link`. */
void graph_relink_owner(struct owner *owner, void *link);

/* The processes of the owner's gang hold so much of a worker's memory after it has ended. They are
 * evicted when a task needs the room, or when one of their workers is lost. */
void graph_keep_cached_matrix(struct graph *graph, struct owner *owner, uint32_t worker,
                              uint64_t bytes);
/* Stops counting that memory, before it is counted anew. */
void graph_forget_cached_matrices(struct graph *graph, struct owner *owner);
/* Ends those processes, each once it is idle. */
void graph_evict(struct graph *graph, struct owner *owner);
bool graph_has_cached_matrices(const struct owner *owner);

struct task_spec {
    uint64_t id;
    struct bytes function; /* empty for a barrier */
    uint64_t plugin;       /* the id of a value, or 0 */
    struct bytes argument;
    const uint64_t *inputs;
    size_t input_count;
    int32_t priority;
    uint32_t retries, timeout_ms;
    uint32_t threads, gpus;
    uint32_t worker_id; /* fails without that worker */
    uint64_t memory_bytes;
    struct bytes resources;
    struct bytes worker_name; /* waits for a worker of that name */
};
/* The owner holds each new task until it releases it. */
bool graph_add_task(struct graph *graph, struct owner *owner, const struct task_spec *spec,
                    struct error *error);
bool graph_add_gang(struct graph *graph, struct owner *owner, const struct task_spec *members,
                    size_t count, struct error *error);
/* A finished task whose result is a blob that the scheduler keeps. */
bool graph_add_value(struct graph *graph, struct owner *owner, uint64_t id, uint64_t blob,
                     uint64_t size, struct error *error);
/* Moves the result of a task that no other depends on to a new task of another owner, which is not
 * told of it. The bytes stay where they are, and the first task is left with an empty result.
 * Returns false, and does nothing, if that task has no result at present. */
bool graph_hand_over(struct graph *graph, struct owner *from, uint64_t task, struct owner *to,
                     uint64_t new_task);
/* The id of a worker that has the task's result, or 0. */
uint32_t graph_holder_of(const struct owner *owner, uint64_t task);
/* Both ignore a task that is unknown. An unfinished task that nothing needs is cancelled. */
void graph_release(struct graph *graph, struct owner *owner, uint64_t task);
void graph_cancel(struct graph *graph, struct owner *owner, uint64_t task);

/* False while the task is unfinished, unknown or being recomputed. */
bool graph_outcome(const struct owner *owner, uint64_t task, struct outcome *out);
/* Whether it has tasks that are ready, and none that runs. */
bool graph_owner_is_queued(const struct owner *owner);
/* Appends why the task has not ended, as a phrase that can follow "it". */
void graph_explain(struct graph *graph, struct owner *owner, uint64_t task, struct buffer *out);
/* Calls `report` for each kind of task that no worker could ever run. */
void graph_explain_stuck(struct graph *graph,
                         void (*report)(void *context, size_t tasks, const char *why),
                         void *context);

struct run_facts {
    uint64_t run, task;
    void *owner_link, *worker_link;
    bool is_job;
};
/* Both are false unless the run, or a run of the task, is under way. */
bool graph_find_run(const struct graph *graph, uint64_t run, struct run_facts *out);
bool graph_run_of(const struct owner *owner, uint64_t task, struct run_facts *out);

struct graph_counts {
    uint64_t waiting, ready, running, done, failed; /* the last two since the start */
};
struct graph_counts graph_count(const struct graph *graph);
/* For the tasks of the clients that are connected. A function may be reported several times. */
void graph_count_by_function(const struct graph *graph,
                             void (*report)(void *context, const char *function,
                                            const struct graph_counts *counts),
                             void *context);
size_t graph_worker_runs(const struct worker *worker);
/* Whether the worker of that id runs a client's task. */
bool graph_worker_serves_clients(const struct graph *graph, uint32_t worker);
bool graph_worker_has_client_results(const struct worker *worker);
/* The threads that clients' tasks would take if all that are ready could start. */
uint64_t graph_count_wanted_threads(const struct graph *graph);
