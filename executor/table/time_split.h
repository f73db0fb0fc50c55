/* Trees cannot go on beyond the values that they were trained on. So when the held-out rows come
 * after the others, a feature that grows with time scores them all as the last day trained on. */
#pragma once

#include "executor/table/settle.h"

/* Warns of such features, if --valid-where or the folds split the rows by time. */
void time_split_warn(const struct settling *settling, const json_t *spec,
                     const struct schema *schema);
