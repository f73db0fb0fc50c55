#include "executor/boost/saving.h"

#include "executor/boost/best_model.h"
#include "executor/boost/kept_params.h"
#include "executor/boost/links.h"
#include "executor/boost/model.h"
#include "proto/job_options.h"

#include <stdio.h>

/* With no `checkpoint`, as a plain model. */
static bool mark(struct trainer *trainer, BoosterHandle booster, const struct progress *checkpoint,
                 struct error *error) {
    const struct dataset *dataset = trainer->dataset;
    char round[16], score[32];
    bool chosen = trainer->progress.best_round >= 0;
    bool carries_best = checkpoint != NULL && checkpoint->best_round + 1 < checkpoint->round &&
                        trainer_copies_best(trainer) && !trainer->has_lost_best;
    snprintf(round, sizeof(round), "%d", trainer->progress.best_round);
    snprintf(score, sizeof(score), "%.17g", trainer->progress.best_score);
    /* Those of an earlier model would have Python's estimators ignore the new rounds. */
    return xgb_ok(XGBoosterSetAttr(booster, "best_iteration", chosen ? round : NULL), error) &&
           xgb_ok(XGBoosterSetAttr(booster, "best_score", chosen ? score : NULL), error) &&
           model_write_schema(booster, &dataset->schema, error) &&
           kept_params_write(booster, json_object_get(dataset->settled, "params"), dataset->spec,
                             error) &&
           checkpoint_mark(booster, checkpoint, trainer->identity, error) &&
           best_model_mark(booster, carries_best ? trainer->best : NULL, error) &&
           (!trainer->folds || folds_mark(trainer->folds, booster, checkpoint != NULL, error));
}

static bool save(struct trainer *trainer, BoosterHandle ordinary, const struct progress *checkpoint,
                 struct bytes *out, struct error *error) {
    return mark(trainer, ordinary, checkpoint, error) &&
           xgb_save(ordinary, spec_wants_json_model(trainer->dataset->spec), out, error);
}

static BoosterHandle latest_saved(const struct trainer *trainer) {
    return trainer->saved ? trainer->saved : trainer->booster;
}

static bool save_latest(struct trainer *trainer, const struct progress *checkpoint,
                        struct bytes *out, struct error *error) {
    xgb_replace(&trainer->saved, NULL);
    return twin_model_export(&trainer->models, trainer->booster, &trainer->saved, error) &&
           save(trainer, latest_saved(trainer), checkpoint, out, error);
}

/* It trains no further, so it needs no twins. */
static bool make_best_ordinary(struct trainer *trainer, struct error *error) {
    BoosterHandle copy;
    bool ok = twin_model_export(&trainer->models, trainer->best, &copy, error);
    if (copy != NULL)
        xgb_replace(&trainer->best, copy);
    return ok;
}

static bool save_best(struct trainer *trainer, const struct progress *checkpoint, struct bytes *out,
                      struct error *error) {
    int rounds = trainer->progress.best_round + 1;
    xgb_replace(&trainer->saved, NULL);
    return (trainer->best != NULL ||
            best_model_take(trainer->booster, rounds, &trainer->best, error)) &&
           make_best_ordinary(trainer, error) &&
           save(trainer, trainer->best, checkpoint, out, error);
}

/* Trees that are not finite would make a checkpoint that cannot be read back. Training has ended
 * then, so the best round is all that it needs. */
bool trainer_save_checkpoint(struct trainer *trainer, struct bytes *out, struct error *error) {
    struct progress progress = trainer->progress;
    if (!trainer->has_diverged)
        return (trainer->best == NULL || (make_best_ordinary(trainer, error) &&
                                          mark(trainer, trainer->best, NULL, error))) &&
               save_latest(trainer, &progress, out, error);
    progress.round = progress.best_round + 1;
    return save_best(trainer, &progress, out, error);
}

bool trainer_save_model(struct trainer *trainer, struct bytes *out, struct error *error) {
    links_forget(); /* The other ranks have finished. */
    int rounds = trainer->progress.best_round + 1;
    bool is_cut = rounds > 0 && rounds < trainer->progress.round && !trainer->inputs.only_folds;
    if (trainer->best != NULL || is_cut)
        return save_best(trainer, NULL, out, error);
    return save_latest(trainer, NULL, out, error);
}

json_t *trainer_importance(const struct trainer *trainer, size_t count_max, struct error *error) {
    return model_importance(trainer->best ? trainer->best : latest_saved(trainer), count_max,
                            error);
}
