/* A team's day: many jobs of mixed priorities that come at any time, are paused and resumed, and
 * share the cluster with one that never ends. What is checked here is seen from outside the core.
 */
#include "tests/simulator/random_jobs.h"

#include "proto/job_spec.h"

#include <inttypes.h>

enum {
    /* Long enough for turns, and for growing to be worth it. */
    STEP_US_MAX = 200 * 1000,
    /* A job may keep workers for some steps in a row that run on one of them. Faults add stalls. */
    PATIENCE_US = 60 * STEP_US_MAX,
    ARRIVALS_US = 40 * 1000 * 1000,
    DEADLINE_US = 2000 * 1000 * 1000,
    ENDLESS_ROUNDS = 1000000,
    WORKERS_MIN = 3,
};

static const char *const priorities[] = {"low", "normal", "high"};

static size_t priority_of(const struct scripted_job *job) {
    size_t priority = 0;
    while (priority + 1 < COUNT_OF(priorities) &&
           strcmp(priorities[priority], json_get_text(job->spec, "priority")) != 0)
        priority++;
    return priority;
}

static bool is_endless(const struct scripted_job *job) {
    return json_get_int(job->spec, "rounds", 0) == ENDLESS_ROUNDS;
}

static struct scripted_job *add_training(struct world *world, const json_t *dataset) {
    bool is_on_dataset = dataset != NULL && one_in(world, 2), searches = one_in(world, 3);
    json_t *spec =
        is_on_dataset ? json_pack("{s[s]}", "data", "@set") : draw_dataset(world, one_in(world, 2));
    struct scripted_job *job = draw_training(world, spec, is_on_dataset ? dataset : spec, searches);
    uint64_t workers = one_in(world, 2) ? 1 + roll(world, WORKERS_MIN) : 0;
    if (workers > 0)
        json_object_set_new(spec, "workers", json_integer((json_int_t)workers));
    if (workers > 0 && searches && one_in(world, 2))
        json_object_set_new(spec, "parallel", json_integer(1 + (json_int_t)roll(world, workers)));
    if (one_in(world, 3))
        json_object_set_new(spec, "rounds", json_integer(searches ? 45 : 200));
    return job;
}

static void draw_team(struct world *world) {
    struct script *script = world->script;
    json_t *dataset = one_in(world, 2) ? draw_dataset(world, one_in(world, 2)) : NULL;
    if (dataset != NULL) {
        json_object_update_new(dataset, json_pack("{ss ss}", "name", "set", "priority", "high"));
        script_add(script, "load", dataset);
    }
    /* No job is lower than the endless one, so each is owed its turn. */
    uint64_t lowest = roll(world, 2), due_us = 0, count = 4 + roll(world, 8);
    json_t *endless = draw_dataset(world, true);
    json_object_del(endless, "cuts");
    json_object_update_new(
        endless, json_pack("{si ss}", "rounds", ENDLESS_ROUNDS, "priority", priorities[lowest]));
    script_add(script, "train", endless);
    for (uint64_t i = 0; i < count; i++) {
        struct scripted_job *job =
            one_in(world, 6) ? draw_scoring(world, NULL) : add_training(world, dataset);
        job->is_eager = true;
        job->due_us = due_us += roll(world, 2 * (uint64_t)ARRIVALS_US / count);
        json_object_set_new(
            job->spec, "priority",
            json_string(priorities[lowest + roll(world, COUNT_OF(priorities) - lowest)]));
    }
    if (dataset != NULL)
        script_add(script, "unload", json_pack("{ss}", "name", "set"));
}

static void set_paused(struct world *world, struct scripted_job *job, bool is_paused) {
    struct error error;
    struct job *found = jobs_find(world->daemon->jobs, job->id, &error);
    EXPECT(world,
           job_set_paused(found, is_paused, world->now_us / 1000, &error) == !job->has_ended);
    job->paused_us = is_paused ? world->now_us : 0;
}

static void make_mischief(struct world *world) {
    struct scripted_job *job = &world->script->jobs.items[roll(world, world->script->jobs.count)];
    if (job->id != 0 && one_in(world, 2))
        set_paused(world, job, job->paused_us == 0);
    else
        disturb_jobs(world);
}

static bool is_fit(const struct node *node) {
    return node->alive && !node->is_unfit;
}

static size_t count_idle_workers(const struct world *world) {
    size_t count = 0;
    array_each (node, &world->nodes)
        count += is_fit(*node) && world->now_us > (*node)->busy_us + PATIENCE_US;
    return count;
}

/* 0 for a job that needs particular workers, or all of them. */
static size_t count_needed_workers(const struct scripted_job *job) {
    bool trains = json_object_get(job->spec, "rounds") != NULL;
    if (!trains || spec_dataset(job->spec) != NULL || json_object_get(job->spec, "cuts") != NULL)
        return 0;
    return (size_t)json_get_int(job->spec, "workers", 1);
}

static bool is_under_way(const struct scripted_job *job) {
    return job->id != 0 && !job->has_ended;
}

static bool outranks_all(const struct script *script, const struct scripted_job *job) {
    array_each (other, &script->jobs)
        if (other != job && is_under_way(other) && priority_of(other) >= priority_of(job))
            return false;
    return true;
}

static void check_waiting(struct world *world, struct scripted_job *job, const json_t *shown) {
    const char *message = json_get_text(shown, "message");
    bool is_queued = message != NULL && strncmp(message, "queued", strlen("queued")) == 0;
    size_t needed = count_needed_workers(job);
    if (!is_queued)
        job->unqueued_us = world->now_us;
    if (!is_queued || !outranks_all(world->script, job))
        job->outranked_us = world->now_us;
    if (needed > 0 && world->now_us > job->unqueued_us + PATIENCE_US &&
        count_idle_workers(world) >= needed)
        world_fail(world, "job %" PRIu64 " waits beside idle workers: %s", job->id, message);
    if (world->now_us > job->outranked_us + PATIENCE_US)
        world_fail(world, "job %" PRIu64 " waits for lower ones: %s", job->id, message);
}

static void check_pause(struct world *world, struct scripted_job *job, const json_t *shown) {
    EXPECT(world, json_get_bool(shown, "paused") == (job->paused_us != 0));
    if (job->paused_us == 0 || world->now_us < job->paused_us + PATIENCE_US)
        return;
    EXPECT(world, strcmp(json_get_text(shown, "state"), "paused") == 0);
    set_paused(world, job, false);
}

static void end_endless_job(struct world *world) {
    struct scripted_job *endless = NULL;
    array_each (job, &world->script->jobs) {
        if (is_endless(job))
            endless = job;
        else if (!job->has_ended && strcmp(job->kind, "unload") != 0)
            return;
    }
    if (endless != NULL && is_under_way(endless))
        script_cancel(world, endless);
}

static void on_tick(struct world *world) {
    size_t fit = 0;
    array_each (node, &world->nodes)
        fit += is_fit(*node);
    if (fit < WORKERS_MIN)
        join_random_worker(world);
    array_each (node, &world->nodes)
        if ((*node)->runs.first != NULL || (*node)->busy_us == 0)
            (*node)->busy_us = world->now_us;
    json_t *all = jobs_describe(world->daemon->jobs);
    array_each (job, &world->script->jobs) {
        if (!is_under_way(job))
            continue;
        check_waiting(world, job, json_array_get(all, job->id - 1));
        check_pause(world, job, json_array_get(all, job->id - 1));
        if (world->now_us > DEADLINE_US && !is_endless(job))
            world_fail(world, "job %" PRIu64 " starves", job->id);
    }
    json_decref(all);
    end_endless_job(world);
}

void play_team(struct world *world, json_t *done_by_kind) {
    struct script script;
    world->step_us_max = STEP_US_MAX;
    script_open(world, &script,
                (struct source){.rows = {100000 + roll(world, 900000), 1000, 1000},
                                .files = 10,
                                .columns = one_in(world, 2) ? 2 : 20,
                                .needs_types = one_in(world, 4)});
    draw_team(world);
    for (uint64_t count = WORKERS_MIN + roll(world, 4); count > 0; count--)
        join_random_worker(world);
    for (uint64_t count = roll(world, 30); count > 0; count--)
        world_schedule(world, (struct happening){1 + roll(world, 2 * (uint64_t)ARRIVALS_US),
                                                 .kind = MISCHIEF});
    play_script(world, on_tick, make_mischief, done_by_kind);
}
