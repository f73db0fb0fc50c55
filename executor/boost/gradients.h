/* One round of boosting, with XGBoost's objective or the job's own. */
#pragma once

#include "executor/boost/xgb.h"
#include "executor/function/process.h"

/* `objective` may be NULL. Otherwise it gets only the rows that `is_seen` marks, so that it cannot
 * let a fold's held-out labels in, and the others teach nothing. NULL marks all. */
bool boost_once(BoosterHandle booster, int round, DMatrixHandle matrix,
                struct user_function *objective, const bool *is_seen, struct error *error);
