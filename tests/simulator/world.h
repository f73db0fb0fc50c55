/* A simulated cluster around the real core. One seed decides the graphs or jobs that
 * clients submit, how long tasks take, which fail, when workers join, stall and die, and which
 * messages come late, twice, or never. */
#pragma once

#include "scheduler/graph/model.h"

#include "common/hash.h"
#include "scheduler/jobs/table.h"

/* What a client knows of one of its tasks. Its id is its place among them, plus one. */
struct recipe {
    ARRAY(uint64_t) inputs;
    uint64_t value; /* that it must give */
    uint64_t size, duration_us;
    uint32_t failures_left; /* UINT32_MAX: it always fails */
    uint32_t gang_size;     /* its gang starts at id - rank */
    uint32_t rank;
    bool is_barrier, is_value;
    bool may_fail; /* it or an ancestor fails by design, is cancelled, or is in such a gang */
    bool must_fail;
    bool held, told;
};

struct client {
    struct world *world;
    struct owner *owner; /* NULL once it has left */
    uint64_t id;
    ARRAY(struct recipe) recipes;
};

struct sim_blob {
    uint64_t id, value, owner;
    size_t other_holders;
};

typedef ARRAY(uint64_t) value_list;

struct sim_run {
    struct link link;
    struct msg_run terms;
    value_list inputs;
    uint64_t task; /* of a client */
    bool started;
    struct step_run *step; /* of a job */
    uint64_t missing_blob; /* for which a job's run is about to fail */
};

struct node {
    struct world *world;
    uint32_t id;
    struct needs has;
    struct worker *worker; /* NULL once the scheduler has noticed its death */
    bool alive;
    bool is_unfit; /* it is draining, or its scratch has filled up */
    bool is_from_before_restart;
    struct link in_draining;
    struct lane *lane;
    uint64_t stalled_until_us, inbound_us, outbound_us;
    struct id_map blobs, folders; /* the latter by owner */
    struct list runs;
    uint32_t threads_busy;
    uint64_t busy_us; /* when it was last seen with a run */
    /* Of the run whose inputs are arriving: */
    value_list inputs;
    uint64_t missing_blob;
};

enum happening_kind {
    TO_NODE,
    TO_SCHEDULER,
    RUN_ENDS,
    PATIENCE_ENDS,
    DEATH_NOTICED,
    ATTACHMENT_ARRIVES,
    TICK,
    MISCHIEF
};

struct happening {
    uint64_t at_us, order;
    enum happening_kind kind;
    struct node *node;
    uint64_t run;
    struct {
        uint64_t job, task, value;
    } attachment;
    struct buffer message;
};

struct world {
    /* These are NULL in a world of clients. */
    struct daemon *daemon;
    struct script *script;
    struct step_world *steps;

    uint64_t seed, random, now_us, order, events, answers, core_ns;
    uint64_t step_us_max;
    bool has_faults, is_verbose;
    uint64_t losses; /* of workers or fetches, so far */
    struct graph *graph;
    ARRAY(struct happening) agenda; /* a heap */
    ARRAY(struct node *) nodes;     /* by id - 1, dead ones too */
    struct list draining;
    ARRAY(struct client *) clients;
    struct id_map kept; /* the scheduler's blobs */
};

/* Prints the seed that replays the run, and exits. */
_Noreturn void world_fail(const struct world *world, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
#define EXPECT(world, condition)                                                                   \
    ((condition) ? (void)0 : world_fail(world, "%s:%d: %s", __FILE__, __LINE__, #condition))

static inline uint64_t roll(struct world *world, uint64_t bound) {
    return random_below(&world->random, bound);
}

static inline bool one_in(struct world *world, uint64_t odds) {
    return roll(world, odds) == 0;
}

/* A task's value depends on each of its inputs, in order. */
static inline uint64_t fold(uint64_t sum, uint64_t value) {
    return hash_u64(sum + 1) ^ value;
}

/* world.c */
void world_open(struct world *world, uint64_t seed, bool has_faults);
struct graph *world_new_graph(struct world *world);
void world_tell_event(const struct world *world, const json_t *event);
void world_schedule(struct world *world, struct happening happening);
/* Over the node's connection, which keeps order. */
void world_send(struct node *node, enum happening_kind direction, const struct message *message);
/* Plays the next happening. Returns false if there is none. */
bool world_step(struct world *world, void (*mischief)(struct world *));
void world_send_to_node(void *world, void *node, const struct message *message);
void world_release_blob(void *world, uint64_t blob);
void world_plan(struct world *world);
void world_close(struct world *world);

/* node.c */
struct node *node_join(struct world *world, const struct needs *has);
struct node *node_at(const struct world *world, struct bytes address);
void node_die(struct node *node);
/* Stalls or kills it, if the world has faults. */
void node_disturb(struct node *node);
/* The result is `done.size` bytes that stand for `value`. */
void node_answer_done(struct node *node, uint64_t owner, uint64_t value, struct msg_done done);
void node_on_message(struct node *node, const struct message *message);
void node_on_timer(struct node *node, uint64_t run, enum happening_kind kind);
void node_clear(struct node *node);

/* client.c */
struct client *client_join(struct world *world);
void client_add_random_task(struct client *client);
void client_add_plain_task(struct client *client, const uint64_t *inputs, size_t input_count);
void client_release(struct client *client, uint64_t task);
void client_cancel(struct client *client, uint64_t task);
void client_on_finished(void *context, void *client, const struct outcome *outcome);
/* Once all is quiet: every task has ended, and every held one has its right value or a reason. */
void client_check_results(struct client *client);
void client_leave(struct client *client);

/* step_run.c: a job's run on a node */
struct step_run *step_run_new(struct node *node, const struct msg_run *terms,
                              const value_list *inputs);
void step_run_hear(struct step_run *run, struct bytes text);
/* Does some of its work. Returns whether it has answered. */
bool step_run_work(struct step_run *run);
/* Accepts NULL. */
void step_run_free(struct step_run *run);

/* scratch.c */
void scratch_drop(struct node *node, const struct msg_drop *drop);
void scratch_drop_all(struct node *node);

/* daemon.c: what the scheduler hears in a world of jobs */
void daemon_on_join(struct node *node, const struct worker_spec *spec);
void daemon_on_loss(struct node *node);
void daemon_on_sent(struct node *node, const struct message *message);
void daemon_on_message(struct node *node, const struct message *message);
void daemon_on_attachment(struct world *world, const struct happening *arrival);
void daemon_end_turn(struct world *world);

/* random_jobs.c. Plays jobs in a world that has just been opened, and counts those that finish. */
void play_jobs(struct world *world, json_t *done_by_kind);

/* team.c. The same for many jobs at once. */
void play_team(struct world *world, json_t *done_by_kind);

/* scale.c. Prints the costs. Returns false if a task is given too much. */
bool measure_jobs(struct world *world, uint64_t workers);

/* invariants.c */
void check_invariants(const struct world *world);
