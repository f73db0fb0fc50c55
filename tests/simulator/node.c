/* A simulated worker. It obeys the protocol as the real one does, and computes real values from the
 * inputs it is given, so that a wrong or stale input shows in the result. */
#include "tests/simulator/world.h"

#include <stdio.h>
#include <sys/param.h>

/* As on a real cluster, a few fetches can time out before the holder's death is noticed. */
enum { DEATH_UNNOTICED_US_MAX = 300000, FETCH_TIMEOUT_US = 120000 };

struct node *node_join(struct world *world, const struct needs *has) {
    struct node *node = NEW(struct node);
    array_push(&world->nodes, node);
    *node = (struct node){world, (uint32_t)world->nodes.count, *has, .alive = true};
    char name[16], address[16];
    snprintf(name, sizeof(name), "w%u", node->id);
    snprintf(address, sizeof(address), "%u", node->id);
    struct worker_spec spec = {node->id, name, name, address, *has};
    node->worker = graph_add_worker(world->graph, &spec, node);
    if (world->daemon != NULL)
        daemon_on_join(node, &spec);
    return node;
}

struct node *node_at(const struct world *world, struct bytes address) {
    char *text = bytes_to_text(address);
    struct node *node = world->nodes.items[strtoul(text, NULL, 10) - 1];
    free(text);
    return node;
}

static void end_run(struct node *node, struct sim_run *run) {
    node->threads_busy -= run->started ? (uint32_t)run->terms.threads : 0;
    list_remove(&node->runs, &run->link);
    array_free(&run->inputs);
    step_run_free(run->step);
    free(run);
}

/* Of one owner, or of all if `owner` is 0. */
static void drop(struct node *node, uint64_t owner) {
    list_each (run, &node->runs, struct sim_run, link)
        if (owner == 0 || run->terms.owner == owner)
            end_run(node, run);
    id_map_each (blob, &node->blobs, struct sim_blob)
        if (owner == 0 || blob->owner == owner)
            free(id_map_take(&node->blobs, blob->id));
}

void node_clear(struct node *node) {
    drop(node, 0);
    scratch_drop_all(node);
    id_map_free(&node->blobs);
    array_free(&node->inputs);
}

void node_die(struct node *node) {
    struct world *world = node->world;
    node->alive = false;
    world->losses++;
    list_include(&world->draining, &node->in_draining, false);
    node_clear(node);
    /* What it had sent and the scheduler has not read by then is lost. */
    world_schedule(
        world, (struct happening){world->now_us +
                                      roll(world, one_in(world, 4) ? DEATH_UNNOTICED_US_MAX : 1000),
                                  .kind = DEATH_NOTICED, .node = node});
}

void node_disturb(struct node *node) {
    struct world *world = node->world;
    if (!node->alive || !world->has_faults)
        return;
    if (one_in(world, 2)) {
        node->stalled_until_us = world->now_us + roll(world, 200000);
        return;
    }
    node_die(node);
    if (one_in(world, 2))
        node_join(world, &node->has);
}

static struct recipe *recipe_of(const struct node *node, const struct sim_run *run) {
    return &node->world->clients.items[run->terms.owner - 1]
                ->recipes.items[run->task + run->terms.rank - 1];
}

static void keep_busy(struct node *node, const struct sim_run *run) {
    struct world *world = node->world;
    uint64_t duration_us = FETCH_TIMEOUT_US;
    if (world->daemon == NULL)
        duration_us = recipe_of(node, run)->duration_us;
    else if (run->missing_blob == 0)
        duration_us = 100 + roll(world, world->step_us_max);
    world_schedule(world,
                   (struct happening){MAX(world->now_us, node->stalled_until_us) + duration_us,
                                      .kind = RUN_ENDS, .node = node, .run = run->terms.run});
}

static void start_runs(struct node *node) {
    struct world *world = node->world;
    list_each (run, &node->runs, struct sim_run, link) {
        if (run->started || (run->terms.patience_ms > 0 && node->threads_busy >= node->has.threads))
            continue;
        run->started = true;
        node->threads_busy += (uint32_t)run->terms.threads;
        EXPECT(world, node->threads_busy <= node->has.threads);
        keep_busy(node, run);
    }
}

static const struct sim_blob *fetch(struct node *node, const struct msg_input *input) {
    struct world *world = node->world;
    const struct sim_blob *source = id_map_get(&world->kept, input->blob);
    if (input->place.size > 0)
        source = id_map_get(&node_at(world, input->place)->blobs, input->blob);
    if (source != NULL && world->has_faults && one_in(world, 100)) {
        world->losses++;
        return NULL;
    }
    if (source != NULL)
        id_map_put(&node->blobs, input->blob, xmemdup(source, sizeof(*source)));
    return source;
}

static void on_input(struct node *node, const struct msg_input *input) {
    uint64_t value = 0;
    const struct sim_blob *blob = id_map_get(&node->blobs, input->blob);
    if (input->blob == 0 && input->bytes.size > 0)
        memcpy(&value, input->bytes.data, sizeof(value));
    else if (input->blob != 0 && blob == NULL && (blob = fetch(node, input)) == NULL)
        node->missing_blob = input->blob;
    array_push(&node->inputs, blob ? blob->value : value);
}

static void answer_missing(struct node *node, uint64_t run, uint64_t blob) {
    world_send(
        node, TO_SCHEDULER,
        &(struct message){MSG_FAILED, .failed = {run, ERROR_UNAVAILABLE,
                                                 bytes_of_text("cannot fetch an input"), blob}});
}

static void on_run(struct node *node, const struct msg_run *terms) {
    struct world *world = node->world;
    /* What the scheduler keeps for a job has no owner until a worker has fetched it for one. */
    if (world->daemon != NULL)
        id_map_each (blob, &node->blobs, struct sim_blob)
            blob->owner = blob->owner ? blob->owner : terms->owner;
    if (node->missing_blob != 0 && world->daemon == NULL) {
        answer_missing(node, terms->run, node->missing_blob);
    } else {
        struct sim_run *run = NEW(struct sim_run);
        *run = (struct sim_run){
            .terms = *terms, .inputs = node->inputs, .missing_blob = node->missing_blob};
        node->inputs = (value_list){0};
        if (world->daemon == NULL)
            memcpy(&run->task, terms->argument.data, sizeof(run->task));
        else if (run->missing_blob == 0)
            run->step = step_run_new(node, terms, &run->inputs);
        list_append(&node->runs, &run->link);
        EXPECT(world, terms->gang_size == 0 || terms->patience_ms == 0);
        if (terms->patience_ms > 0)
            world_schedule(world, (struct happening){world->now_us + 1000 * terms->patience_ms,
                                                     .kind = PATIENCE_ENDS, .node = node,
                                                     .run = terms->run});
    }
    node->inputs.count = node->missing_blob = 0;
}

static struct sim_run *find_run(const struct node *node, uint64_t id) {
    list_each (run, &node->runs, struct sim_run, link)
        if (run->terms.run == id)
            return run;
    return NULL;
}

static void answer_failed(struct node *node, const struct sim_run *run, enum error_code code,
                          const char *text) {
    world_send(
        node, TO_SCHEDULER,
        &(struct message){MSG_FAILED, .failed = {run->terms.run, code, bytes_of_text(text)}});
}

void node_on_message(struct node *node, const struct message *message) {
    struct sim_run *run;
    if (message->kind == MSG_INPUT) {
        on_input(node, &message->input);
    } else if (message->kind == MSG_RUN) {
        on_run(node, &message->run);
    } else if (message->kind == MSG_FREE) {
        free(id_map_take(&node->blobs, message->free.blob));
    } else if (message->kind == MSG_DROP) {
        if (!message->drop.only_ranks)
            drop(node, message->drop.owner);
        scratch_drop(node, &message->drop);
    } else if (message->kind == MSG_TELL && (run = find_run(node, message->tell.run)) != NULL) {
        if (run->step != NULL)
            step_run_hear(run->step, message->tell.json);
    } else if (message->kind == MSG_STOP && (run = find_run(node, message->stop.run)) != NULL) {
        answer_failed(node, run, ERROR_CANCELLED, "stopped");
        end_run(node, run);
    }
    start_runs(node);
}

void node_answer_done(struct node *node, uint64_t owner, uint64_t value, struct msg_done done) {
    uint8_t small[INLINE_BYTES_MAX] = {0};
    memcpy(small, &value, sizeof(value));
    if (done.size > INLINE_BYTES_MAX)
        id_map_put(&node->blobs, done.run,
                   xmemdup(&(struct sim_blob){done.run, value, owner}, sizeof(struct sim_blob)));
    else
        done.bytes = (struct bytes){small, done.size};
    world_send(node, TO_SCHEDULER, &(struct message){MSG_DONE, .done = done});
}

static void finish_for_client(struct node *node, const struct sim_run *run) {
    struct recipe *recipe = recipe_of(node, run);
    if (recipe->failures_left > 0) {
        recipe->failures_left -= recipe->failures_left != UINT32_MAX;
        answer_failed(node, run, ERROR_FAILED, "by design");
        return;
    }
    uint64_t sum = 0;
    array_each (input, &run->inputs)
        sum = fold(sum, *input);
    node_answer_done(node, run->terms.owner, fold(sum, run->task + run->terms.rank),
                     (struct msg_done){.run = run->terms.run,
                                       .size = recipe->size,
                                       .duration_us = recipe->duration_us});
}

void node_on_timer(struct node *node, uint64_t id, enum happening_kind kind) {
    struct sim_run *run = find_run(node, id);
    if (run == NULL || (kind == PATIENCE_ENDS && run->started))
        return;
    if (kind == PATIENCE_ENDS) {
        world_send(node, TO_SCHEDULER, &(struct message){MSG_RETURNED, .returned = {id}});
    } else if (node->world->daemon == NULL) {
        finish_for_client(node, run);
    } else if (run->missing_blob != 0) {
        node->world->losses++;
        answer_missing(node, id, run->missing_blob);
    } else if (!step_run_work(run->step)) {
        keep_busy(node, run);
        return;
    }
    end_run(node, run);
    start_runs(node);
}
