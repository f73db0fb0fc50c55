#include "tests/simulator/world.h"

#include "common/flags.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

enum { EVENTS_MAX = 1000000, TEAM_ONE_IN = 9 };

static struct world world;

static void on_crash(int number) {
    world_fail(&world, "the core crashed with signal %d", number);
}

static void join_worker(uint32_t threads, uint32_t extras) {
    node_join(&world,
              &(struct needs){
                  threads, extras, 1000 * (uint64_t)extras, {extras > 0, {{"licence", extras}}}});
}

static void make_mischief(struct world *place) {
    struct client *client = place->clients.items[roll(place, place->clients.count)];
    uint64_t choice = roll(place, 100),
             task = client->recipes.count ? 1 + roll(place, client->recipes.count) : 0;
    if (choice < 3)
        join_worker(1 + (uint32_t)roll(place, 3), (uint32_t)roll(place, 2));
    else if (choice < 11)
        node_disturb(place->nodes.items[roll(place, place->nodes.count)]);
    else if (client->owner == NULL)
        client_join(place);
    else if (choice < 12)
        client_leave(client);
    else if (choice < 14 && task != 0)
        client_cancel(client, task);
    else if (choice < 50 && task != 0)
        client_release(client, task);
    else
        for (uint64_t count = 1 + roll(place, 4); count > 0; count--)
            client_add_random_task(client);
}

static void play_until_quiet(void) {
    do {
        /* The daemon plans after a batch of messages, not after each. */
        if (world.agenda.count == 0 || !one_in(&world, 4))
            world_plan(&world);
        check_invariants(&world);
        EXPECT(&world, world.events < EVENTS_MAX);
    } while (world_step(&world, make_mischief));
}

static void check_all_is_freed(void) {
    array_each (client, &world.clients) {
        for (uint64_t task = 1; (*client)->owner != NULL && task <= (*client)->recipes.count;
             task++)
            client_release(*client, task);
        EXPECT(&world, (*client)->owner == NULL ||
                           ((*client)->owner->tasks.count == 0 && (*client)->owner->bytes == 0));
    }
    play_until_quiet();
    array_each (node, &world.nodes)
        EXPECT(&world, (*node)->blobs.count == 0);
}

static uint64_t play(uint64_t seed) {
    world_open(&world, seed, seed % 4 != 0);
    for (uint64_t count = 1 + roll(&world, 4); count > 0; count--)
        join_worker(1 + (uint32_t)roll(&world, 3), (uint32_t)roll(&world, 2));
    for (uint64_t count = 1 + roll(&world, 2); count > 0; count--)
        client_join(&world);
    uint64_t span_us = 1000 << roll(&world, 11);
    for (uint64_t count = 20 + roll(&world, 100); count > 0; count--)
        world_schedule(&world, (struct happening){roll(&world, span_us), .kind = MISCHIEF});
    play_until_quiet();
    /* Any task or gang fits on this one, so all must now end. */
    join_worker(8, 4);
    play_until_quiet();
    array_each (client, &world.clients)
        client_check_results(*client);
    check_all_is_freed();
    world_close(&world);
    return world.events;
}

static uint64_t play_random_jobs(uint64_t seed, json_t *done_by_kind) {
    world_open(&world, seed, seed % 4 != 0);
    if (seed % TEAM_ONE_IN == 0)
        play_team(&world, done_by_kind);
    else
        play_jobs(&world, done_by_kind);
    world_close(&world);
    return world.events;
}

/* A map of ten tasks for each worker, then a reduction tree, with no faults. */
static void measure(uint64_t workers) {
    world_open(&world, 1, false);
    for (uint64_t i = 0; i < workers; i++)
        join_worker(1, 0);
    struct client *client = client_join(&world);
    uint64_t leaves = workers < 10000 ? 100000 : 10 * workers;
    for (uint64_t i = 0; i < leaves; i++)
        client_add_plain_task(client, NULL, 0);
    for (uint64_t input = 1; input < client->recipes.count; input += 2) {
        client_add_plain_task(client, (uint64_t[]){input, input + 1}, 2);
        client_release(client, input);
        client_release(client, input + 1);
    }
    world.core_ns = 0;
    do
        world_plan(&world);
    while (world_step(&world, NULL));
    client_check_results(client);
    printf("{\"simulated_workers\": %" PRIu64
           ", \"tasks\": %zu, \"core_us_per_answer\": %.2f, \"simulated_seconds\": %.2f}\n",
           workers, client->recipes.count, (double)world.core_ns / 1000 / (double)world.answers,
           (double)world.now_us / 1e6);
    world_close(&world);
}

int main(int argc, char **argv) {
    (void)argc;
    static const struct flag flags[] = {
        {"seeds", "N", "how many; each plays random graphs, and then random jobs", OPTION_INTEGER,
         0, "1000", 1, 1e12},
        {"first-seed", "N", "where to start", OPTION_INTEGER, 0, "1", 0, 1e15},
        {"workers", "N", "instead, time the core with this many workers", OPTION_INTEGER, .min = 1,
         .max = 1e6},
        {"scale", "N", "instead, measure large jobs on this many workers of 64 threads",
         OPTION_INTEGER, .min = 2, .max = GANG_SIZE_MAX},
        {"verbose", NULL, "print each message, and each event of a job", OPTION_SWITCH},
        {0},
    };
    json_t *given = flags_or_exit("simulate", "Run the scheduler's core in a simulated cluster",
                                  (const struct flag *const[]){flags, NULL}, argv);
    uint64_t first = json_get_int(given, "first-seed", 0), seeds = json_get_int(given, "seeds", 0);
    uint64_t workers = json_get_int(given, "workers", 0), events = 0;
    uint64_t scale = json_get_int(given, "scale", 0);
    world.is_verbose = json_get_bool(given, "verbose");
    json_decref(given);
    struct sigaction crash = {.sa_handler = on_crash};
    sigaction(SIGABRT, &crash, NULL);
    sigaction(SIGSEGV, &crash, NULL);
    if (workers > 0) {
        measure(workers);
        return 0;
    }
    if (scale > 0)
        return !measure_jobs(&world, scale);
    json_t *done_by_kind = json_object();
    for (uint64_t seed = first; seed < first + seeds; seed++)
        events += play(seed) + play_random_jobs(seed, done_by_kind);
    json_t *totals = json_pack("{sI sI so}", "seeds", (json_int_t)seeds, "events",
                               (json_int_t)events, "jobs_done", done_by_kind);
    json_dumpf(totals, stdout, JSON_SORT_KEYS);
    putchar('\n');
    json_decref(totals);
    return 0;
}
