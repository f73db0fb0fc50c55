/* How loading a share ends, and copying one too. */
#pragma once

#include "executor/task.h"

/* Lends the share's files to other workers, and gives its summary and its load_report. */
bool spooled_share_deliver(struct task *task, uint64_t share, uint64_t spooled_bytes,
                           struct error *error);
