/* A simulated cluster around the real core. One seed decides the graphs that clients build, how
 * long tasks take, which fail, when workers join, stall and die, and which messages come late,
 * twice, or never. */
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
    /* Of the training job: */
    char *function;
    json_t *arguments;
    uint64_t gang_size, steps;
    bool was_told;
};

struct node {
    struct world *world;
    uint32_t id;
    struct needs has;
    struct worker *worker; /* NULL once the scheduler has noticed its death */
    bool alive, is_draining;
    uint64_t stalled_until_us, inbound_us, outbound_us;
    struct id_map blobs;
    struct list runs;
    uint32_t threads_busy;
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
    MISCHIEF
};

struct happening {
    uint64_t at_us, order;
    enum happening_kind kind;
    struct node *node;
    uint64_t run, blob;
    struct buffer message;
};

struct training {
    struct jobs *jobs; /* NULL in a world of clients */
    int64_t rounds_announced;
    uint64_t ended_gang;
    bool has_ended, is_done;
};

struct world {
    struct training training;
    uint64_t seed, random, now_us, order, events, answers, core_ns;
    bool has_faults;
    uint64_t losses; /* of workers or fetches, so far */
    struct graph *graph;
    ARRAY(struct happening) agenda; /* a heap */
    ARRAY(struct node *) nodes;     /* by id - 1, dead ones too */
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
void node_die(struct node *node);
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

/* training.c */
void training_open(struct world *world);
void training_submit(struct world *world);
void training_on_note(struct world *world, const struct msg_note *note);
/* One step of a built-in. Returns whether it has ended. */
bool training_work(struct node *node, struct sim_run *run, uint64_t *value, json_t **report);
/* Checks how the job ended. */
void training_close(struct world *world);

/* invariants.c */
void check_invariants(const struct world *world);
