/* What this process may use of the machine, by its cgroup and affinity. */
#pragma once

#include <stdint.h>

uint64_t machine_threads(void);
uint64_t machine_memory_bytes(void);
/* Equal for processes that draw on the same CPUs; never 0. */
uint64_t machine_cpus_id(void);
/* Different in every call and process. */
uint32_t machine_random(void);
/* The path of a program installed beside this one. The caller frees it. */
char *sibling_program(const char *name);
