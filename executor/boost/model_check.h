/* XGBoost trusts the lengths and indices in a model file, so a damaged one would crash it or send
 * it round a tree for ever. This checks them first. A changed threshold or leaf value goes
 * unnoticed, since the format has no checksum. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

bool model_check(struct bytes model, struct error *error);
