/* What a worker measures of itself for its pulse. */
#pragma once

#include "proto/message.h"

struct worker;

/* Counters as they stood at the last pulse. A zeroed one is ready. */
struct gauges {
    uint64_t taken_ms, processor_ms, received_bytes, sent_bytes;
    struct rank_clock {
        int pid;
        uint64_t awake_ns;
    } rank;
    uint64_t scratch_bytes, scratch_free_bytes;
    uint64_t scratch_due_ms; /* UINT64_MAX while it is being measured */
};

/* Rates are since the call before. */
struct msg_pulse gauges_read(struct worker *worker);
