/* NVIDIA's driver, which belongs to the machine and so is loaded when it is first needed. Copse has
 * no kernels of its own: it only puts rows on a GPU, for XGBoost to use. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Of the smallest. Fails unless the driver has all `count`. */
bool cuda_least_memory(int count, uint64_t *bytes, struct error *error);
/* How many this process sees. */
bool cuda_count_gpus(int *count, struct error *error);
/* The calls below are for that GPU from now on, in this thread. */
bool cuda_use_gpu(int ordinal, struct error *error);

/* A zeroed one is empty. Only XGBoost and the driver may follow `address`. */
struct device_memory {
    uint8_t *address;
    size_t size;
};

/* What it holds is lost if it has to grow. */
bool device_memory_reserve(struct device_memory *memory, size_t size, struct error *error);
void device_memory_free(struct device_memory *memory);

/* A copy may still be under way when its call returns, and so may XGBoost's kernels. Wait before
 * overwriting what they read, and before they read what was written. */
bool cuda_wait(struct error *error);
bool cuda_copy_in(void *device_address, struct bytes bytes, struct error *error);
/* Waits first. */
bool cuda_copy_out(void *out, const void *device_address, size_t size, struct error *error);
/* Puts the bytes at the start of `memory`, with both waits. */
bool device_memory_fill(struct device_memory *memory, struct bytes bytes, struct error *error);
