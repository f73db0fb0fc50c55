/* The model of the best round, for early stopping. Mostly it is the first trees of the last round's
 * model. But dropout rescales earlier trees, so with dropout a copy is made at each best round, and
 * a checkpoint carries it in the attribute "copse_best". */
#pragma once

#include "executor/boost/xgb.h"

bool params_drop_trees(const json_t *params);

/* Replaces `*best`, which may be NULL, with a copy of the first `rounds` of `booster`. */
bool best_model_take(BoosterHandle booster, int rounds, BoosterHandle *best, struct error *error);
/* Puts `best` into the checkpoint or, if it is NULL, takes it out. */
bool best_model_mark(BoosterHandle checkpoint, BoosterHandle best, struct error *error);
/* Leaves `*best` NULL if the checkpoint carries none. */
bool best_model_read(BoosterHandle checkpoint, BoosterHandle *best, struct error *error);
