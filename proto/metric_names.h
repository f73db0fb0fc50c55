/* What the names of scores say, such as "valid-ndcg@10". */
#pragma once

#include "common/json.h"

/* The key of the last metric of the last set, by which models are compared, or NULL. */
const char *metric_deciding(const json_t *results);
/* `stated` has a boolean under the key of each score of --metric, and may be NULL. XGBoost's own
 * go by their names. */
bool metric_is_maximised(const char *key, const json_t *stated);
