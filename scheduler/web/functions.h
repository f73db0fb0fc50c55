/* The clients' tasks by the name of their function. */
#pragma once

#include "common/json.h"
#include "scheduler/graph/graph.h"

/* The FunctionTasks of api.d.ts, with the most unfinished tasks first. */
json_t *functions_describe(const struct graph *graph);
