/* The kinds of job that make a single run: train, and load, which stops at the matrices. */
#include "proto/job_spec.h"
#include "scheduler/kinds/kinds.h"
#include "scheduler/kinds/sizing.h"

static void take_round(struct job *job, json_t *scores, int64_t done) {
    if (scores != NULL)
        job_emit(job, "round", scores);
    job_progress(job, done, json_get_int(job_spec(job), "rounds", 0), "rounds");
}

static void take_checkpoint(struct job *job, blob_id checkpoint, int64_t rounds) {
    job_set_model(job, checkpoint);
    job_emit(job, "checkpoint", json_pack("{sI}", "rounds", (json_int_t)rounds));
}

static void finish(struct job *job, json_t *summary, const struct rank_report *report) {
    if (report->undelivered != NULL) {
        struct error error;
        /* The page knows by the words "copse wait" that the model is whole. */
        error_set(&error, ERROR_FAILED,
                  "--model: %s; the scheduler has the model, which `copse wait JOB --model FILE` "
                  "collects",
                  report->undelivered);
        json_decref(summary);
        job_fail(job, &error);
        return;
    }
    json_t *recipe = job_spec_shown(job_spec(job));
    json_object_del(recipe, "workers");
    if (report->follows_ranks && !spec_wants_gpus(recipe))
        json_object_set_new(recipe, "workers", json_integer((json_int_t)job_worker_count(job)));
    job_note_facts(job, json_pack("{so}", "recipe", recipe));
    job_finish(job, summary);
}

static double count_rounds_left(struct job *job) {
    const struct training *run = job_state(job);
    return sizing_expect_rounds(run, json_get_int(job_spec(job), "rounds", 0) - run->rounds_done);
}

/* A named dataset has its matrices where it is, so fewer workers would first have to build others.
 */
static bool resize(struct job *job) {
    struct training *run = job_state(job);
    if (run->is_sized || job_dataset(job) != NULL || !sizing_is_free(job))
        return false;
    run->is_sized = true;
    return sizing_choose(job, count_rounds_left(job));
}

static void grow(struct job *job) {
    if (sizing_is_free(job) && sizing_may_grow(job))
        sizing_grow(job, count_rounds_left(job));
}

static void start_training(struct job *job) {
    static const struct training_hooks hooks = {take_round, take_checkpoint, job_set_model,
                                                finish,     job_fail,        .resize = resize};
    training_open(job, &hooks, job_dataset(job) != NULL);
    training_begin(job,
                   (struct training_request){GOAL_MODEL, json_incref((json_t *)job_spec(job)),
                                             .announced_rounds = job_rounds_announced(job, 0)});
}

static void finish_loading(struct job *job, json_t *summary, const struct rank_report *report) {
    (void)report;
    const struct named_dataset *named = job_dataset(job);
    json_object_set_new(summary, "dataset", json_string(named->name));
    json_object_set(summary, "bytes", json_object_get(named->facts, "bytes"));
    job_finish(job, summary);
}

static void start_loading(struct job *job) {
    static const struct training_hooks hooks = {.ended = finish_loading, .failed = job_fail};
    training_open(job, &hooks, true);
    training_begin(job,
                   (struct training_request){GOAL_MATRICES, json_incref((json_t *)job_spec(job))});
}

static enum placement on_all_workers(struct job *job) {
    (void)job;
    return PLACEMENT_ON_ALL;
}

const struct job_kind train_job = {"train",
                                   sizeof(struct training),
                                   start_training,
                                   TRAINING_CALLBACKS,
                                   .close = training_close,
                                   .steered = gang_steer,
                                   .tick = grow,
                                   .placement = sizing_placement};
const struct job_kind load_job = {"load",
                                  sizeof(struct training),
                                  start_loading,
                                  TRAINING_CALLBACKS,
                                  .close = training_close,
                                  .placement = on_all_workers,
                                  .naming = NAMING_MAKES_DATASET};
/* It needs no worker, and has ended by the time it is admitted. */
const struct job_kind unload_job = {"unload", .naming = NAMING_FREES_DATASET};
