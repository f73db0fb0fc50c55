#include "tests/simulator/script.h"

#include "proto/job_spec.h"

/* The fewest losses in a row after which a job may give up. */
enum { ATTEMPTS_MIN = 5 };

static bool is_kind(const struct scripted_job *job, const char *kind) {
    return strcmp(job->kind, kind) == 0;
}

static void check_failure(struct world *world, const struct scripted_job *job,
                          const json_t *event) {
    int64_t code = json_get_int(event, "status", 0);
    bool is_loss = code == ERROR_WORKER_LOST || code == ERROR_CRASHED;
    uint64_t attempts = (uint64_t)json_get_int(job->spec, "attempts", ATTEMPTS_MIN);
    if (code == ERROR_CANCELLED ? !job->was_cancelled
                                : !is_loss || world->losses - job->losses_before < attempts)
        world_fail(world, "%s has no reason to fail: %s", job->kind,
                   json_get_text(event, "message"));
}

/* Unless there are few rows, no worker has much more than is due to its threads. */
static void check_balance(struct world *world, const json_t *done) {
    const json_t *workers = json_object_get(done, "workers"), *worker;
    double rows = json_get_number(done, "rows", 0), threads = 0;
    size_t i;
    json_array_foreach (workers, i, worker)
        threads += json_get_number(worker, "threads", 0);
    json_array_foreach (workers, i, worker) {
        double due = rows * json_get_number(worker, "threads", 0) / threads;
        EXPECT(world, rows < 1000 * threads || json_get_number(worker, "rows", 0) <= 1.15 * due);
    }
}

static void check_summary(struct world *world, const struct scripted_job *job, const json_t *done) {
    const struct script *script = world->script;
    const struct output *output = &script->steps.output;
    const json_t *reading_spec = spec_dataset(job->spec) ? script->jobs.items[0].spec : job->spec;
    struct tally all = tally_of_source(reading_spec, &script->steps.source);
    uint64_t files = (uint64_t)json_get_int(done, "files", 0);
    if (is_kind(job, "generate")) {
        EXPECT(world, files > 0 && output->generated_files.count == files);
    } else if (!is_kind(job, "unload")) {
        EXPECT(world, (uint64_t)json_get_int(done, "rows", 0) == all.rows);
        EXPECT(world, (uint64_t)json_get_int(done, "valid_rows", 0) == all.valid_rows);
    }
    if (is_kind(job, "predict") || is_kind(job, "evaluate"))
        EXPECT(world, (uint64_t)json_get_int(json_object_get(done, "unseen"), "feature_0000", 0) ==
                          all.rows);
    if (is_kind(job, "predict"))
        EXPECT(world, output->has_file || (output->is_sealed && output->parts.count == files));
    if (is_kind(job, "train"))
        EXPECT(world, job->rounds_announced[0] == json_get_int(job->spec, "rounds", 0));
    if (is_kind(job, "train") && json_object_get(reading_spec, "group") == NULL)
        check_balance(world, done);
    size_t i;
    const json_t *trial;
    json_array_foreach (json_object_get(done, "trials"), i, trial)
        EXPECT(world, (strcmp(json_get_text(trial, "state"), "done") == 0 ||
                       strcmp(json_get_text(trial, "state"), "dropped") == 0) &&
                          json_get_int(trial, "rounds", 0) ==
                              job->rounds_announced[json_get_int(trial, "trial", 0)]);
}

/* A job may speak while it is being submitted, before its id is known. */
static struct scripted_job *job_with_id(const struct script *script, uint64_t id) {
    array_each (job, &script->jobs)
        if (job->id == id || job->id == 0)
            return job;
    return NULL;
}

static void hear(struct world *world, uint64_t id, const json_t *event) {
    struct scripted_job *job = job_with_id(world->script, id);
    const char *name = json_get_text(event, "event");
    if (world->is_verbose)
        world_tell_event(world, event);
    EXPECT(world, job != NULL && !job->has_ended);
    world->script->last_event_us = world->now_us;
    if (strcmp(name, "round") == 0)
        EXPECT(world, json_get_int(event, "round", 0) ==
                          job->rounds_announced[json_get_int(event, "trial", 0)]++);
    if (strcmp(name, "warning") == 0 && strstr(json_get_text(event, "message"), "going on with") &&
        ++job->attempts_lost > world->losses)
        world_fail(world, "%s has counted one loss twice", job->kind);
    job->is_done = strcmp(name, "done") == 0;
    job->has_ended = job->is_done || strcmp(name, "failed") == 0;
    if (job->is_done)
        check_summary(world, job, event);
    else if (job->has_ended)
        check_failure(world, job, event);
}

/* The last value that a search tries for each parameter scores best. */
static uint64_t best_parameters(const json_t *spec) {
    json_t *best = json_deep_copy(spec), *parameters = json_array(), *search;
    size_t i;
    json_array_extend(parameters, json_object_get(spec, "param"));
    json_array_foreach (json_object_get(spec, "search"), i, search) {
        const char *text = json_string_value(search);
        json_array_append_new(parameters, json_sprintf("%.*s=%s", (int)strcspn(text, "="), text,
                                                       strrchr(text, ',') + 1));
    }
    json_object_set_new(best, "param", parameters);
    uint64_t hash = spec_parameters(best);
    json_decref(best);
    return hash;
}

static void check_model(struct world *world, const struct scripted_job *job) {
    const struct job *ended = jobs_find(world->daemon->jobs, job->id, &(struct error){0});
    const struct sim_blob *blob = id_map_get(&world->kept, job_model(ended));
    EXPECT(world, blob != NULL);
    const struct token *model = token_numbered(world, blob->value);
    EXPECT(world, model->kind == TOKEN_MODEL && model->made_for == best_parameters(job->spec));
    EXPECT(world, model->rounds == json_get_int(job->spec, "rounds", 0));
}

static void submit(struct world *world, struct scripted_job *job) {
    uint64_t model = 0;
    if (job->uploads_model)
        model = daemon_keep(world, token_new(world, TOKEN_MODEL, MIB)->number);
    json_t *uploads = model ? json_pack("{s[I]}", "model", (json_int_t)model) : NULL;
    struct admission admission;
    struct error error;
    job->losses_before = world->losses;
    job->unqueued_us = job->outranked_us = world->now_us;
    if (!jobs_submit(world->daemon->jobs, &(struct submission){job->kind, job->spec, uploads},
                     world->now_us / 1000, &admission, &error))
        world_fail(world, "%s is refused: %s", job->kind, error.message);
    job->id = admission.job;
    if (model != 0)
        world_release_blob(world, model);
    json_decref(uploads);
}

bool script_advance(struct world *world) {
    bool have_all_ended = true, has_submitted = false;
    array_each (job, &world->script->jobs) {
        bool is_due =
            have_all_ended && world->now_us >= world->script->last_event_us + job->pause_us;
        if (job->id == 0 && ((!is_due && !job->is_eager) || world->now_us < job->due_us))
            break;
        if (job->id == 0) {
            submit(world, job);
            has_submitted = true;
        }
        if (job->is_done && !job->is_checked && (is_kind(job, "train") || is_kind(job, "tune")))
            check_model(world, job);
        job->is_checked = job->has_ended;
        have_all_ended &= job->has_ended;
    }
    return has_submitted;
}

void script_cancel(struct world *world, struct scripted_job *job) {
    job->was_cancelled = true;
    job_cancel(jobs_find(world->daemon->jobs, job->id, &(struct error){0}));
}

bool script_has_ended(const struct script *script) {
    array_each (job, &script->jobs)
        if (!job->has_ended)
            return false;
    return true;
}

void script_open(struct world *world, struct script *script, struct source source) {
    *script = (struct script){.steps.source = source};
    world->script = script;
    world->steps = &script->steps;
    daemon_open(world, &script->daemon, hear);
}

struct scripted_job *script_add(struct script *script, const char *kind, json_t *spec) {
    /* Whenever all workers are gone, another comes. */
    if (strcmp(kind, "unload") != 0)
        json_object_set_new(spec, "wait", json_integer(1000000));
    array_push(&script->jobs, (struct scripted_job){kind, spec});
    return &script->jobs.items[script->jobs.count - 1];
}

void script_close(struct world *world) {
    struct script *script = world->script;
    for (int state = 0; state < TASK_STATE_COUNT; state++)
        EXPECT(world, world->graph->in_state[state] == 0);
    array_each (node, &world->nodes)
        EXPECT(world, (*node)->folders.count == 0 && (*node)->blobs.count == 0);
    daemon_close(world);
    step_world_free(&script->steps);
    array_each (job, &script->jobs)
        json_decref(job->spec);
    array_free(&script->jobs);
    world->script = NULL;
    world->steps = NULL;
}
