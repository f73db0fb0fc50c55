#include "client/top/course.h"

static void add_unless_empty(struct course *course, struct curve curve) {
    if (curve.points.count > 0)
        array_push(&course->curves, curve);
}

static struct curve read_rounds(const json_t *described) {
    const json_t *rounds = json_object_get(described, "rounds"), *score;
    struct curve curve = {json_get_text(described, "metric")};
    size_t i;
    json_array_foreach (json_object_get(described, "scores"), i, score)
        if (json_is_number(score))
            array_push(&curve.points, (struct point){json_number_value(json_array_get(rounds, i)),
                                                     json_number_value(score)});
    return curve;
}

static int leftmost_first(const void *left, const void *right) {
    const struct point *a = left, *b = right;
    return (a->x > b->x) - (a->x < b->x);
}

static struct curve read_trials(const json_t *trials) {
    struct curve curve = {json_get_text(json_array_get(trials, 0), "metric"), true};
    const json_t *trial;
    size_t i;
    json_array_foreach (trials, i, trial)
        if (json_is_number(json_object_get(trial, "score")))
            array_push(&curve.points, (struct point){json_get_number(trial, "trial", 0),
                                                     json_get_number(trial, "score", 0)});
    array_sort(&curve.points, leftmost_first);
    return curve;
}

static struct log_line read_line(const json_t *entry) {
    const char *level = json_get_text(entry, "level"), *event = json_get_text(entry, "event"),
               *text = json_get_text(entry, "text");
    double seconds = json_get_number(entry, "seconds", 0);
    if (strcmp(level, "info") != 0)
        return (struct log_line){seconds, strcmp(level, "error") == 0 ? TONE_BAD : TONE_WARN,
                                 xasprintf("%s: %s", event, text)};
    enum tone tone = strcmp(event, "phase") == 0  ? TONE_ACCENT
                     : strcmp(event, "done") == 0 ? TONE_GOOD
                                                  : TONE_PLAIN;
    return (struct log_line){seconds, tone, xstrdup(text)};
}

struct course course_from_view(uint64_t job, json_t *view) {
    struct course course = {job, view};
    const json_t *item;
    size_t i;
    json_array_foreach (json_object_get(view, "curves"), i, item)
        if (json_object_get(item, "trial") == NULL)
            add_unless_empty(&course, read_rounds(item));
    add_unless_empty(&course, read_trials(json_object_get(view, "trials")));
    json_array_foreach (json_object_get(view, "log"), i, item)
        array_push(&course.log, read_line(item));
    return course;
}

void course_free(struct course *course) {
    array_each (curve, &course->curves)
        array_free(&curve->points);
    array_each (line, &course->log)
        free(line->text);
    array_free(&course->curves);
    array_free(&course->log);
    json_decref(course->view);
    *course = (struct course){0};
}
