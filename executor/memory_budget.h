/* How much memory the step that this executor runs may use. Any thread may call these. */
#pragma once

#include <stdint.h>

/* Zero means no limit, which is also how an executor starts. */
void memory_budget_set(uint64_t bytes);
/* UINT64_MAX if there is no limit. */
uint64_t memory_budget(void);
