/* What workers did and used over time: a lane for each, with spans of work and samples of load.
 * A lane has a fixed room, and trades detail for length as it fills. No I/O and no clock. */
#pragma once

#include "common/array.h"
#include "common/id_map.h"
#include "common/json.h"
#include "common/list.h"

enum { LANE_SPANS_MAX = 192, LANE_SAMPLES_MAX = 160, LANES_GONE_MAX = 64, LANES_SHOWN = 32 };

enum span_state { SPAN_RUNNING, SPAN_DONE, SPAN_FAILED, SPAN_STOPPED, SPAN_LOST };

/* Why a lane ends. That of a restart goes on when a worker of its name is back. */
enum leaving { LEAVING_LOST, LEAVING_DRAINED, LEAVING_RESTART };

struct span {
    uint64_t from_ms, to_ms;
    uint64_t owner, run;
    uint32_t tasks; /* more than 1 once neighbours have been merged; 0 for a wait */
    uint8_t state;
    bool is_rank;
    char work[26];
};

struct sample {
    uint64_t at_ms, memory_bytes, millicores;
};

struct lane {
    uint64_t id;
    struct link link; /* among the present or the gone */
    char *name;
    char *farewell; /* why it left; NULL while it is there */
    enum leaving leaving;
    uint64_t threads, memory_limit_bytes, left_ms;
    ARRAY(struct span) spans, running;
    ARRAY(struct sample) samples;
    uint64_t step_ms; /* that one sample stands for */
    uint64_t worked_ms, rows, peak_memory_bytes;
    bool is_own_peak; /* the job's, as opposed to that of the whole worker */
    /* Of a job's latest attempt: */
    uint64_t loaded_ms; /* when it reached the barrier, or 0 */
    uint64_t awake_permille_sum, awake_count;
};

/* A zeroed one is empty, and keeps everything from its origin on. */
struct timeline {
    uint64_t origin_ms;
    uint64_t window_ms; /* if not 0, what is older is forgotten */
    struct id_map lanes;
    struct list present, gone;
    size_t gone_count;
};

/* The lane of that id, which is made like `model` if there is none. */
struct lane *timeline_lane(struct timeline *timeline, const struct lane *model);
void timeline_retire(struct timeline *timeline, struct lane *lane, uint64_t now_ms,
                     enum leaving leaving, const char *farewell);
/* Takes back the lanes that timeline_describe gave before the scheduler stopped, at `down_ms`. */
void timeline_restore(struct timeline *timeline, const json_t *described, uint64_t down_ms);
/* At most LANES_SHOWN of the lanes whose name holds `filter`: those that left last, and the
 * busiest. Times are milliseconds since the origin. */
json_t *timeline_describe(const struct timeline *timeline, uint64_t now_ms, const char *filter);
void timeline_free(struct timeline *timeline);

void span_set_work(struct span *span, struct bytes work);
/* Adds a span that has ended. */
void lane_add_span(const struct timeline *timeline, struct lane *lane, const struct span *span);
/* Ends `lane->running.items[index]`, whose place the last one takes. */
void lane_end_span(const struct timeline *timeline, struct lane *lane, size_t index,
                   uint64_t now_ms, enum span_state state);
void lane_add_sample(const struct timeline *timeline, struct lane *lane, struct sample sample);
