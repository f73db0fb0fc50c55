/* A simulated client: it builds a random graph, and knows what each task must come to. */
#include "tests/simulator/world.h"

#include <sys/param.h>

struct client *client_join(struct world *world) {
    struct client *client = NEW(struct client);
    array_push(&world->clients, client);
    *client =
        (struct client){world, graph_add_owner(world->graph, world->clients.count, false, client),
                        world->clients.count};
    return client;
}

static struct recipe *recipe_of(const struct client *client, uint64_t task) {
    return &client->recipes.items[task - 1];
}

/* Returns the task's id. */
static uint64_t note_recipe(struct client *client, struct recipe recipe, const uint64_t *inputs,
                            size_t input_count) {
    uint64_t id = client->recipes.count + 1, sum = 0;
    for (size_t i = 0; i < input_count; i++) {
        const struct recipe *input = recipe_of(client, inputs[i]);
        array_push(&recipe.inputs, inputs[i]);
        sum = fold(sum, input->value);
        recipe.may_fail |= input->may_fail;
        recipe.must_fail |= input->must_fail;
    }
    recipe.value = recipe.is_barrier ? 0 : fold(sum, id);
    recipe.held = true;
    array_push(&client->recipes, recipe);
    return id;
}

static void submit(struct client *client, struct recipe recipe, struct task_spec spec) {
    struct world *world = client->world;
    uint64_t first = client->recipes.count + 1;
    struct task_spec members[4];
    spec.argument = (struct bytes){(const uint8_t *)&first, sizeof(first)};
    for (; recipe.rank < MAX(recipe.gang_size, 1); recipe.rank++) {
        spec.id = note_recipe(client, recipe, spec.inputs, spec.input_count);
        members[recipe.rank] = spec;
    }
    struct error error;
    EXPECT(world, recipe.gang_size ? graph_add_gang(world->graph, client->owner, members,
                                                    recipe.gang_size, &error)
                                   : graph_add_task(world->graph, client->owner, &spec, &error));
}

void client_add_plain_task(struct client *client, const uint64_t *inputs, size_t input_count) {
    submit(client, (struct recipe){.size = 4096, .duration_us = 2000 + roll(client->world, 8000)},
           (struct task_spec){
               .function = bytes_of_text("plain"), .inputs = inputs, .input_count = input_count});
}

static void scatter(struct client *client) {
    struct world *world = client->world;
    uint64_t id = note_recipe(client, (struct recipe){.is_value = true}, NULL, 0),
             blob = graph_new_id(world->graph);
    id_map_put(&world->kept, blob,
               xmemdup(&(struct sim_blob){blob, recipe_of(client, id)->value, client->id},
                       sizeof(struct sim_blob)));
    struct error error;
    EXPECT(world, graph_add_value(world->graph, client->owner, id, blob, MIB, &error));
}

static void choose_needs(struct world *world, struct recipe *recipe, struct task_spec *spec) {
    spec->priority = one_in(world, 4) ? (int32_t)roll(world, 3) - 1 : 0;
    spec->threads = one_in(world, 10) ? 2 : 1;
    spec->gpus = one_in(world, 25);
    spec->memory_bytes = one_in(world, 25) ? 600 : 0;
    spec->resources = bytes_of_text(one_in(world, 25) ? "licence=1" : NULL);
    recipe->gang_size = one_in(world, 12) ? 1 + (uint32_t)roll(world, 4) : 0;
    if (one_in(world, 25)) {
        spec->retries = (uint32_t)roll(world, 3);
        recipe->failures_left = one_in(world, 3) ? UINT32_MAX : 1 + (uint32_t)roll(world, 2);
        /* Members share their retries, and cannot retry once one has finished. */
        recipe->may_fail = recipe->failures_left > spec->retries || recipe->gang_size > 0;
        recipe->must_fail = recipe->failures_left == UINT32_MAX;
    }
}

void client_add_random_task(struct client *client) {
    static const struct {
        const char *name;
        uint64_t size, duration_us;
    } functions[] = {{"brief", 8, 5},         {"brief", 8, 50},          {"brief", 8, 60000},
                     {"bulky", 1 << 20, 300}, {"bulky", 50 << 20, 3000}, {"slow", 2000, 40000}};
    struct world *world = client->world;
    uint64_t inputs[4], count = client->recipes.count;
    struct task_spec spec = {.inputs = inputs};
    for (uint64_t wanted = count > 0 ? roll(world, 5) : 0; wanted > 0; wanted--) {
        uint64_t input = count - roll(world, MIN(count, 12));
        if (recipe_of(client, input)->held)
            inputs[spec.input_count++] = input;
    }
    size_t choice = roll(world, COUNT_OF(functions));
    struct recipe recipe = {.size = functions[choice].size,
                            .duration_us = functions[choice].duration_us,
                            .is_barrier = one_in(world, 15)};
    if (!recipe.is_barrier) {
        spec.function = bytes_of_text(functions[choice].name);
        choose_needs(world, &recipe, &spec);
    }
    if (one_in(world, 20))
        scatter(client);
    else
        submit(client, recipe, spec);
}

void client_release(struct client *client, uint64_t task) {
    recipe_of(client, task)->held = false;
    graph_release(client->world->graph, client->owner, task);
}

void client_cancel(struct client *client, uint64_t task) {
    struct recipe *cancelled = recipe_of(client, task);
    for (uint32_t rank = 0; rank < MAX(cancelled->gang_size, 1); rank++)
        recipe_of(client, task - cancelled->rank + rank)->may_fail = true;
    array_each (recipe, &client->recipes)
        array_each (input, &recipe->inputs)
            recipe->may_fail |= recipe_of(client, *input)->may_fail;
    graph_cancel(client->world->graph, client->owner, task);
}

static void check_outcome(struct client *client, const struct outcome *outcome) {
    struct world *world = client->world;
    const struct recipe *recipe = recipe_of(client, outcome->task);
    if (outcome->code != ERROR_NONE) {
        EXPECT(world, memmem(outcome->bytes.data, outcome->bytes.size, "task ", 5) != NULL);
        bool is_unwanted = outcome->code == ERROR_CANCELLED && !recipe->held;
        if (!recipe->may_fail && !is_unwanted &&
            !(outcome->code == ERROR_WORKER_LOST && world->losses > 0))
            world_fail(world, "task %d has no reason to fail: %.*s", (int)outcome->task,
                       BYTES_ARG(outcome->bytes));
        return;
    }
    EXPECT(world, !recipe->must_fail);
    const struct node *holder = outcome->holder;
    const struct sim_blob *blob = id_map_get(holder ? &holder->blobs : &world->kept, outcome->blob);
    if (outcome->blob != 0)
        EXPECT(world, (holder != NULL && !holder->alive) ||
                          (blob != NULL && blob->value == recipe->value));
    else
        EXPECT(world, bytes_equal(outcome->bytes, (struct bytes){(const uint8_t *)&recipe->value,
                                                                 recipe->is_barrier ? 0 : 8}));
}

void client_on_finished(void *context, void *client, const struct outcome *outcome) {
    struct recipe *recipe = recipe_of(client, outcome->task);
    EXPECT(context, !recipe->told);
    recipe->told = true;
    check_outcome(client, outcome);
}

void client_check_results(struct client *client) {
    for (uint64_t task = 1; client->owner != NULL && task <= client->recipes.count; task++) {
        struct outcome outcome;
        struct buffer why = {0};
        if (!recipe_of(client, task)->told ||
            (recipe_of(client, task)->held && !graph_outcome(client->owner, task, &outcome))) {
            graph_explain(client->world->graph, client->owner, task, &why);
            world_fail(client->world, "all is quiet, but task %d %s", (int)task, buffer_text(&why));
        }
        if (recipe_of(client, task)->held)
            check_outcome(client, &outcome);
    }
}

void client_leave(struct client *client) {
    if (client->owner != NULL)
        graph_remove_owner(client->world->graph, client->owner);
    client->owner = NULL;
}
