/* One rank's part of training. All ranks make the same calls in the same order. */
#pragma once

#include "worker/boost/matrix.h"
#include "worker/boost/metrics.h"

struct trainer {
    const struct dataset *dataset;
    json_t *params;
    struct bytes earlier_model; /* empty unless it is continued */
    struct matrix_options options;
    ARRAY(DMatrixHandle) matrices; /* by set */
    BoosterHandle booster;
    struct metrics metrics;
    int round; /* the next; an earlier model's rounds count */
    /* Over all ranks. */
    uint64_t rows, queries, single_row_queries;
    /* With --early-stopping. */
    int best_round;
    double best_score;
    /* Of the best round, or else the last. */
    json_t *results;
};

/* Involves no other rank, and has to come before joining them. `cuts` is empty for --cuts exact.
 * Free the trainer also after a failure. */
bool trainer_init(struct trainer *trainer, const struct dataset *dataset, struct bytes cuts,
                  struct bytes earlier_model, size_t threads, struct error *error);
/* Builds the matrices and the booster. */
bool trainer_build(struct trainer *trainer, struct error *error);
/* Boosts once. Gives the round's metrics, and whether early stopping ends the training. */
bool trainer_round(struct trainer *trainer, json_t **metrics, bool *stop, struct error *error);
/* Cuts the booster back to the best round and describes its inputs. Involves no other rank. */
bool trainer_finish_model(struct trainer *trainer, struct error *error);
void trainer_free(struct trainer *trainer);
