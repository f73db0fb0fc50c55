/* Some parameters are part of a metric's definition. Trials that differ in one are each measured
 * by a yardstick of their own, and the shortest yardstick would win. */
#pragma once

#include "common/json.h"

/* Refuses, as ERROR_USAGE, a search whose `trials` differ in such a parameter of the metric that
 * ranks them. Sets `*warning`, which is static, if their scores can still be compared. */
bool search_metric_check(const json_t *spec, const json_t *trials, const char **warning,
                         struct error *error);
