/* One job's curves and log, folded from its events. */
#pragma once

#include "client/top/screen.h"
#include "common/array.h"
#include "common/json.h"

struct point {
    double x, y;
};

struct curve {
    char *metric;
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
    ARRAY(struct curve) curves;
    ARRAY(struct log_line) log;
    json_t *end; /* its last event, once it has come */
};

void course_take(struct course *course, json_t *events);
void course_free(struct course *course);

/* plot.c. Draws on the lines from `y` up to `end`. */
void curve_draw(const struct curve *curve, int y, int end);
