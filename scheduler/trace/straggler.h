#pragma once

#include "scheduler/trace/timeline.h"

/* The worker of a job that the others wait for, as {"worker", "reason"}, or NULL if none stands
 * out. `load_began_ms` is of the latest attempt. */
json_t *straggler_find(const struct timeline *timeline, uint64_t load_began_ms, uint64_t now_ms);
