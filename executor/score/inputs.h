/* A batch's rows as a model's inputs, left in the scorer's arrays. Each checks that the data is
 * what the model was trained on, as far as the model tells. */
#pragma once

#include "executor/score/scorer.h"

bool inputs_gather_dense(struct scorer *scorer, const struct batch *batch, struct picks picks,
                         struct error *error);
bool inputs_gather_sparse(struct scorer *scorer, const struct batch *batch, struct picks picks,
                          struct error *error);
bool inputs_gather_margins(struct scorer *scorer, const struct batch *batch, struct picks picks,
                           struct error *error);
