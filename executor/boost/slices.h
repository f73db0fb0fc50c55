/* Cutting the training rows into the slices that folds are made of, in a way that does not depend
 * on how the rows are shared among ranks. */
#pragma once

#include "executor/boost/row_info.h"

/* Fills in each row's slice. All ranks call it, and all or none fail with ERROR_USAGE. */
bool slices_assign(const struct dataset *dataset, const struct row_info *info, uint8_t *slices,
                   struct error *error);
