/* One rank's part of training. All ranks make the same calls in the same order. */
#pragma once

#include "executor/boost/checkpoint.h"
#include "executor/boost/cpu_sharing.h"
#include "executor/boost/folds.h"
#include "executor/boost/matrix.h"
#include "executor/boost/metrics.h"
#include "executor/boost/model_growth.h"
#include "executor/boost/own_metric.h"
#include "executor/boost/twin_models.h"

/* What a trainer builds, and a later one with the same rows and bins can use as it is. */
struct matrices {
    ARRAY(DMatrixHandle) sets;
};
/* Leaves it zeroed. */
void matrices_free(struct matrices *matrices);

/* Bytes that a job does not have are empty. */
struct trainer_inputs {
    struct bytes cuts;          /* none for --cuts exact */
    struct bytes earlier_model; /* of --init */
    struct bytes checkpoint;
    const char *files; /* the listing's fingerprint */
    size_t threads;
    size_t page_cells; /* of external memory, or 0 */
    struct device_feed device;
    int cached_histograms; /* a limit for XGBoost, or 0 */
    struct matrices *matrices;
    bool only_folds;                 /* no model of all rows is wanted */
    uint64_t planned_bytes;          /* of the worker's memory, for all but the model */
    struct user_function *objective; /* or NULL */
    struct user_function *metric;    /* or NULL; only the first rank has it */
};

struct trainer {
    const struct dataset *dataset;
    struct trainer_inputs inputs;
    json_t *params;
    json_t *identity; /* for checkpoints */
    struct matrix_options options;
    struct twins *twins; /* or NULL */
    struct twin_models models;
    struct cpu_sharing cpus;
    bool has_built;      /* the matrices were not there */
    struct folds *folds; /* NULL without --folds */
    BoosterHandle booster;
    BoosterHandle best;  /* on the first rank, if it has been copied: see best_model.h */
    BoosterHandle saved; /* an ordinary copy of `booster`, which holds the bytes of the last save */
    struct metrics metrics;
    struct own_metric own_metric;
    struct progress progress;
    struct model_growth growth;
    bool has_diverged;                          /* which ends training at the best round */
    bool has_lost_best;                         /* the checkpoint should have carried it */
    uint64_t rows, queries, single_row_queries; /* over all ranks */
};

/* Involves no other rank, and has to come before joining them. Free the trainer also after a
 * failure. */
bool trainer_init(struct trainer *trainer, const struct dataset *dataset,
                  const struct trainer_inputs *inputs, struct error *error);
/* Builds the matrices, unless all ranks have them, and the boosters. If it fails with ERROR_USAGE,
 * so do all ranks, and the matrices are whole. */
bool trainer_build(struct trainer *trainer, struct error *error);
/* After each round, for the rare job whose base margins depend on the trees so far. */
bool trainer_renew_margins(struct trainer *trainer, struct error *error);

static inline bool trainer_has_own_metric(const struct trainer *trainer) {
    return trainer->own_metric.higher_is_better != NULL;
}

/* rounds.c */
bool trainer_is_done(const struct trainer *trainer);
/* Boosts once, and gives the round's "metrics" and, with folds, their "spread". Fails if
 * training has diverged, unless early stopping has a round to go back to. */
bool trainer_round(struct trainer *trainer, json_t **scores, struct error *error);
/* For the rounds to come. */
bool trainer_set_learning_rate(struct trainer *trainer, double rate, struct error *error);
bool trainer_is_maximising(const struct trainer *trainer, const char *metric);
/* After a round. Finds out whether the model still fits in memory after one more. */
bool trainer_has_room(struct trainer *trainer, bool *has_room, struct error *error);
/* Says how much memory all rounds would need, and returns false. */
bool trainer_refuse_growth(const struct trainer *trainer, struct error *error);

/* Whether this rank keeps a copy of the best round's model as it goes. */
bool trainer_copies_best(const struct trainer *trainer);
void trainer_free(struct trainer *trainer);
