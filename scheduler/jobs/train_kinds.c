/* The kinds of job that make a single run: train, and load, which stops at the matrices. */
#include "scheduler/jobs/train.h"

static void take_round(struct job *job, json_t *scores, int64_t done) {
    if (scores != NULL)
        job_emit(job, "round", scores);
    job_progress(job, done, json_get_int(job_spec(job), "rounds", 0), "rounds");
}

static void take_checkpoint(struct job *job, blob_id checkpoint, int64_t rounds) {
    job_set_model(job, checkpoint);
    job_emit(job, "checkpoint", json_pack("{sI}", "rounds", (json_int_t)rounds));
}

static void finish(struct job *job, json_t *summary) {
    const char *undelivered = json_get_text(summary, "undelivered");
    if (undelivered != NULL) {
        struct error error;
        error_set(&error, ERROR_FAILED,
                  "--model: %s; the scheduler has the model, which `copse wait JOB --model FILE` "
                  "collects",
                  undelivered);
        json_decref(summary);
        job_fail(job, &error);
        return;
    }
    json_object_del(summary, "standing");
    job_finish(job, summary);
}

static void start_training(struct job *job) {
    static const struct course course = {take_round, take_checkpoint, job_set_model, finish};
    train_open(job, &course, job_dataset(job) != NULL);
    train_begin_run(job, (struct orders){GOAL_MODEL, json_incref((json_t *)job_spec(job))});
}

static void finish_loading(struct job *job, json_t *summary) {
    const struct job_dataset *dataset = job_dataset(job);
    json_object_set_new(summary, "dataset", json_string(dataset->name));
    json_object_set(summary, "bytes", json_object_get(dataset->facts, "bytes"));
    job_finish(job, summary);
}

static void start_loading(struct job *job) {
    static const struct course course = {.ended = finish_loading};
    train_open(job, &course, true);
    train_begin_run(job, (struct orders){GOAL_MATRICES, json_incref((json_t *)job_spec(job))});
}

const struct job_kind train_job = {"train", sizeof(struct train), start_training, TRAIN_CALLBACKS};
const struct job_kind load_job = {"load", sizeof(struct train), start_loading, TRAIN_CALLBACKS};
/* It needs no worker, and has ended by the time it is admitted. */
const struct job_kind unload_job = {"unload", 1};
