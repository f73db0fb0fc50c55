/* Ranks that have the same CPUs. */
#pragma once

#include "common/error.h"
#include "executor/boost/spinning.h"

#include <sched.h>

/* A zeroed one has changed nothing. */
struct cpu_sharing {
    struct spin_limit *spin_limit;
    bool is_pinned;
    cpu_set_t all_cpus; /* that the process had */
};

/* All ranks call it. If those here have more threads than CPUs, the threads stop spinning. If they
 * have just as many, each rank keeps to CPUs of its own. */
bool cpu_sharing_agree(size_t threads, struct cpu_sharing *out, struct error *error);
/* Undoes that. */
void cpu_sharing_end(struct cpu_sharing *sharing);
