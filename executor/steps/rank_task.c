#include "common/text.h"
#include "executor/boost/collective.h"
#include "executor/boost/divergence.h"
#include "executor/boost/gpu.h"
#include "executor/boost/model.h"
#include "executor/boost/params.h"
#include "executor/boost/trainer.h"
#include "executor/steps/builtins.h"
#include "executor/steps/checkpointing.h"
#include "executor/store/store.h"
#include "proto/job_options.h"

#include <signal.h>

#define TRACKER_WAIT_MS 120000
/* How long a rank that lost a peer keeps quiet, so that the job hears of the cause first. */
#define CAUSE_WAIT_MS 3000
#define IMPORTANT_FEATURES_MAX 10

enum { INPUT_SETTLE, INPUT_CUTS, INPUT_EARLIER_MODEL, INPUT_CHECKPOINT, INPUT_FIRST_LOAD };

/* The matrices of the last run in this process, if it was asked to keep them. */
static struct {
    int64_t name;
    struct matrices matrices;
    size_t portion, portions;
} kept;

static bool join_ranks(struct task *task, TrackerHandle *tracker, struct error *error) {
    if (task_gang_size(task) == 1)
        return true;
    signal(SIGPIPE, SIG_IGN);
    json_t *address;
    if (task_rank(task) == 0) {
        if ((address = tracker_start(task_host(task), task_ports(task), task_gang_size(task),
                                     tracker, error)) == NULL)
            return false;
        task_note(task, json_pack("{sO}", "tracker", address));
    } else if ((address = task_hear(task, TRACKER_WAIT_MS)) == NULL) {
        return fail_as(error, ERROR_TIMEOUT, "the first rank did not start its tracker");
    }
    bool ok =
        collective_join(address, task_ports(task), task_rank(task), task_gang_size(task), error);
    json_decref(address);
    return ok;
}

static void tell_of_queries(struct task *task, const struct trainer *trainer) {
    if (trainer->queries == 0)
        return;
    task_note(task, json_pack("{so}", "say",
                              json_sprintf("%s queries of %.1f rows on average; %s of a single row",
                                           format_count(trainer->queries).text,
                                           (double)trainer->rows / (double)trainer->queries,
                                           format_count(trainer->single_row_queries).text)));
    if (trainer->single_row_queries * 2 > trainer->queries)
        task_note(task, json_pack("{ss}", "warn",
                                  "most queries have one row, which teaches nothing about "
                                  "order: is --group the right column?"));
}

static void pass_on_warnings(struct task *task) {
    json_t *warnings = xgb_take_warnings();
    for (size_t i = 0; task_rank(task) == 0 && i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        /* A rank with no rows of a validation set is in order. */
        if (strstr(text, "Empty dataset") == NULL && strstr(text, "Dataset is empty") == NULL)
            task_note(task, json_pack("{so}", "warn", json_sprintf("XGBoost: %s", text)));
    }
    json_decref(warnings);
}

/* The job tells rank 0 when a worker wants to leave. */
static bool agree_to_stop(struct task *task, bool *stop, struct error *error) {
    json_t *words = task_rank(task) == 0 ? task_hear(task, 0) : NULL;
    double votes = json_get_bool(words, "stop");
    json_decref(words);
    bool ok = sum_over_ranks(&votes, 1, error);
    *stop = votes > 0;
    return ok;
}

static void announce(struct task *task, const struct trainer *trainer) {
    if (trainer->inputs.checkpoint.size > 0 && !json_get_bool(task_arguments(task), "was_paused"))
        task_note(task, json_pack("{so}", "say",
                                  json_sprintf("resuming from the checkpoint of %d rounds",
                                               trainer->progress.round)));
    else if (trainer->has_built)
        tell_of_queries(task, trainer);
    task_note(task, json_pack("{sb}", "built", true));
}

/* Training is done, or has come as far as the argument "until" allows. */
static bool has_arrived(const struct task *task, const struct trainer *trainer) {
    return trainer_is_done(trainer) || trainer->progress.round - trainer->progress.first_round >=
                                           json_get_int(task_arguments(task), "until", INT64_MAX);
}

/* Returns whether there was anything to tell. */
static bool tell_of_lost_values(struct task *task, const struct trainer *trainer,
                                const json_t *scores) {
    const char *metric = metric_without_value(json_object_get(scores, "metrics"));
    if (metric == NULL || trainer->has_diverged)
        return false;
    task_note(task, json_pack("{so}", "warn",
                              json_sprintf("%s is not finite in round %d: it does not suit the "
                                           "labels of that set, or training is diverging",
                                           metric, trainer->progress.round - 1)));
    return true;
}

/* Until training has arrived, or has been handed over in a checkpoint. */
static bool boost(struct task *task, struct trainer *trainer, struct checkpointing *checkpointing,
                  struct error *error) {
    const struct progress *progress = &trainer->progress;
    bool first = task_rank(task) == 0, has_told = false;
    if (first)
        announce(task, trainer);
    while (!has_arrived(task, trainer)) {
        json_t *scores;
        if (!trainer_round(trainer, &scores, error))
            return false;
        int done = progress->round - progress->first_round;
        if (done == 1)
            pass_on_warnings(task);
        json_object_update_new(scores,
                               json_pack("{si si}", "round", progress->round - 1, "done", done));
        if (first) {
            task_note(task, json_incref(scores));
            has_told = has_told || tell_of_lost_values(task, trainer, scores);
        }
        json_decref(scores);
        bool stop;
        if (has_arrived(task, trainer))
            break;
        if (!agree_to_stop(task, &stop, error))
            return false;
        if (stop)
            return !first || checkpointing_hand_over(checkpointing, task, trainer, error);
        if (first)
            checkpointing_go_on(checkpointing, task, trainer);
    }
    return true;
}

static void tell_of_best_round(struct task *task, const struct trainer *trainer) {
    const struct progress *progress = &trainer->progress;
    if (trainer->has_diverged)
        task_note(
            task,
            json_pack(
                "{so}", "warn",
                json_sprintf("training diverged: after round %d, predictions are "
                             "not finite, so it ends with its best round, %d; " DIVERGENCE_ADVICE,
                             progress->round - 1, progress->best_round)));
    if (trainer->has_lost_best)
        task_note(task, json_pack("{ss}", "warn",
                                  "the checkpoint is of release 0.1, and lacks the weights that "
                                  "the trees had in the best round, so the model does not have the "
                                  "score that is reported"));
}

/* `undelivered` is NULL, or why the model is not at the URL of --model. */
static void report(struct task *task, const struct trainer *trainer, json_t *importance,
                   const char *undelivered) {
    const struct progress *progress = &trainer->progress;
    const char *metric = metric_deciding(progress->results);
    bool chosen = progress->best_round >= 0;
    json_t *standing = json_pack("{ss* sb sb sb}", "metric", metric, "is_maximised",
                                 metric != NULL && metric_is_maximised(metric), "is_paused",
                                 !trainer_is_done(trainer), "follows_ranks",
                                 params_follow_ranks(trainer->params, task_spec(task)));
    task_report(task,
                json_pack("{si so* sO* sO* so* so* so so*}", "rounds",
                          chosen ? progress->best_round + 1 : progress->round, "best_round",
                          chosen ? json_integer(progress->best_round) : NULL, "metrics",
                          progress->results, "spread", progress->spreads, "importance", importance,
                          "queries",
                          trainer->queries ? json_integer((json_int_t)trainer->queries) : NULL,
                          "standing", standing, "undelivered",
                          undelivered ? json_readable(bytes_of_text(undelivered)) : NULL));
}

/* Paused training gives a checkpoint in place of the model. The scheduler gets either first. A
 * failure of the bucket is reported and not failed, as that could overtake the model on its way. */
static bool deliver(struct task *task, struct trainer *trainer, struct checkpointing *checkpointing,
                    struct error *error) {
    const char *path = json_get_text(task_spec(task), "model");
    struct bytes model;
    bool ok = trainer_is_done(trainer) ? trainer_save_model(trainer, &model, error)
                                       : trainer_save_checkpoint(trainer, &model, error);
    if (!ok || !task_attach(task, "model", model, error))
        return false;
    struct error refusal;
    bool is_delivered = path == NULL || !strstr(path, "://") || store_put(path, model, &refusal);
    checkpointing_finish(checkpointing, task, trainer);
    json_t *importance = model_importance(trainer_model(trainer), IMPORTANT_FEATURES_MAX, error);
    if (importance == NULL)
        return false;
    tell_of_best_round(task, trainer);
    report(task, trainer, importance, is_delivered ? NULL : refusal.message);
    return true;
}

/* What all ranks refuse alike is reported rather than failed, so that they keep their matrices. */
static bool work(struct task *task, struct trainer *trainer, struct error *error) {
    bool ok = trainer_build(trainer, error);
    if (!ok && error->code != ERROR_USAGE)
        return false;
    struct checkpointing checkpointing = checkpointing_start();
    if (ok && json_get_int(task_arguments(task), "until", INT64_MAX) > 0)
        return boost(task, trainer, &checkpointing, error) &&
               (task_rank(task) > 0 || !has_arrived(task, trainer) ||
                deliver(task, trainer, &checkpointing, error));
    if (task_rank(task) == 0)
        announce(task, trainer);
    if (!ok)
        task_report(task,
                    json_pack("{so}", "refusal", json_readable(bytes_of_text(error->message))));
    return true;
}

static bool train(struct task *task, const struct dataset *dataset, struct error *error) {
    const json_t *arguments = task_arguments(task);
    struct trainer_inputs inputs = {task_input(task, INPUT_CUTS),
                                    task_input(task, INPUT_EARLIER_MODEL),
                                    task_input(task, INPUT_CHECKPOINT),
                                    json_get_text(arguments, "files"),
                                    task_threads(task),
                                    json_get_int(arguments, "page_cells", 0),
                                    (int)json_get_int(arguments, "cached_histograms", 0),
                                    &kept.matrices,
                                    json_get_bool(arguments, "only_folds")};
    int64_t name = json_get_int(arguments, "matrices", 0);
    if (name != kept.name || dataset->portion != kept.portion || dataset->portions != kept.portions)
        matrices_free(&kept.matrices);
    kept.name = name;
    kept.portion = dataset->portion;
    kept.portions = dataset->portions;
    struct trainer trainer;
    TrackerHandle tracker = NULL;
    bool ok = trainer_init(&trainer, dataset, &inputs, error) &&
              join_ranks(task, &tracker, error) && work(task, &trainer, error);
    /* After a failure the links stay open: the others are about to be killed, and their errors
     * would only hide this one. */
    if (ok) {
        collective_leave();
        tracker_finish(tracker);
    } else if (xgb_lost_a_peer()) {
        json_decref(task_hear(task, CAUSE_WAIT_MS));
        error_prefix(error, "worker %s lost touch with the others", task_worker_name(task));
        error->code = ERROR_WORKER_LOST;
    }
    trainer_free(&trainer);
    if (!ok || name == 0)
        matrices_free(&kept.matrices);
    return ok;
}

bool rank_task(struct task *task, struct error *error) {
    size_t load_count = json_get_int(task_arguments(task), "loads", 0);
    struct dataset dataset;
    bool ok = task_dataset(task, INPUT_FIRST_LOAD, load_count, &dataset, error);
    for (size_t i = INPUT_FIRST_LOAD + load_count; i < task_input_count(task); i++)
        array_push(&dataset.moved, task_input(task, i));
    dataset.portion = json_get_int(task_arguments(task), "portion", 0);
    dataset.portions = json_get_int(task_arguments(task), "portions", 1);
    xgb_keep_warnings();
    ok =
        ok &&
        (!spec_wants_gpus(task_spec(task)) || gpu_check_xgboost(task_gang_size(task) > 1, error)) &&
        train(task, &dataset, error);
    json_decref(xgb_take_warnings());
    dataset_free(&dataset);
    return ok;
}
