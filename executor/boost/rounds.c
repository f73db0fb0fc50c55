/* The rounds of a trainer that has been built: boosting, scoring and early stopping. */
#include "executor/boost/trainer.h"

#include "common/text.h"
#include "executor/boost/best_model.h"
#include "executor/boost/collective.h"
#include "executor/boost/divergence.h"
#include "executor/boost/gradients.h"
#include "executor/boost/params.h"

#include <math.h>
#include <sys/param.h>

bool trainer_is_done(const struct trainer *trainer) {
    const struct progress *progress = &trainer->progress;
    return progress->has_stopped || progress->round - progress->first_round >=
                                        json_get_int(trainer->dataset->spec, "rounds", 1);
}

/* Scoring the training set costs a tenth of a round. Unasked, it is done only if there is nothing
 * else to score, and for a large set only now and then. */
static bool scores_training(const struct trainer *trainer) {
    enum { LARGE_ROWS = 1000000, LARGE_EVERY = 10 };
    const json_t *spec = trainer->dataset->spec;
    int done = trainer->progress.round + 1 - trainer->progress.first_round;
    if (json_get_bool(spec, "score-training"))
        return true;
    return trainer->inputs.matrices->sets.count == 1 && trainer->folds == NULL &&
           (trainer->rows < LARGE_ROWS || done == 1 || done % LARGE_EVERY == 0 ||
            done == json_get_int(spec, "rounds", 1));
}

static bool boost_on_all_rows(struct trainer *trainer, json_t *results, struct error *error) {
    const struct matrices *matrices = trainer->inputs.matrices;
    bool ok = boost_once(trainer->booster, trainer->progress.round, matrices->sets.items[SET_TRAIN],
                         trainer->inputs.objective, NULL, error) &&
              trainer_renew_margins(trainer, error);
    for (size_t set = !scores_training(trainer); ok && set < matrices->sets.count; set++) {
        char *name = spec_set_name(trainer->dataset->spec, set);
        ok = metrics_evaluate(&trainer->metrics, trainer->booster, matrices->sets.items[set], name,
                              results, error) &&
             (!trainer_has_own_metric(trainer) ||
              own_metric_evaluate(&trainer->own_metric, trainer->booster, matrices->sets.items[set],
                                  true, name, results, error));
        free(name);
    }
    return ok;
}

/* By the last metric of the last set, as rank 0 has it. NaN if that is not finite. */
static bool agree_on_score(const json_t *results, double *score, struct error *error) {
    const char *last = metric_deciding(results);
    if (last == NULL)
        return fail_usage(error, "--early-stopping needs a metric: add -p eval_metric=NAME");
    *score = XGCommunicatorGetRank() == 0 ? json_get_number(results, last, NAN) : 0;
    return sum_over_ranks(score, 1, error);
}

/* A job's own metric always has the last score. */
bool trainer_is_maximising(const struct trainer *trainer, const char *metric) {
    return trainer_has_own_metric(trainer) ? trainer->own_metric.is_maximised
                                           : metric_is_maximised(metric, NULL);
}

static bool is_best_yet(const struct trainer *trainer, const json_t *results, double score) {
    const struct progress *progress = &trainer->progress;
    if (isnan(score) || progress->best_round < 0)
        return !isnan(score);
    return trainer_is_maximising(trainer, metric_deciding(results)) ? score > progress->best_score
                                                                    : score < progress->best_score;
}

/* A model is looked at whenever it may be the one that is delivered, which with early stopping is
 * every round, and whenever a metric has no value. */
static bool look_for_divergence(struct trainer *trainer, const json_t *results, bool is_candidate,
                                struct error *error) {
    const struct progress *progress = &trainer->progress;
    bool is_last = progress->round + 1 - progress->first_round >=
                   json_get_int(trainer->dataset->spec, "rounds", 1);
    enum scrutiny scrutiny = is_candidate ? SCRUTINY_MARGINS : SCRUTINY_NONE;
    if (is_last || metric_without_value(results) != NULL)
        scrutiny = SCRUTINY_PREDICTIONS;
    if (trainer->inputs.only_folds)
        return true;
    if (!divergence_find(trainer->booster, trainer->inputs.matrices->sets.items[SET_TRAIN],
                         scrutiny, &trainer->has_diverged, error))
        return false;
    return !trainer->has_diverged || progress->best_round >= 0 ||
           fail(error,
                "training diverged: after round %d, predictions are not finite; " DIVERGENCE_ADVICE,
                progress->round);
}

static void keep_scores(struct progress *progress, json_t *results, json_t *spreads) {
    json_decref(progress->results);
    json_decref(progress->spreads);
    progress->results = json_incref(results);
    progress->spreads = json_incref(spreads);
}

/* An area under a curve that has no value at first will never have one. */
static bool check_scorable(const struct trainer *trainer, const char *metric, struct error *error) {
    if (trainer->progress.best_round >= 0)
        return true;
    if (text_starts_with(strchr(metric, '-') + 1, "auc"))
        return fail(error,
                    "--early-stopping: %s has no value; is there only one class in that set?",
                    metric);
    return !trainer_is_done(trainer) ||
           fail(error,
                "--early-stopping: %s was not finite in any round; choose a metric that suits the "
                "labels, or if training diverged, " DIVERGENCE_ADVICE,
                metric);
}

/* A score that is not finite is no improvement. */
static bool judge_round(struct trainer *trainer, int64_t patience, json_t *results, json_t *spreads,
                        struct error *error) {
    struct progress *progress = &trainer->progress;
    double score;
    if (!agree_on_score(results, &score, error))
        return false;
    if (!look_for_divergence(trainer, results, true, error))
        return false;
    if (is_best_yet(trainer, results, score) && !trainer->has_diverged) {
        progress->best_round = progress->round;
        progress->best_score = score;
        keep_scores(progress, results, spreads);
        trainer->has_lost_best = false;
        if (trainer_copies_best(trainer) &&
            !best_model_take(trainer->booster, progress->round + 1, &trainer->best, error))
            return false;
    }
    int waited = progress->round - MAX(progress->best_round, progress->first_round - 1);
    progress->has_stopped = trainer->has_diverged || waited >= patience;
    progress->round++;
    return check_scorable(trainer, metric_deciding(results), error);
}

static bool accept_round(struct trainer *trainer, json_t *results, json_t *spreads,
                         struct error *error) {
    if (!look_for_divergence(trainer, results, false, error))
        return false;
    keep_scores(&trainer->progress, results, spreads);
    trainer->progress.round++;
    return true;
}

bool trainer_round(struct trainer *trainer, json_t **scores, struct error *error) {
    int64_t patience = json_get_int(trainer->dataset->spec, "early-stopping", 0);
    json_t *results = json_object(), *spreads = trainer->folds ? json_object() : NULL;
    *scores = json_pack("{so so*}", "metrics", results, "spread", spreads);
    bool ok = (trainer->inputs.only_folds || boost_on_all_rows(trainer, results, error)) &&
              (trainer->folds == NULL ||
               folds_round(trainer->folds, trainer->progress.round, results, spreads, error)) &&
              (patience > 0 ? judge_round(trainer, patience, results, spreads, error)
                            : accept_round(trainer, results, spreads, error));
    if (!ok)
        json_decref(*scores);
    return ok;
}

bool trainer_set_learning_rate(struct trainer *trainer, double rate, struct error *error) {
    /* Of this name and "eta", XGBoost takes this one. */
    json_t *params = json_pack("{so}", "learning_rate", json_sprintf("%.17g", rate));
    bool ok = params_apply(params, trainer->booster, error) &&
              (trainer->folds == NULL || folds_apply_params(trainer->folds, params, error));
    json_decref(params);
    return ok;
}

bool trainer_has_room(struct trainer *trainer, bool *has_room, struct error *error) {
    BoosterHandle typical = trainer->folds ? folds_last_booster(trainer->folds) : trainer->booster;
    return model_growth_check(&trainer->growth, typical, trainer->progress.round, has_room, error);
}

bool trainer_refuse_growth(const struct trainer *trainer, struct error *error) {
    int rounds = (int)json_get_int(trainer->dataset->spec, "rounds", 1);
    return model_growth_refuse(&trainer->growth, trainer->progress.first_round + rounds, error);
}
