/* One seed's jobs, of any kind and with any options that change their course, and its faults. */
#include "tests/simulator/random_jobs.h"

#include <sys/param.h>

enum {
    /* Far longer than any script takes. With many workers and faults, one can take a minute. */
    DEADLINE_US = 300 * 1000 * 1000,
    /* Enough that the kinds which have --attempts must always finish. */
    ATTEMPTS = 1000,
};

static struct source draw_source(struct world *world) {
    struct source source = {.files = 10,
                            .columns = one_in(world, 2) ? 2 : 20,
                            .needs_types = one_in(world, 4),
                            .has_weights = one_in(world, 3)};
    for (size_t set = 0; set < SETS_MAX; set++)
        source.rows[set] = 1 + roll(world, one_in(world, 5) ? 8 : 1000000);
    if (one_in(world, 3))
        source.filtered_rows = roll(world, 4 * source.rows[0]);
    return source;
}

static void set_new(json_t *spec, const char *name, json_t *value) {
    json_object_set_new(spec, name, value);
}

static json_t *reading_spec(void) {
    return json_pack("{s[s] s[s]}", "data", "/data", "label", "y");
}

json_t *draw_dataset(struct world *world, bool validates) {
    json_t *spec = reading_spec();
    if (world->steps->source.has_weights)
        set_new(spec, "weight", json_string("w"));
    if (one_in(world, 3))
        set_new(spec, "group", json_string("query"));
    if (one_in(world, 6))
        set_new(spec, "cuts", json_string("exact"));
    if (validates && one_in(world, 2))
        set_new(spec, "valid-fraction", json_real(0.25));
    else if (validates)
        set_new(spec, "valid",
                one_in(world, 2) ? json_pack("[s]", "/a") : json_pack("[ss]", "/a", "/b"));
    set_new(spec, "attempts", json_integer(ATTEMPTS));
    return spec;
}

/* A search needs something to validate on. */
struct scripted_job *draw_training(struct world *world, json_t *spec, const json_t *dataset,
                                   bool searches) {
    bool validates =
        json_object_get(dataset, "valid") || json_object_get(dataset, "valid-fraction");
    bool is_ranking = json_object_get(dataset, "group") != NULL;
    set_new(spec, "attempts", json_integer(ATTEMPTS));
    set_new(spec, "rounds", json_integer(searches ? 9 : 1 + (json_int_t)roll(world, 30)));
    if (!validates && (searches || one_in(world, 3))) {
        set_new(spec, "folds", json_integer(3));
        if (!is_ranking && one_in(world, 2))
            set_new(spec, "fold-by", json_string("shop"));
    }
    if (!is_ranking && one_in(world, 3))
        set_new(spec, "positive", json_string("yes"));
    if (one_in(world, 4))
        set_new(spec, "model", json_string("s3://models/m.ubj"));
    if (searches) {
        set_new(spec, "search",
                one_in(world, 2) ? json_pack("[s]", "max_depth=1,2,3")
                                 : json_pack("[ss]", "max_depth=1,2", "max_bin=16,32"));
        set_new(spec, "halving", json_boolean(!one_in(world, 3)));
    } else if (one_in(world, 3)) {
        set_new(spec, "param", json_pack("[s]", "max_bin=64"));
    }
    return script_add(world->script, searches ? "tune" : "train", spec);
}

static void add_dataset_and_users(struct world *world) {
    json_t *dataset = draw_dataset(world, one_in(world, 2));
    set_new(dataset, "name", json_string("set"));
    script_add(world->script, "load", dataset);
    for (uint64_t count = 1 + roll(world, 3); count > 0; count--) {
        json_t *spec = json_pack("{s[s]}", "data", "@set");
        if (one_in(world, 6))
            set_new(spec, "workers", json_integer(1));
        struct scripted_job *job = draw_training(world, spec, dataset, one_in(world, 4));
        job->is_eager = one_in(world, 3);
        job->pause_us = one_in(world, 2) ? 0 : roll(world, 100000);
    }
    script_add(world->script, "unload", json_pack("{ss}", "name", "set"));
}

struct scripted_job *draw_scoring(struct world *world, const char *out) {
    bool uploads = one_in(world, 2);
    const char *model = uploads ? "/m.ubj" : "s3://models/m.ubj";
    json_t *spec = reading_spec();
    if (out != NULL) {
        set_new(spec, "model", json_string(model));
        set_new(spec, "out", json_string(out));
    } else {
        set_new(spec, "model", json_pack("[ss]", model, "s3://models/other.ubj"));
    }
    struct scripted_job *job = script_add(world->script, out ? "predict" : "evaluate", spec);
    job->uploads_model = uploads;
    return job;
}

static void add_training_on_files(struct world *world, bool searches) {
    json_t *spec = draw_dataset(world, one_in(world, 2));
    draw_training(world, spec, spec, searches);
}

static void draw_jobs(struct world *world) {
    struct script *script = world->script;
    switch (roll(world, 12)) {
    case 0: draw_scoring(world, "/scores.csv"); break;
    case 1:
    case 2: draw_scoring(world, "/scores"); break;
    case 3: draw_scoring(world, NULL); break;
    case 4: script_add(script, "inspect", reading_spec()); break;
    case 5:
        script_add(script, "generate",
                   json_pack("{ss si si si}", "out", "/new", "rows", 1000, "features", 2,
                             "partitions", 1 + (int)roll(world, 20)));
        break;
    case 6: add_training_on_files(world, true); break;
    case 7:
    case 8: add_dataset_and_users(world); break;
    default: add_training_on_files(world, false);
    }
    /* Another job competes for the workers. */
    if (one_in(world, 5)) {
        add_training_on_files(world, false);
        script->jobs.items[script->jobs.count - 1].is_eager = true;
    }
}

void join_random_worker(struct world *world) {
    node_join(world,
              &(struct needs){.threads = 1 + (uint32_t)roll(world, 3),
                              .memory_bytes = (one_in(world, 4) ? 250 : 1000) * (uint64_t)MIB});
}

/* Without its load, the jobs on a dataset would rightly be refused. */
static void cancel_a_job(struct world *world) {
    struct script *script = world->script;
    struct scripted_job *job = &script->jobs.items[roll(world, script->jobs.count)];
    if (job->id != 0 && !job->has_ended && strcmp(job->kind, "load") != 0)
        script_cancel(world, job);
}

void disturb_jobs(struct world *world) {
    struct node *node = world->nodes.items[roll(world, world->nodes.count)];
    uint64_t choice = roll(world, 20);
    if (choice < 4)
        join_random_worker(world);
    else if (choice < 7 && node->alive && !node->is_unfit)
        daemon_drain(node);
    else if (choice == 7 && world->has_faults)
        daemon_restart(world);
    else if (choice == 8 && world->has_faults)
        cancel_a_job(world);
    else
        node_disturb(node);
}

static void keep_going(struct world *world) {
    bool has_worker = false;
    array_each (node, &world->nodes)
        has_worker |= (*node)->alive && !(*node)->is_unfit;
    if (!has_worker)
        join_random_worker(world);
    array_each (job, &world->script->jobs)
        if (!job->has_ended && world->now_us > DEADLINE_US)
            world_fail(world, "%s could finish, but does not", job->kind);
}

static void end_turn(struct world *world) {
    do
        world_plan(world);
    while (script_advance(world));
    const char *broken = jobs_broken_invariant(world->daemon->jobs);
    if (broken != NULL)
        world_fail(world, "a dataset is unsound: %s", broken);
}

void play_script(struct world *world, void (*on_tick)(struct world *),
                 void (*mischief)(struct world *), json_t *done_by_kind) {
    world_schedule(world, (struct happening){.kind = TICK});
    do {
        /* The daemon plans after a batch of messages, not after each. */
        if (world->agenda.count == 0 || !one_in(world, 4))
            end_turn(world);
        check_invariants(world);
        if (world->agenda.count > 0 && world->agenda.items[0].kind == TICK)
            on_tick(world);
    } while (world_step(world, mischief));
    array_each (job, &world->script->jobs)
        set_new(done_by_kind, job->kind,
                json_integer(json_get_int(done_by_kind, job->kind, 0) + job->is_done));
    script_close(world);
}

void play_jobs(struct world *world, json_t *done_by_kind) {
    struct script script;
    script_open(world, &script, draw_source(world));
    draw_jobs(world);
    /* Past 16 workers, results are merged in a tree. */
    for (uint64_t count = one_in(world, 15) ? 17 + roll(world, 8) : 1 + roll(world, 5); count > 0;
         count--)
        join_random_worker(world);
    uint64_t span_us = 5000 << roll(world, 8);
    for (uint64_t count = roll(world, 10); count > 0; count--)
        world_schedule(world, (struct happening){roll(world, span_us), .kind = MISCHIEF});
    play_script(world, keep_going, disturb_jobs, done_by_kind);
}
