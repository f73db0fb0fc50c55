/* Checkpoints and models out of a trainer. No other rank is involved. */
#pragma once

#include "executor/boost/trainer.h"

/* The bytes of these two are valid until the trainer is used again. */
bool trainer_save_checkpoint(struct trainer *trainer, struct bytes *out, struct error *error);
/* Of the best round, with early stopping. */
bool trainer_save_model(struct trainer *trainer, struct bytes *out, struct error *error);
/* That of model_importance, for what has just been saved. */
json_t *trainer_importance(const struct trainer *trainer, size_t count_max, struct error *error);
