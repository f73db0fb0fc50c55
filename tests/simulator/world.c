/* Simulated time, and the network. */
#include "tests/simulator/script.h"

#include "common/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

void world_fail(const struct world *world, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    fprintf(stderr,
            "event %" PRIu64 ": %s\nreplay with: simulate --first-seed %" PRIu64 " --seeds 1\n",
            world->events, buffer_text(&text), world->seed);
    _exit(1);
}

void world_tell_event(const struct world *world, const json_t *event) {
    struct buffer text = {0};
    json_write(&text, event);
    fprintf(stderr, "%9" PRIu64 " %s\n", world->now_us, buffer_text(&text));
    buffer_free(&text);
}

static void tell_message(const struct world *world, const struct node *node,
                         const struct message *message) {
    fprintf(stderr, "%9" PRIu64 " w%u %s", world->now_us, node->id, message_name(message->kind));
    if (message->kind == MSG_RUN)
        fprintf(stderr, " %" PRIu64 " %.*s", message->run.run, BYTES_ARG(message->run.function));
    else if (message->kind == MSG_DONE)
        fprintf(stderr, " %" PRIu64, message->done.run);
    else if (message->kind == MSG_FAILED)
        fprintf(stderr, " %" PRIu64 " %.*s", message->failed.run, BYTES_ARG(message->failed.text));
    else if (message->kind == MSG_NOTE)
        fprintf(stderr, " %" PRIu64 " %.*s", message->note.run, BYTES_ARG(message->note.json));
    fputc('\n', stderr);
}

static bool is_before(const struct happening *a, const struct happening *b) {
    return a->at_us != b->at_us ? a->at_us < b->at_us : a->order < b->order;
}

void world_schedule(struct world *world, struct happening happening) {
    happening.order = world->order++;
    array_push(&world->agenda, happening);
    struct happening *heap = world->agenda.items;
    size_t at = world->agenda.count - 1;
    for (; at > 0 && is_before(&happening, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = happening;
}

static struct happening take_next(struct world *world) {
    struct happening *heap = world->agenda.items, next = heap[0], last = array_pop(&world->agenda);
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < world->agenda.count; at = child) {
        child += child + 1 < world->agenda.count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return next;
}

static void post(struct node *node, enum happening_kind direction, uint64_t at_us,
                 const struct message *message) {
    struct happening happening = {at_us, .kind = direction, .node = node};
    message_encode(message, &happening.message);
    world_schedule(node->world, happening);
}

void world_send(struct node *node, enum happening_kind direction, const struct message *message) {
    struct world *world = node->world;
    uint64_t *last_us = direction == TO_NODE ? &node->inbound_us : &node->outbound_us;
    uint64_t delay_us = 50 + roll(world, world->has_faults && one_in(world, 20) ? 50000 : 200);
    post(node, direction, *last_us = MAX(*last_us, world->now_us + delay_us), message);
    if (direction == TO_SCHEDULER && message->kind != MSG_NOTE && world->has_faults &&
        one_in(world, 10))
        post(node, direction, *last_us + roll(world, 100000), message);
}

void world_send_to_node(void *context, void *node, const struct message *message) {
    struct world *world = context;
    if (world->daemon != NULL)
        daemon_on_sent(node, message);
    /* The network's time is not the core's. */
    uint64_t start_ns = clock_ns();
    world_send(node, TO_NODE, message);
    world->core_ns -= clock_ns() - start_ns;
}

void world_release_blob(void *context, uint64_t blob) {
    struct world *world = context;
    struct sim_blob *kept = id_map_get(&world->kept, blob);
    EXPECT(world, kept != NULL);
    if (kept->other_holders-- == 0)
        free(id_map_take(&world->kept, blob));
}

static void on_finished(void *world, void *owner, const struct outcome *outcome) {
    if (outcome->is_for_job)
        jobs_on_finished(owner, outcome);
    else
        client_on_finished(world, owner, outcome);
}

struct graph *world_new_graph(struct world *world) {
    return graph_new(
        &(struct graph_sink){world, world_send_to_node, on_finished, world_release_blob});
}

void world_open(struct world *world, uint64_t seed, bool has_faults) {
    *world = (struct world){.seed = seed,
                            .random = hash_u64(seed),
                            .step_us_max = 3000,
                            .has_faults = has_faults,
                            .is_verbose = world->is_verbose};
    world->graph = world_new_graph(world);
}

void world_plan(struct world *world) {
    uint64_t start_ns = clock_ns();
    if (world->daemon != NULL)
        daemon_end_turn(world);
    else
        graph_plan(world->graph);
    world->core_ns += clock_ns() - start_ns;
}

static void deliver(struct world *world, const struct happening *happening) {
    struct node *node = happening->node;
    struct bytes frame = buffer_bytes(&happening->message);
    struct message message;
    struct error error;
    EXPECT(world, message_decode(&frame, &message, &error));
    if (world->is_verbose)
        tell_message(world, node, &message);
    if (happening->kind == TO_NODE && node->alive) {
        node_on_message(node, &message);
    } else if (happening->kind == TO_SCHEDULER && node->worker != NULL && world->daemon != NULL) {
        daemon_on_message(node, &message);
    } else if (happening->kind == TO_SCHEDULER && node->worker != NULL) {
        uint64_t start_ns = clock_ns();
        graph_on_answer(world->graph, node->worker, &message);
        world->answers++;
        world->core_ns += clock_ns() - start_ns;
    }
}

static void notice_death(struct world *world, struct node *node) {
    if (node->worker != NULL && world->daemon != NULL)
        daemon_on_loss(node);
    else if (node->worker != NULL)
        graph_remove_worker(world->graph, node->worker, "its worker was lost");
    node->worker = NULL;
}

static void tick(struct world *world) {
    bool has_more = jobs_are_clearing_up(world->daemon->jobs);
    jobs_tick(world->daemon->jobs, world->now_us / 1000);
    if (has_more || !script_has_ended(world->script))
        world_schedule(world,
                       (struct happening){world->now_us + 1000 * (uint64_t)TICK_MS, .kind = TICK});
}

bool world_step(struct world *world, void (*mischief)(struct world *)) {
    if (world->agenda.count == 0)
        return false;
    struct happening next = take_next(world);
    world->now_us = MAX(world->now_us, next.at_us);
    world->events++;
    switch (next.kind) {
    case TO_NODE:
    case TO_SCHEDULER: deliver(world, &next); break;
    case RUN_ENDS:
    case PATIENCE_ENDS: node_on_timer(next.node, next.run, next.kind); break;
    case ATTACHMENT_ARRIVES: daemon_on_attachment(world, &next); break;
    case DEATH_NOTICED: notice_death(world, next.node); break;
    case TICK: tick(world); break;
    case MISCHIEF:
        EXPECT(world, mischief != NULL);
        mischief(world);
        break;
    }
    buffer_free(&next.message);
    return true;
}

void world_close(struct world *world) {
    array_each (client, &world->clients)
        client_leave(*client);
    while (world_step(world, NULL))
        continue;
    EXPECT(world, world->kept.count == 0 && world->graph->runs.count == 0);
    array_each (node, &world->nodes) {
        EXPECT(world, (*node)->blobs.count == 0 && (*node)->runs.first == NULL);
        if ((*node)->worker != NULL)
            graph_remove_worker(world->graph, (*node)->worker, "the end");
        node_clear(*node);
        free(*node);
    }
    array_each (client, &world->clients) {
        array_each (recipe, &(*client)->recipes)
            array_free(&recipe->inputs);
        array_free(&(*client)->recipes);
        free(*client);
    }
    graph_free(world->graph);
    id_map_free(&world->kept);
    array_free(&world->agenda);
    array_free(&world->nodes);
    array_free(&world->clients);
}
