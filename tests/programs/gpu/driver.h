/* What the stand-in for XGBoost's CUDA code knows of the stand-in driver. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Ends the process, with a line in the file "violations". */
_Noreturn void violate(const char *rule);

static inline void require(bool condition, const char *rule) {
    if (!condition)
        violate(rule);
}

/* Whether $STAND_IN_FAULT is that, and this process has the GPU gpu1. */
bool has_fault(const char *fault);
const char *visible_ids(void);
int visible_count(void);

/* Where the bytes at a device's address really are. They must be allocated and have arrived. */
void *device_bytes(uint64_t address, size_t size);
/* The same for a copy of XGBoost's own, which is valid until this thread's next. */
uint64_t device_result(const void *bytes, size_t size);

/* While XGBoost holds a batch, nothing may be written or freed. When it gives the batch back, its
 * kernels may still be running, until the next wait. */
void batch_is_held(void);
void batch_is_given_back(void);
