/* The GPUs that this process sees. Copse has no CUDA code: XGBoost copies the matrices over. */
#pragma once

#include "common/error.h"

#include <stdint.h>

/* Fails where XGBoost would go on with the processors, or lacks the NCCL that several ranks need.
 */
bool gpu_check_xgboost(bool needs_nccl, struct error *error);
/* Of the smallest. Fails unless the driver has all `count`. */
bool gpu_least_memory(int count, uint64_t *bytes, struct error *error);
