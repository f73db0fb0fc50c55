/* A model for scoring, loaded once for all the threads of a step. XGBoost lets them predict with
 * one forest at the same time, but not with one linear model, so each thread loads its own of
 * those. */
#pragma once

#include "executor/boost/model_size.h"
#include "executor/boost/xgb.h"

#define NO_GPU (-1)

struct shared_model {
    int gpu;               /* that it predicts on, among those that the process sees, or NO_GPU */
    BoosterHandle booster; /* threads share a forest's, so set nothing on it */
    struct model_size size;
    char *objective;
    bool is_linear;
    bool uses_first, uses_last; /* of its features */
    int rounds;
    int best_rounds; /* as Python's early stopping noted them; 0 unless they are fewer */
};

/* Models are the same if their bytes are at the same address. Its memory is taken from the room
 * until the last thread has closed it. */
bool shared_model_open(struct bytes file, bool ends_at_best, int gpu,
                       const struct shared_model **out, struct error *error);
/* Accepts NULL. */
void shared_model_close(const struct shared_model *model);
