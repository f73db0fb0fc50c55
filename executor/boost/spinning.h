/* Between parallel loops, OpenMP's threads spin for some milliseconds before they sleep. That is
 * quickest while each has a CPU, and ten times slower when they take CPUs from one another. */
#pragma once

#include "common/error.h"

#include <stddef.h>

struct spin_limit;

/* Involves all ranks. If those on this rank's CPUs have more threads than there are CPUs, this
 * process spins only briefly until `*out` is freed. Otherwise, and if the user has set
 * OMP_WAIT_POLICY or GOMP_SPINCOUNT, `*out` is NULL. */
bool spin_limit_agree(size_t threads, struct spin_limit **out, struct error *error);
/* Accepts NULL. */
void spin_limit_free(struct spin_limit *limit);
