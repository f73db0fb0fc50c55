#include "client/top/course.h"

enum { LOG_LINES_MAX = 4000, POINTS_MAX = 4000 };

static struct curve *curve_for(struct course *course, const char *metric, bool is_by_trial) {
    array_each (curve, &course->curves)
        if (strcmp(curve->metric, metric) == 0)
            return curve;
    array_push(&course->curves, (struct curve){xstrdup(metric), is_by_trial});
    return &course->curves.items[course->curves.count - 1];
}

static void add_point(struct curve *curve, struct point point) {
    /* After a restart of the scheduler, rounds since the checkpoint come again. */
    while (curve->points.count > 0 && curve->points.items[curve->points.count - 1].x >= point.x)
        curve->points.count--;
    if (curve->points.count == POINTS_MAX) {
        curve->points.count /= 2;
        for (size_t i = 0; i < curve->points.count; i++)
            curve->points.items[i] = curve->points.items[2 * i];
    }
    array_push(&curve->points, point);
}

static void take_round(struct course *course, const json_t *event) {
    const char *metric;
    const json_t *score;
    json_object_foreach (json_object_get(event, "metrics"), metric, score)
        if (json_is_number(score))
            add_point(curve_for(course, metric, false),
                      (struct point){json_get_number(event, "round", 0), json_number_value(score)});
}

static char *take_trial(struct course *course, const json_t *event) {
    const char *metric = json_get_text(event, "metric"), *state = json_get_text(event, "state");
    struct buffer text = {0};
    buffer_printf(&text, "trial %lld: %s", (long long)json_get_int(event, "trial", 0), state);
    if (metric != NULL && json_is_number(json_object_get(event, "score"))) {
        double score = json_get_number(event, "score", 0);
        buffer_printf(&text, ", %s %.5g", metric, score);
        if (strcmp(state, "done") == 0 || strcmp(state, "dropped") == 0) {
            struct curve *curve = curve_for(course, metric, true);
            size_t count = curve->points.count;
            add_point(curve,
                      (struct point){count ? curve->points.items[count - 1].x + 1 : 1, score});
        }
    }
    buffer_printf(&text, ", ");
    json_write(&text, json_object_get(event, "params"));
    return buffer_text(&text);
}

static void add_line(struct course *course, const json_t *event, enum tone tone, char *text) {
    if (course->log.count == LOG_LINES_MAX) {
        free(course->log.items[0].text);
        memmove(course->log.items, course->log.items + 1,
                --course->log.count * sizeof(struct log_line));
    }
    array_push(&course->log, (struct log_line){json_get_number(event, "seconds", 0), tone, text});
}

static void take_event(struct course *course, json_t *event) {
    const char *name = json_get_text(event, "event"), *message = json_get_text(event, "message");
    bool has_failed = strcmp(name, "failed") == 0;
    if (strcmp(name, "round") == 0 && json_object_get(event, "trial") == NULL)
        take_round(course, event);
    else if (strcmp(name, "trial") == 0)
        add_line(course, event, TONE_PLAIN, take_trial(course, event));
    else if (strcmp(name, "phase") == 0)
        add_line(course, event, TONE_ACCENT, xasprintf("phase: %s", json_get_text(event, "phase")));
    else if (strcmp(name, "warning") == 0 || has_failed)
        add_line(course, event, has_failed ? TONE_BAD : TONE_WARN,
                 xasprintf("%s: %s", name, message));
    else if (message != NULL || strcmp(name, "done") == 0)
        add_line(course, event, message ? TONE_PLAIN : TONE_GOOD,
                 xstrdup(message ? message : name));
    if ((has_failed || strcmp(name, "done") == 0) && course->end == NULL)
        course->end = json_incref(event);
}

void course_take(struct course *course, json_t *events) {
    for (size_t i = 0; i < json_array_size(events); i++)
        take_event(course, json_array_get(events, i));
}

void course_free(struct course *course) {
    array_each (curve, &course->curves) {
        free(curve->metric);
        array_free(&curve->points);
    }
    array_each (line, &course->log)
        free(line->text);
    array_free(&course->curves);
    array_free(&course->log);
    json_decref(course->end);
    *course = (struct course){0};
}
