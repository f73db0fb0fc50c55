/* A job's course so far, folded from its events. Every view takes its figures from here, so they
 * agree. The events that the log keeps give the same figures again after a restart. */
#pragma once

#include "scheduler/jobs/curve.h"

/* One model's way through the rounds: a trial's, or else the job's own. */
struct run_course {
    ARRAY(struct curve) curves;
    int64_t rounds;
    json_t *trial; /* as its latest event showed it, or NULL */
};

struct phase_span {
    char name[16];
    double from_seconds;
};

/* A zeroed one is empty. */
struct course {
    ARRAY(struct run_course) runs; /* by the number of the trial, which is 0 outside searches */
    json_t *latest_round;
    int64_t trial_count, checkpoint_rounds;
    ARRAY(struct phase_span) phases;
    bool has_trained;
    /* Of the workers that went: those that it has yet to get over, and those that it has. */
    int64_t open_losses, open_handovers, recoveries, handovers;
    double latest_seconds;
    json_t *end; /* its "done" or "failed" */
};

/* course.c */
void course_take(struct course *course, const json_t *event);
/* Whether a curve has its first, its best or its latest score at that round. */
bool course_needs_round(const struct course *course, int64_t trial, int64_t round);
/* How many rounds that trial's events have told of. */
int64_t course_rounds(const struct course *course, int64_t trial);
void course_free(struct course *course);

/* course_figures.c. The types are those of api.d.ts. */
/* The trials that have begun, best first. With `has_ended`, none is left as running or paused. */
json_t *course_trials(const struct course *course, bool has_ended);
/* The members of a Job that are about its training. */
json_t *course_summarise(const struct course *course);
/* A Course without its log, for a job that has lasted `seconds`. */
json_t *course_describe(const struct course *course, double seconds);
