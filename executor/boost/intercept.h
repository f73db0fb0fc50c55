/* A base score that does not depend on how rows are shared. XGBoost's own mean differs in its last
 * bit, which can change a split, and its quantile is the average of each rank's. */
#pragma once

#include "executor/boost/row_info.h"

/* Sets "base_score" in `params`, unless it is there or XGBoost's will do. All ranks call it. */
bool intercept_settle(const struct row_info *info, json_t *params, struct error *error);
