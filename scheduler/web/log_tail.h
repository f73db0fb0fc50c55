/* The last lines of this process's log, whatever its --log-level. */
#pragma once

#include "common/buffer.h"

enum { LOG_TAIL_LINES = 200 };

void log_tail_open(void);
void log_tail_close(void);
/* Appends {"lines": [...], "next": N}, with the lines from number `from` on that are still kept. */
void log_tail_write(uint64_t from, struct buffer *out);
