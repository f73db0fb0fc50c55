/* One metric over the rounds. It has a fixed room, and keeps ever fewer of the rounds as it fills,
 * but always the first, the best and the latest. */
#pragma once

#include "common/array.h"
#include "common/json.h"

struct point {
    int64_t round;
    double score, spread; /* NAN if there is none */
};

struct curve {
    char *metric;
    bool is_maximised;
    size_t room;
    int64_t stride; /* between the rounds that it keeps */
    ARRAY(struct point) points;
    struct point best, latest;
};

struct curve curve_new(const char *metric, bool is_maximised, size_t room);
/* A round that it has had replaces that one and all after it. */
void curve_add(struct curve *curve, struct point point);
/* A Curve of api.d.ts. */
json_t *curve_describe(const struct curve *curve);
void curve_free(struct curve *curve);
