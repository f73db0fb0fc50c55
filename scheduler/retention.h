/* The scheduler's --keep. */
#pragma once

#include "common/flags.h"
#include "scheduler/jobs/table.h"

extern const struct flag retention_flags[];
bool retention_read(const json_t *flags, struct retention *out, struct error *error);
