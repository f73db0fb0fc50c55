#include "common/sha256.h"
#include "common/text.h"
#include "common/url.h"
#include "executor/boost/divergence.h"
#include "executor/boost/gpu.h"
#include "executor/boost/out_of_fold.h"
#include "executor/boost/params.h"
#include "executor/boost/saving.h"
#include "executor/steps/checkpointing.h"
#include "executor/steps/functions.h"
#include "executor/steps/ranks.h"
#include "executor/steps/round_orders.h"
#include "executor/store/store.h"
#include "proto/job_options.h"

#include <math.h>

/* Dead workers are noticed by the scheduler, much sooner. This only has to outlast the slowest
 * rank's matrix. */
#define PEER_TIMEOUT_S 1800
#define IMPORTANT_FEATURES_MAX 10

/* The matrices of the last run in this process, if it was asked to keep them. */
static struct {
    uint64_t name;
    struct matrices matrices;
    size_t portion, portions;
} kept;

static void tell_of_queries(struct task *task, const struct trainer *trainer) {
    if (trainer->queries == 0)
        return;
    task_say(task, "%s queries of %.1f rows on average; %s of a single row",
             format_count(trainer->queries).text, (double)trainer->rows / (double)trainer->queries,
             format_count(trainer->single_row_queries).text);
    if (trainer->single_row_queries * 2 > trainer->queries)
        task_warn(task, "most queries have one row, which teaches nothing about order: is --group "
                        "the right column?");
}

static void pass_on_warnings(struct task *task) {
    json_t *warnings = xgb_take_warnings();
    for (size_t i = 0; task_rank(task) == 0 && i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        /* A rank with no rows of a validation set is in order. */
        if (strstr(text, "Empty dataset") == NULL && strstr(text, "Dataset is empty") == NULL)
            task_warn(task, "XGBoost: %s", text);
    }
    json_decref(warnings);
}

static void announce(struct task *task, const struct rank_arguments *arguments,
                     const struct trainer *trainer) {
    if (trainer->inputs.checkpoint.size > 0 && !arguments->was_paused)
        task_say(task, "resuming from the checkpoint of %d rounds", trainer->progress.round);
    else if (trainer->has_built)
        tell_of_queries(task, trainer);
    task_note(task, &(struct note){NOTE_BUILT});
}

/* Training is done, or is to pause here. */
static bool has_arrived(const struct rank_arguments *arguments, const struct trainer *trainer) {
    return trainer_is_done(trainer) ||
           (arguments->until >= 0 &&
            trainer->progress.round - trainer->progress.first_round >= arguments->until);
}

/* Returns whether there was anything to tell. */
static bool tell_of_lost_values(struct task *task, const struct trainer *trainer,
                                const json_t *scores) {
    const char *metric = metric_without_value(json_object_get(scores, "metrics"));
    if (metric == NULL || trainer->has_diverged)
        return false;
    task_warn(task,
              "%s is not finite in round %d: it does not suit the labels of that set, or training "
              "is diverging",
              metric, trainer->progress.round - 1);
    return true;
}

/* The rounds so far are kept in the folder of --checkpoint, for a run with more memory. */
static bool give_up_for_memory(struct task *task, struct trainer *trainer,
                               struct checkpointing *checkpointing, struct error *error) {
    if (model_growth_can_save(&trainer->growth))
        checkpointing_finish(checkpointing, task, trainer);
    return trainer_refuse_growth(trainer, error);
}

/* `has_told` is whether the user has heard of a metric without a value. */
static bool do_round(struct task *task, struct trainer *trainer, double learning_rate,
                     bool *has_told, struct error *error) {
    const struct progress *progress = &trainer->progress;
    json_t *scores;
    if ((!isnan(learning_rate) && !trainer_set_learning_rate(trainer, learning_rate, error)) ||
        !trainer_round(trainer, &scores, error))
        return false;
    int done = progress->round - progress->first_round;
    if (done == 1)
        pass_on_warnings(task);
    if (task_rank(task) == 0) {
        task_note(task,
                  &(struct note){NOTE_ROUND, .round = {progress->round - 1, done,
                                                       json_object_get(scores, "metrics"),
                                                       json_object_get(scores, "spread"),
                                                       trainer->own_metric.higher_is_better}});
        *has_told = *has_told || tell_of_lost_values(task, trainer, scores);
    }
    json_decref(scores);
    return true;
}

/* Until training has arrived, or has been handed over in a checkpoint. */
static bool boost(struct task *task, const struct rank_arguments *arguments,
                  struct trainer *trainer, struct checkpointing *checkpointing,
                  struct error *error) {
    struct progress *progress = &trainer->progress;
    struct round_orders orders = {0};
    bool first = task_rank(task) == 0, has_told = false, has_room = true;
    if (first)
        announce(task, arguments, trainer);
    for (bool has_boosted = false; !has_arrived(arguments, trainer); has_boosted = true) {
        int done = progress->round - progress->first_round;
        if (has_boosted && !trainer_has_room(trainer, &has_room, error))
            return false;
        if (!has_room)
            return !first || give_up_for_memory(task, trainer, checkpointing, error);
        if (!round_orders_agree(task, done, has_boosted, &orders, error))
            return false;
        if ((progress->has_stopped = orders.verdict.finishes))
            break;
        if (orders.must_stop && done > 0)
            return !first || checkpointing_hand_over(checkpointing, task, trainer, error);
        if (first && has_boosted)
            checkpointing_go_on(checkpointing, task, trainer);
        if (!do_round(task, trainer, orders.verdict.learning_rate, &has_told, error))
            return false;
    }
    return true;
}

static void tell_of_best_round(struct task *task, const struct trainer *trainer) {
    const struct progress *progress = &trainer->progress;
    if (trainer->has_diverged)
        task_warn(task,
                  "training diverged: after round %d, predictions are not finite, so it ends with "
                  "its best round, %d; " DIVERGENCE_ADVICE,
                  progress->round - 1, progress->best_round);
    if (trainer->has_lost_best)
        task_warn(task,
                  "the checkpoint is of release 0.1, and lacks the weights that the trees had "
                  "in the best round, so the model does not have the score that is reported");
}

/* `undelivered` is NULL, or why the model is not at the URL of --model. */
static void report(struct task *task, const struct trainer *trainer, const char *model_sha256,
                   json_t *importance, const char *undelivered) {
    const struct progress *progress = &trainer->progress;
    const char *metric = metric_deciding(progress->results);
    bool chosen = progress->best_round >= 0, is_done = trainer_is_done(trainer);
    int64_t patience = json_get_int(task_spec(task), "early-stopping", INT32_MAX);
    task_report(
        task, STEP_REPORT(RANK, .rounds = chosen ? progress->best_round + 1 : progress->round,
                          .best_round = progress->best_round, .queries = trainer->queries,
                          .metrics = progress->results, .spread = progress->spreads,
                          .importance = importance, .deciding_metric = metric,
                          .is_maximised = metric != NULL && trainer_is_maximising(trainer, metric),
                          .is_paused = !is_done,
                          .stopped_early =
                              chosen && progress->round - 1 - progress->best_round >= patience,
                          .model_sha256 = is_done ? model_sha256 : NULL,
                          .follows_ranks = params_follow_ranks(trainer->params, task_spec(task)),
                          .undelivered = undelivered));
}

/* Paused training gives a checkpoint in place of the model. The scheduler gets either first. A
 * failure of the bucket is reported and not failed, as that could overtake the model on its way. */
static bool deliver(struct task *task, struct trainer *trainer, struct checkpointing *checkpointing,
                    struct error *error) {
    const char *path = json_get_text(task_spec(task), "model");
    struct bytes model;
    bool ok = trainer_is_done(trainer) ? trainer_save_model(trainer, &model, error)
                                       : trainer_save_checkpoint(trainer, &model, error);
    if (!ok || !task_attach_product(task, model, error))
        return false;
    struct sha256_text hash = sha256_of(model);
    struct error refusal;
    bool is_delivered = path == NULL || !path_is_url(path) || store_put(path, model, &refusal);
    checkpointing_finish(checkpointing, task, trainer);
    json_t *importance = trainer_importance(trainer, IMPORTANT_FEATURES_MAX, error);
    if (importance == NULL)
        return false;
    tell_of_best_round(task, trainer);
    report(task, trainer, hash.text, importance, is_delivered ? NULL : refusal.message);
    json_decref(importance);
    return true;
}

/* What all ranks refuse alike is reported rather than failed, so that they keep their matrices. */
static bool work(struct task *task, const struct rank_arguments *arguments, struct trainer *trainer,
                 struct error *error) {
    bool ok = trainer_build(trainer, error);
    if (!ok && error->code != ERROR_USAGE)
        return false;
    struct checkpointing checkpointing = checkpointing_start();
    if (ok && arguments->until != 0)
        return out_of_fold_check_memory(trainer, error) &&
               boost(task, arguments, trainer, &checkpointing, error) &&
               (!trainer_is_done(trainer) || out_of_fold_write(trainer, error)) &&
               (task_rank(task) > 0 || !has_arrived(arguments, trainer) ||
                deliver(task, trainer, &checkpointing, error));
    if (task_rank(task) == 0)
        announce(task, arguments, trainer);
    if (!ok)
        task_report(task, STEP_REPORT(RANK, .refusal = error->message));
    return true;
}

static bool train(struct task *task, const struct rank_arguments *arguments,
                  const struct dataset *dataset, struct error *error) {
    struct trainer_inputs inputs = {.cuts = arguments->cuts.bytes,
                                    .earlier_model = arguments->earlier_model.bytes,
                                    .checkpoint = arguments->checkpoint.bytes,
                                    .files = arguments->fingerprint,
                                    .threads = task_threads(task),
                                    .page_cells = arguments->page_cells,
                                    .device = arguments->device,
                                    .cached_histograms = (int)arguments->cached_histograms,
                                    .matrices = &kept.matrices,
                                    .only_folds = arguments->only_folds,
                                    .planned_bytes = arguments->planned_bytes};
    uint64_t name = arguments->matrices;
    if (name != kept.name || dataset->portion != kept.portion || dataset->portions != kept.portions)
        matrices_free(&kept.matrices);
    kept.name = name;
    kept.portion = dataset->portion;
    kept.portions = dataset->portions;
    struct trainer trainer = {0};
    TrackerHandle tracker = NULL;
    const struct user_code *code = &arguments->code;
    bool ok =
        user_function_open(task, "objective", code->objective.bytes, &inputs.objective, error) &&
        (task_rank(task) > 0 ||
         user_function_open(task, "metric", code->metric.bytes, &inputs.metric, error)) &&
        trainer_init(&trainer, dataset, &inputs, error) &&
        ranks_join(task, PEER_TIMEOUT_S, &tracker, error) && work(task, arguments, &trainer, error);
    if (ok)
        ranks_leave(tracker);
    else
        ranks_abandon(task, error);
    trainer_free(&trainer);
    user_function_close(inputs.objective);
    user_function_close(inputs.metric);
    if (!ok || name == 0)
        matrices_free(&kept.matrices);
    return ok;
}

bool rank_step(struct task *task, const struct rank_arguments *arguments, struct error *error) {
    struct dataset dataset;
    /* Every worker has its rows by now. */
    task_withdraw_parcels(task);
    bool ok = task_dataset(task, &arguments->rows, &dataset, error);
    for (size_t set = 0; set < arguments->kept.count; set++)
        array_push(&dataset.windows, (struct row_window){0, arguments->kept.items[set].rows});
    if (arguments->moved.is_present)
        array_push(&dataset.moved, arguments->moved.bytes);
    dataset.portion = arguments->portion;
    dataset.portions = arguments->portions;
    xgb_keep_warnings();
    ok =
        ok &&
        (!spec_wants_gpus(task_spec(task)) || gpu_check_xgboost(task_gang_size(task) > 1, error)) &&
        train(task, arguments, &dataset, error);
    json_decref(xgb_take_warnings());
    dataset_free(&dataset);
    return ok;
}

bool publish_step(struct task *task, const struct publish_arguments *arguments,
                  struct error *error) {
    return store_put(json_get_text(task_spec(task), "model"), arguments->model.bytes, error);
}
