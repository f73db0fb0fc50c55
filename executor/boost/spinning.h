/* Between parallel loops, OpenMP's threads spin for some milliseconds before they sleep. That is
 * quickest while each has a CPU, and ten times slower when they take CPUs from one another. */
#pragma once

struct spin_limit;

/* This process spins only briefly until the limit is freed. NULL if the user has set
 * OMP_WAIT_POLICY or GOMP_SPINCOUNT, or no thread can be started. */
struct spin_limit *spin_limit_new(void);
/* Accepts NULL. */
void spin_limit_free(struct spin_limit *limit);
