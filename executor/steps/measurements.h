/* A section of a measure step's result is a run of blocks, each a header and then one model's
 * records of one batch, or a struct segment. */
#pragma once

#include "executor/steps/scoring.h"

#define BLOCK_OF_SEGMENT UINT64_MAX

struct block_header {
    uint64_t model, size;
};
