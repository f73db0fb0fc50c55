/* --out-of-fold: each training row's prediction by the fold that held it out. The first rank
 * gathers them all, and writes one file. Both functions do nothing without that flag. */
#pragma once

#include "executor/boost/trainer.h"

/* Before training: fails on the first rank if the predictions will not fit in its memory. */
bool out_of_fold_check_memory(const struct trainer *trainer, struct error *error);
/* All ranks call it when training is done. */
bool out_of_fold_write(const struct trainer *trainer, struct error *error);
