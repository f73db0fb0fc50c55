/* What the names of scores say, such as "valid-ndcg@10". */
#pragma once

#include "common/json.h"

/* The key of the last metric of the last set, by which models are compared, or NULL. */
const char *metric_deciding(const json_t *results);
bool metric_is_maximised(const char *key);
