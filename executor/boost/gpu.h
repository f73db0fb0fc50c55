/* Whether XGBoost can use the GPUs that this process sees. */
#pragma once

#include "common/error.h"

/* Fails where XGBoost would go on with the CPUs, or lacks the NCCL that several ranks need. */
bool gpu_check_xgboost(bool needs_nccl, struct error *error);
