/* The part of a memory plan that is about GPUs. Its figures follow XGBoost's source, and are not
 * measurements: `make check-gpu` compares them with a real GPU. */
#pragma once

#include "scheduler/data/memory_plan.h"

/* The plans must be those for matrices in the workers' memory. */
bool gpu_plan_make(struct memory_plan *memory, struct error *error);
