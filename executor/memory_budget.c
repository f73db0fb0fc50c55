#include "executor/memory_budget.h"

#include <stdatomic.h>

static _Atomic uint64_t budget_bytes = UINT64_MAX;

void memory_budget_set(uint64_t bytes) {
    budget_bytes = bytes == 0 ? UINT64_MAX : bytes;
}

uint64_t memory_budget(void) {
    return budget_bytes;
}
