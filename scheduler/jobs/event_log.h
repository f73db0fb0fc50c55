/* A job's events, as text and by number. Past its room it keeps ever fewer of the older rounds, so
 * numbers may have gaps. The newest events are all there, for those who follow the job. */
#pragma once

#include "scheduler/jobs/course.h"

/* In the order in which they make room. */
enum event_worth { EVENT_CHECKPOINT, EVENT_ROUND, EVENT_REMARK, EVENT_LASTING };

struct logged_event {
    uint64_t number;
    char *text;
    enum event_worth worth;
    int32_t trial;
    int64_t round;
};

/* A zeroed one is empty. */
struct event_log {
    ARRAY(struct logged_event) events;
    uint64_t next; /* the number that the next one gets */
    uint64_t bytes, bytes_after_thinning;
    bool was_thinned; /* or changed otherwise than at its end, since this was last cleared */
    struct course course;
};

bool event_log_is_full(const struct event_log *log);
/* Spares the events from `first_unread` on too, unless a follower has fallen hopelessly behind. */
void event_log_thin_out(struct event_log *log, uint64_t first_unread);
void event_log_add(struct event_log *log, const json_t *event);
/* Takes in an array of [number, text], as event_log_since gives it. */
void event_log_restore(struct event_log *log, const json_t *rows);
json_t *event_log_since(const struct event_log *log, uint64_t first);
/* Takes back the last event, which no follower may have seen. */
void event_log_retract(struct event_log *log);
/* The index of the first event whose number is at least `number`. */
size_t event_log_find(const struct event_log *log, uint64_t number);
/* The latest events but rounds and checkpoints, as the LogEntry of api.d.ts. */
json_t *event_log_describe(const struct event_log *log);
void event_log_free(struct event_log *log);
