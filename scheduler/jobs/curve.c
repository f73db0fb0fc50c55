#include "scheduler/jobs/curve.h"

#include <math.h>

static const struct point no_point = {-1, NAN, NAN};

struct curve curve_new(const char *metric, bool is_maximised, size_t room) {
    return (struct curve){xstrdup(metric),  is_maximised,      room, 1,
                          .best = no_point, .latest = no_point};
}

void curve_free(struct curve *curve) {
    free(curve->metric);
    array_free(&curve->points);
}

static void offer_as_best(struct curve *curve, struct point point) {
    double sign = curve->is_maximised ? 1 : -1;
    if (!isnan(point.score) &&
        (isnan(curve->best.score) || sign * point.score > sign * curve->best.score))
        curve->best = point;
}

static void rewind_to(struct curve *curve, int64_t round) {
    while (curve->points.count > 0 && curve->points.items[curve->points.count - 1].round >= round)
        curve->points.count--;
    if (curve->best.round < round)
        return;
    curve->best = no_point;
    array_each (point, &curve->points)
        offer_as_best(curve, *point);
}

static void thin_out(struct curve *curve) {
    size_t kept = 1;
    curve->stride *= 2;
    for (size_t i = 1; i < curve->points.count; i++)
        if (curve->points.items[i].round % curve->stride == 0)
            curve->points.items[kept++] = curve->points.items[i];
    curve->points.count = kept;
}

void curve_add(struct curve *curve, struct point point) {
    if (point.round <= curve->latest.round)
        rewind_to(curve, point.round);
    while (curve->points.count >= curve->room)
        thin_out(curve);
    if (curve->points.count == 0 || point.round % curve->stride == 0)
        array_push(&curve->points, point);
    curve->latest = point;
    offer_as_best(curve, point);
}

struct columns {
    json_t *rounds, *scores, *spreads;
    int64_t last_round;
};

static void add_row(struct columns *columns, struct point point) {
    if (point.round <= columns->last_round)
        return;
    columns->last_round = point.round;
    json_array_append_new(columns->rounds, json_integer(point.round));
    json_array_append_new(columns->scores, json_finite(point.score));
    if (columns->spreads != NULL)
        json_array_append_new(columns->spreads, json_finite(point.spread));
}

json_t *curve_describe(const struct curve *curve) {
    struct columns columns = {json_array(), json_array(),
                              isnan(curve->best.spread) ? NULL : json_array(), -1};
    array_each (point, &curve->points) {
        if (curve->best.round < point->round)
            add_row(&columns, curve->best);
        add_row(&columns, *point);
    }
    add_row(&columns, curve->best);
    add_row(&columns, curve->latest);
    return json_pack("{ss sb so so so*}", "metric", curve->metric, "higher_is_better",
                     curve->is_maximised, "rounds", columns.rounds, "scores", columns.scores,
                     "spreads", columns.spreads);
}
