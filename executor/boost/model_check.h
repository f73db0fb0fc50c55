/* XGBoost trusts the lengths and indices in a model file, so a damaged one would crash it or send
 * it round a tree for ever. This checks them first. A changed threshold or leaf value goes
 * unnoticed, since the format has no checksum. */
#pragma once

#include "executor/boost/model_size.h"

/* It also tells the model's size. */
bool model_check(struct bytes model, struct model_size *size, struct error *error);
