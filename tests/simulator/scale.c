/* What large jobs cost the scheduler, in the CPU time of its thread. */
#include "tests/simulator/script.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

enum {
    THREADS = 64,
    FILES = 100000,
    COLUMNS = 1500,
    ROWS_PER_WORKER = 5000000,
    ROUNDS = 20,
    LOST_ONE_IN = 10,
    QUEUED_JOBS = 100,
    GIVEN_BYTES_MAX = 256 * 1000 * 1000,
    /* The daemon reads so much in a turn. Here a turn takes what comes within a short while. */
    MESSAGES_PER_TURN = 256,
    BYTES_PER_TURN = 256 * KIB,
    TURN_US = 1000,
};

struct scenario {
    const char *name, *kind, *spec;
    bool is_uneven, loses_workers;
    bool is_sized;       /* by the scheduler */
    bool is_one_of_many; /* each of which wants a tenth of the workers */
};

#define TRAINING "\"data\": [\"/data\"], \"label\": [\"y\"], \"valid-fraction\": 0.25"
static const struct scenario scenarios[] = {
    {"train", "train", "{" TRAINING "}"},
    {"uneven", "train", "{" TRAINING "}", .is_uneven = true},
    {"recover", "train", "{" TRAINING "}", .loses_workers = true},
    {"rank", "train", "{" TRAINING ", \"group\": \"query\"}"},
    {"tune", "tune",
     "{" TRAINING ", \"search\": [\"max_depth=1,2,3,4,5,6,7,8\", \"eta=1,2,3,4,5,6,7,8\"]}",
     .is_sized = true},
    {"queue", "train", "{" TRAINING "}", .is_one_of_many = true},
    {"predict", "predict",
     "{\"data\": [\"/data\"], \"model\": \"s3://b/m.ubj\", \"out\": \"/out\"}"},
};

struct cost {
    uint64_t longest_turn_ns, total_ns, most_given;
    enum step most_given_to;
};

static uint64_t cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static bool is_for_scheduler(enum happening_kind kind) {
    return kind == TO_SCHEDULER || kind == ATTACHMENT_ARRIVES || kind == DEATH_NOTICED ||
           kind == TICK;
}

/* Returns the scheduler's time in it. */
static uint64_t play_turn(struct world *world) {
    uint64_t spent_ns = 0, messages = 0, bytes = 0, end_us = UINT64_MAX;
    while (world->agenda.count > 0 && messages < MESSAGES_PER_TURN && bytes < BYTES_PER_TURN &&
           world->agenda.items[0].at_us <= end_us) {
        if (!is_for_scheduler(world->agenda.items[0].kind)) {
            world_step(world, NULL);
            continue;
        }
        bytes += world->agenda.items[0].message.size;
        uint64_t began_ns = cpu_ns();
        world_step(world, NULL);
        spent_ns += cpu_ns() - began_ns;
        if (messages++ == 0)
            end_us = world->now_us + TURN_US;
    }
    uint64_t began_ns = cpu_ns();
    world_plan(world);
    return spent_ns + cpu_ns() - began_ns;
}

/* Returns the last. */
static const struct scripted_job *add_jobs(struct script *script, const struct scenario *scenario,
                                           uint64_t workers) {
    struct scripted_job *job = NULL;
    for (uint64_t count = scenario->is_one_of_many ? MIN(workers, QUEUED_JOBS) : 1; count > 0;
         count--) {
        json_t *spec = json_loads(scenario->spec, 0, NULL);
        uint64_t wanted = scenario->is_one_of_many ? MAX(workers / 10, 1) : workers;
        if (!scenario->is_sized)
            json_object_set_new(spec, "workers", json_integer((json_int_t)wanted));
        if (strcmp(scenario->kind, "predict") != 0)
            json_object_set_new(spec, "rounds", json_integer(ROUNDS));
        job = script_add(script, scenario->kind, spec);
        job->is_eager = true;
    }
    return job;
}

static struct cost play(struct world *world, const struct scenario *scenario, uint64_t workers,
                        uint64_t step_us_max) {
    struct script script;
    bool shares_workers = scenario->is_sized || scenario->is_one_of_many;
    uint64_t rows = ROWS_PER_WORKER * (shares_workers ? MAX(workers / 10, 1) : workers);
    world_open(world, 1, false);
    world->step_us_max = step_us_max;
    script_open(world, &script,
                (struct source){{rows}, scenario->is_uneven ? 3 * rows : 0, FILES, COLUMNS});
    const struct scripted_job *job = add_jobs(&script, scenario, workers);
    for (uint64_t i = 0; i < workers; i++)
        node_join(world, &(struct needs){.threads = THREADS, .memory_bytes = (uint64_t)256 << 30});
    world_schedule(world, (struct happening){.kind = TICK});
    script_advance(world);
    struct cost cost = {0};
    while (world->agenda.count > 0) {
        uint64_t turn_ns = play_turn(world);
        cost.longest_turn_ns = MAX(cost.longest_turn_ns, turn_ns);
        cost.total_ns += turn_ns;
        if (scenario->loses_workers && world->losses == 0 && job->rounds_announced[0] >= ROUNDS / 2)
            for (size_t i = 0; i < workers; i += LOST_ONE_IN)
                node_die(world->nodes.items[i]);
    }
    script_advance(world);
    EXPECT(world, job->is_done);
    cost.most_given = script.steps.most_given;
    cost.most_given_to = script.steps.most_given_to;
    script_close(world);
    world_close(world);
    return cost;
}

bool measure_jobs(struct world *world, uint64_t workers) {
    bool fits = true;
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        /* Steps that end together make the longest turns, and those that end apart the most. */
        struct cost together = play(world, &scenarios[i], workers, 3000);
        struct cost apart = play(world, &scenarios[i], workers, 10000000);
        printf("{\"job\": \"%s\", \"workers\": %" PRIu64 ", \"longest_turn_ms\": %.1f, "
               "\"scheduler_ms\": %.0f, \"most_given_bytes\": %" PRIu64 ", \"given_to\": \"%s\"}\n",
               scenarios[i].name, workers,
               (double)MAX(together.longest_turn_ns, apart.longest_turn_ns) / 1e6,
               (double)MAX(together.total_ns, apart.total_ns) / 1e6, together.most_given,
               step_name(together.most_given_to));
        fits &= together.most_given <= GIVEN_BYTES_MAX;
    }
    if (!fits)
        fputs("a task was given more than 256 MB of reports\n", stderr);
    return fits;
}
