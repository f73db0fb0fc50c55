#include "executor/memory_budget.h"

#include "common/text.h"

#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

/* The rest is for the allocator's gaps and the threads' small buffers. */
#define COUNTED_SHARE 0.75
/* What a thread may keep without counting it, also while it waits. */
#define THREAD_BYTES (4U << 20)
#define ALLOCATOR_KEEPS_BYTES (512 << 10)

static _Atomic uint64_t budget_bytes = UINT64_MAX, reserved_bytes;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_more;
    uint64_t held_bytes, claimed_bytes;
    bool is_tight; /* more than half of the room has been asked for */
} gate = {.lock = PTHREAD_MUTEX_INITIALIZER, .has_more = PTHREAD_COND_INITIALIZER};

static _Thread_local uint64_t own_claim, own_refusals;

void memory_budget_set(uint64_t bytes) {
    budget_bytes = bytes == 0 ? UINT64_MAX : bytes;
}

uint64_t memory_budget(void) {
    return budget_bytes;
}

/* With a budget so small that the process alone would fill it, small jobs are still let through. */
static uint64_t beyond_process(void) {
    uint64_t budget = budget_bytes;
    return budget - MIN(PROCESS_BYTES, budget / 2);
}

uint64_t memory_room(void) {
    uint64_t counted = (uint64_t)((double)beyond_process() * COUNTED_SHARE);
    uint64_t reserved = reserved_bytes;
    return counted - MIN(counted, reserved);
}

size_t memory_threads(size_t wanted, uint64_t bytes_each) {
    uint64_t threads = (uint64_t)((double)beyond_process() * (1 - COUNTED_SHARE)) / THREAD_BYTES;
    if (bytes_each > 0)
        threads = MIN(threads, memory_room() / bytes_each);
    return MAX(1, MIN(wanted, threads));
}

bool memory_check(uint64_t bytes, struct error *error, const char *what_format, ...) {
    if (bytes <= memory_room())
        return true;
    own_refusals++;
    char what[ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, what_format);
    vsnprintf(what, sizeof(what), what_format, arguments);
    va_end(arguments);
    double counted = ((double)bytes + (double)reserved_bytes) / COUNTED_SHARE;
    /* A little more, so that the figure is still enough once it has been rounded. */
    double needed = (counted + fmin(PROCESS_BYTES, counted)) * 1.01;
    return fail(error, "%s needs about %s of memory, and the worker has %s (see --memory)", what,
                format_bytes((uint64_t)needed).text, format_bytes(budget_bytes).text);
}

uint64_t memory_refusal_count(void) {
    return own_refusals;
}

void memory_reserve(int64_t bytes) {
    reserved_bytes += (uint64_t)bytes;
}

void memory_hold(int64_t bytes) {
    pthread_mutex_lock(&gate.lock);
    gate.held_bytes += (uint64_t)bytes;
    if (bytes < 0)
        pthread_cond_broadcast(&gate.has_more);
    pthread_mutex_unlock(&gate.lock);
}

/* glibc keeps up to 64 MB of freed memory for each thread, which is quick, but would let threads
 * that take turns add up as if they did not. */
static void become_tight(void) {
    if (gate.is_tight)
        return;
    gate.is_tight = true;
    mallopt(M_MMAP_THRESHOLD, ALLOCATOR_KEEPS_BYTES);
    mallopt(M_TRIM_THRESHOLD, ALLOCATOR_KEEPS_BYTES);
}

/* The gate must be locked. */
static bool grant(uint64_t bytes) {
    uint64_t others = gate.claimed_bytes - own_claim, room = memory_room();
    if (others + gate.held_bytes + bytes > room / 2)
        become_tight();
    if (others > 0 && others + gate.held_bytes + bytes > room)
        return false;
    gate.claimed_bytes = others + bytes;
    own_claim = bytes;
    return true;
}

bool memory_claim_try(uint64_t bytes) {
    if (bytes <= own_claim)
        return true;
    pthread_mutex_lock(&gate.lock);
    bool is_granted = grant(bytes);
    pthread_mutex_unlock(&gate.lock);
    return is_granted;
}

void memory_claim_wait(uint64_t bytes) {
    memory_claim_release();
    pthread_mutex_lock(&gate.lock);
    while (!grant(bytes))
        pthread_cond_wait(&gate.has_more, &gate.lock);
    pthread_mutex_unlock(&gate.lock);
}

void memory_claim_release(void) {
    if (own_claim == 0)
        return;
    pthread_mutex_lock(&gate.lock);
    if (gate.is_tight && own_claim > THREAD_BYTES)
        malloc_trim(0);
    gate.claimed_bytes -= own_claim;
    own_claim = 0;
    pthread_cond_broadcast(&gate.has_more);
    pthread_mutex_unlock(&gate.lock);
}
