/* What XGBoost has no metric for, of a model that gives one probability. */
#pragma once

#include "executor/boost/row_info.h"

/* Whether it is "ece", "recall@P" or "threshold@P". */
bool binary_metric_is_known(const char *name);
/* Sets that metric in the object `out`, and for either of the last two both. A value is null if the
 * rows leave it undefined. `rows` has the model's margins. */
bool binary_metric_evaluate(const char *name, const struct row_info *rows, json_t *out,
                            struct error *error);
/* Points for drawing: "recall" with its "false_positive_rate" and "precision" as the threshold
 * falls, and "predicted" with the "observed" rate. NULL if the rows have one class. */
json_t *binary_curves(const struct row_info *rows);
