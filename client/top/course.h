/* One job's curves and log, as the scheduler has them. */
#pragma once

#include "client/top/screen.h"
#include "common/array.h"
#include "common/json.h"

struct point {
    double x, y;
};

struct curve {
    const char *metric;
    bool is_by_trial; /* otherwise by round */
    ARRAY(struct point) points;
};

struct log_line {
    double seconds;
    enum tone tone;
    char *text;
};

/* A zeroed one is empty. */
struct course {
    uint64_t job;
    json_t *view; /* the Course of api.d.ts */
    ARRAY(struct curve) curves;
    ARRAY(struct log_line) log;
};

/* Takes `view`. */
struct course course_from_view(uint64_t job, json_t *view);
void course_free(struct course *course);

/* plot.c. Draws on the lines from `y` up to `end`. */
void curve_draw(const struct curve *curve, int y, int end);
