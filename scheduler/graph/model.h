/* The core's data, shared by its files and by the simulator's checks. */
#pragma once

#include "common/array.h"
#include "common/id_map.h"
#include "common/list.h"
#include "scheduler/graph/graph.h"

enum task_state {
    TASK_FREED,   /* no result, and none wanted; kept in case a dependent must be recomputed */
    TASK_WAITING, /* for inputs */
    TASK_READY,   /* for a worker */
    TASK_RUNNING,
    TASK_DONE,
    TASK_FAILED,
    TASK_STATE_COUNT
};

/* Among equal priorities, work that frees results goes before work that makes more. */
enum task_tier {
    TIER_CONSUMER,
    TIER_MISSED_ROOT, /* its consumer's other inputs are taking up room already */
    TIER_ROOT,
};

struct edge {
    struct link link;   /* in the input's dependents */
    struct task *input; /* NULL once cut */
    struct task *dependent;
};

struct task {
    uint64_t id;
    struct queue *queue;
    struct list dependents;
    union {
        struct link in_order;    /* READY, if heap_place is 0 */
        struct run *run;         /* RUNNING */
        struct result *result;   /* DONE */
        struct failure *failure; /* FAILED */
    };
    struct gang *gang;
    uint8_t *argument;
    uint32_t argument_size, input_count;
    uint32_t inputs_pending; /* edges whose input is not DONE */
    uint32_t waiters;        /* edges from dependents that are WAITING, READY or RUNNING */
    uint32_t heap_place, timeout_ms;
    int32_t priority;
    uint16_t rank;
    uint8_t state, tier, retries, losses;
    bool held : 1;      /* by its owner */
    bool told : 1;      /* its owner has heard that it ended */
    bool doomed : 1;    /* an input has failed */
    bool impatient : 1; /* it has waited for its inputs' holder once, in vain */
    bool hurried : 1;   /* its root inputs have been moved up */
    bool unsettled : 1;
    struct edge inputs[];
};

struct gang {
    uint64_t sequence; /* the older goes first */
    uint32_t size, ready, remaining;
    uint32_t first_active;  /* the members before it have ended, which is for good */
    uint32_t last_wanted;   /* where the search for a wanted member starts */
    struct task *members[]; /* NULL once destroyed */
};

struct result {
    uint64_t blob; /* 0: it is in `bytes` */
    uint64_t size;
    bool kept;            /* by the scheduler */
    bool was_handed_over; /* so a worker has it among the things of another owner */
    struct list copies, whole_copies;
    uint8_t bytes[];
};

struct copy {
    struct link link, in_whole;
    struct task *task;
    struct worker *worker;
    uint64_t since;  /* the run that first asked for it */
    uint32_t source; /* the worker it is being fetched from */
    bool whole;
};

/* Shared by a task and all that fail because of it. */
struct failure {
    size_t references;
    enum error_code code;
    char text[];
};

/* Tasks mostly become ready in order, and then a list does. The heap takes the others. */
struct ready_set {
    struct list in_order;
    ARRAY(struct task *) heap;
    size_t count, consumers;
};

/* One owner's tasks with the same function and needs. A gang is queued as its first member. */
struct queue {
    struct link in_owner, in_line;
    struct owner *owner;
    size_t references;
    char *function, *resources_text, *worker_name;
    uint64_t plugin, plugin_size;
    uint32_t worker_id;
    uint32_t gang_size; /* how many like this must start together; 0 outside gangs */
    struct needs needs;
    struct ready_set ready;

    uint64_t mean_us; /* 0 until one has run */
    bool makes_blobs;
    struct graph_counts counts;

    uint64_t checked_epoch; /* when these two were worked out: */
    bool feasible;
    struct worker *only;
};

struct owner {
    uint64_t id;
    void *link;
    bool is_job, has_run;
    struct id_map tasks;
    /* A list of its queues for each worker that they are pinned to by id, and under 0 the rest. */
    struct id_map queues;
    size_t queue_count;
    uint64_t bytes;
    struct list in_line; /* its queues that have ready tasks */
    struct link in_graph, in_clients;
    ARRAY(struct queue *) candidates; /* during a round: the best is last */

    uint64_t threads_used, spent_us;
    uint32_t gang_runs;
    uint64_t gang_ended_round;

    struct id_map cached_bytes; /* of its matrices, by worker */
    struct link in_caching;
};

struct run {
    uint64_t id;
    struct link link;
    struct task *task; /* NULL once told to stop; it holds its resources until it answers */
    struct queue *queue;
    struct worker *worker;
    uint64_t cost_us;
};

struct worker {
    uint32_t id;
    void *link;
    char *name, *host, *address;
    struct needs has;
    struct {
        uint64_t threads, gpus, memory_bytes, resources[RESOURCES_MAX];
    } used; /* threads count tasks that queue there too */
    struct list runs;
    size_t run_count;
    struct id_map copies;
    uint64_t backlog_us;
    bool is_draining;
    bool stalled; /* it has handed work back, and finished none since */
    struct link in_graph, in_open, in_roomy;

    const struct queue *awaited_by; /* in this round only: */
    uint64_t awaited_round;
    uint64_t local_bytes; /* while one task is being placed */
};

struct graph {
    struct graph_sink sink;
    uint64_t last_id, round;
    uint64_t epoch; /* changes with the set of workers */
    bool changed;
    struct list workers;
    struct list open;  /* workers with a free thread */
    struct list roomy; /* workers that can queue more brief tasks */
    struct id_map workers_by_id, runs;
    uint64_t threads;
    struct list clients;        /* the owners that are no jobs */
    struct list in_line;        /* owners that have ready tasks */
    struct list caching_owners; /* that have cached matrices, the longest unused first */
    uint64_t virtual_us;        /* what the owner last served had spent */
    ARRAY(struct task *) unsettled;
    ARRAY(const struct queue *) blocked; /* in this round, and not pinned */
    uint64_t in_state[TASK_STATE_COUNT], ever_done, ever_failed;
};

/* How much work a thread is given ahead: enough to hide a round trip. */
enum { PREFILL_US = 4000 };

static inline bool task_is_active(const struct task *task) {
    return task->state >= TASK_WAITING && task->state <= TASK_RUNNING;
}

static inline bool task_is_barrier(const struct task *task) {
    return task->queue->function[0] == '\0';
}

static inline bool queue_is_pinned(const struct queue *queue) {
    return queue->worker_id != 0 || queue->worker_name[0] != '\0';
}

/* task.c */
void task_touch(struct graph *graph, struct task *task);
/* Follows up on every touched task until nothing more changes. */
void tasks_settle(struct graph *graph);
void task_move(struct graph *graph, struct task *task, enum task_state to);
void task_finish(struct graph *graph, struct task *task, struct result *result,
                 struct bytes report);
void task_fail(struct graph *graph, struct task *task, enum error_code code, const char *format,
               ...) __attribute__((format(printf, 4, 5)));
bool task_can_be_recomputed(const struct task *task);
/* For an owner's end: frees the task without a look at any other. */
void task_discard(struct graph *graph, struct task *task);
uint64_t task_recipe_bytes(size_t argument_size, size_t input_count);

/* result.c */
struct result *result_new(struct owner *owner, uint64_t blob, uint64_t size, struct bytes bytes);
void result_free(struct graph *graph, struct task *task, bool tell_workers);
struct copy *copy_add(const struct graph *graph, struct task *task, struct result *result,
                      struct worker *worker);
void copy_make_whole(struct result *result, struct copy *copy);
struct copy *copy_find_whole(const struct result *result);
/* Of a whole copy, which is then the last to be found. */
void copy_move_last(struct result *result, struct copy *copy);
/* Loses the result too if this was its last whole copy. */
void copy_lose(struct graph *graph, struct copy *copy, const char *why);

/* queue.c */
struct queue *queue_for(struct owner *owner, const struct task_spec *spec, uint32_t gang_size,
                        struct error *error);
void queue_release(struct queue *queue);
void queues_free(struct owner *owner);
void queue_enter(struct graph *graph, struct task *task);
void queue_leave(struct graph *graph, struct task *task);
/* Whether the workers could run its tasks if they had nothing else to do. */
bool queue_is_feasible(struct graph *graph, struct queue *queue);

/* ready_set.c */
bool task_goes_before(const struct task *a, const struct task *b);
void ready_add(struct ready_set *set, struct task *task);
void ready_remove(struct ready_set *set, struct task *task);
struct task *ready_first(const struct ready_set *set);

/* worker.c */
/* How many tasks with these needs the worker could run at once. */
uint64_t worker_capacity(const struct worker *worker, const struct needs *needs);
bool worker_has_free(const struct worker *worker, const struct needs *needs);
/* The same, leaving threads aside. */
bool worker_has_free_extras(const struct worker *worker, const struct needs *needs);
/* `sign` is 1 to take the resources and -1 to give them back. */
void worker_claim(struct graph *graph, struct worker *worker, const struct needs *needs, int sign);
void worker_relist(struct graph *graph, struct worker *worker);

/* cached_matrices.c */
void cached_matrices_make_room(struct graph *graph, const struct worker *worker);
void cached_matrices_lose_worker(struct graph *graph, const struct worker *worker);

/* run.c */
struct run_terms {
    uint32_t patience_ms;
    bool brief;
    struct bytes hosts;
};
void run_start(struct graph *graph, struct task *task, struct worker *worker,
               struct run_terms terms);
void run_stop(struct graph *graph, struct run *run);
/* Frees the run and its resources, and returns its task if it still had one. */
struct task *run_end(struct graph *graph, struct run *run);
/* The task's run has ended through no fault of its own. */
void task_suffer_loss(struct graph *graph, struct task *task, enum error_code code,
                      const char *why);
