/* How much memory the step that this executor runs may use, and how its threads share that.
 *
 * Only large things are counted, and by their own sizes, not the process's. Whatever shapes a
 * result, such as the size of a batch, must depend on memory_room alone: what other threads have
 * claimed may only decide who waits. Any thread may call these. */
#pragma once

#include "common/error.h"

#include <stddef.h>
#include <stdint.h>

/* An executor with nothing to do. */
#define PROCESS_BYTES (16U << 20)

/* Zero means no limit, which is also how an executor starts. */
void memory_budget_set(uint64_t bytes);
/* UINT64_MAX if there is no limit. */
uint64_t memory_budget(void);

/* What all counted things together may take. The rest of the budget is for the process, for each
 * thread's small buffers, and for what is reserved. */
uint64_t memory_room(void);
/* How many of `wanted` threads there is room for, each with `bytes_each` beyond its small buffers.
 * At least 1. */
size_t memory_threads(size_t wanted, uint64_t bytes_each);

/* Fails unless `bytes` fit in the room, with "WHAT needs about ... of memory, and the worker has".
 */
bool memory_check(uint64_t bytes, struct error *error, const char *what_format, ...)
    __attribute__((format(printf, 3, 4)));
/* How often that has failed in this thread, for callers that put up with other failures. */
uint64_t memory_refusal_count(void);

/* Takes from the room, or gives back if negative, for what all threads use from before they read
 * until after, such as a model. */
void memory_reserve(int64_t bytes);
/* The same for what comes and goes while they read. It leaves the room as it is, but fewer claims
 * fit at once. */
void memory_hold(int64_t bytes);

/* Each thread has one claim, for what it can free and make again, such as a reader's buffers. A
 * claim is always granted while no other thread has one, so every wait ends. */

/* Raises the claim to at least `bytes`, unless that would mean waiting. */
bool memory_claim_try(uint64_t bytes);
/* Gives up the claim, and waits until one of `bytes` is granted. Free what it was for first. */
void memory_claim_wait(uint64_t bytes);
void memory_claim_release(void);
