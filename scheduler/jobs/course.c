#include "scheduler/jobs/course.h"

#include "proto/metric_names.h"
#include "proto/search.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

enum { JOB_POINTS_MAX = 1024, TRIAL_POINTS_MAX = 128, PHASES_MAX = 1024 };

static const struct run_course *find_run(const struct course *course, int64_t trial) {
    return trial >= 0 && (size_t)trial < course->runs.count ? &course->runs.items[trial] : NULL;
}

static struct run_course *run_of(struct course *course, const json_t *event) {
    int64_t trial = MIN(MAX(json_get_int(event, "trial", 0), 0), SEARCH_TRIALS_MAX);
    while (find_run(course, trial) == NULL)
        array_push(&course->runs, (struct run_course){0});
    return &course->runs.items[trial];
}

static struct curve *curve_of(struct run_course *run, const char *metric, const json_t *round,
                              size_t room) {
    array_each (curve, &run->curves)
        if (strcmp(curve->metric, metric) == 0)
            return curve;
    bool is_maximised = metric_is_maximised(metric, json_object_get(round, "higher_is_better"));
    array_push(&run->curves, curve_new(metric, is_maximised, room));
    return &run->curves.items[run->curves.count - 1];
}

static void drop_briefest_phase(struct course *course) {
    struct phase_span *phases = course->phases.items, *briefest = phases + 1;
    for (struct phase_span *at = briefest; at + 1 < phases + course->phases.count; at++)
        if (at[1].from_seconds - at->from_seconds <
            briefest[1].from_seconds - briefest->from_seconds)
            briefest = at;
    course->phases.count--;
    memmove(briefest, briefest + 1,
            (size_t)(phases + course->phases.count - briefest) * sizeof(*phases));
}

static void begin_phase(struct course *course, const char *name, double seconds) {
    if (course->phases.count == 0)
        array_push(&course->phases, (struct phase_span){"wait", 0});
    if (strcmp(course->phases.items[course->phases.count - 1].name, name) == 0)
        return;
    if (course->phases.count == PHASES_MAX)
        drop_briefest_phase(course);
    struct phase_span phase = {.from_seconds = seconds};
    snprintf(phase.name, sizeof(phase.name), "%s", name);
    array_push(&course->phases, phase);
}

static bool has_open_setback(const struct course *course) {
    return course->open_losses + course->open_handovers > 0;
}

static void get_over_setbacks(struct course *course) {
    course->recoveries += course->open_losses;
    course->handovers += course->open_handovers;
    course->open_losses = course->open_handovers = 0;
}

/* A job that was training has recovered only when it trains again. */
static void take_phase(struct course *course, const char *name, double seconds) {
    bool is_recovery = strcmp(name, "recover") == 0, is_training = strcmp(name, "train") == 0,
         is_wait = strcmp(name, "wait") == 0;
    /* Release 0.1 marked no event as a loss. */
    if (is_recovery && !has_open_setback(course))
        course->open_losses = 1;
    if (is_training || (!course->has_trained && !is_recovery && !is_wait))
        get_over_setbacks(course);
    course->has_trained |= is_training;
    if (has_open_setback(course) && !is_wait)
        name = course->open_losses > 0 ? "recover" : "hand over";
    begin_phase(course, name, seconds);
}

static void take_round(struct course *course, const json_t *event) {
    struct run_course *run = run_of(course, event);
    size_t room = run == course->runs.items ? JOB_POINTS_MAX : TRIAL_POINTS_MAX;
    int64_t round = MAX(json_get_int(event, "round", 0), 0);
    const char *metric;
    const json_t *score;
    json_object_foreach (json_object_get(event, "metrics"), metric, score)
        curve_add(curve_of(run, metric, event, room),
                  (struct point){round, json_is_number(score) ? json_number_value(score) : NAN,
                                 json_get_number(json_object_get(event, "spread"), metric, NAN)});
    run->rounds = round + 1;
    if (json_object_size(json_object_get(event, "metrics")) > 0) {
        json_decref(course->latest_round);
        course->latest_round = json_deep_copy(event);
    }
    /* Release 0.1 dropped the early events of a long job, and its phases with them. */
    if (course->phases.count == 0)
        take_phase(course, "train", 0);
}

static void take_trial(struct course *course, const json_t *event) {
    struct run_course *run = run_of(course, event);
    json_decref(run->trial);
    run->trial = json_deep_copy(event);
    json_object_del(run->trial, "event");
    json_object_del(run->trial, "job");
    json_object_del(run->trial, "seconds");
    /* The other groups of a search take over the trials of one that is lost. */
    if (json_object_get(event, "score") != NULL && has_open_setback(course))
        take_phase(course, "train", course->latest_seconds);
}

static void take_remark(struct course *course, const json_t *event) {
    course->open_losses += json_get_bool(event, "is_loss");
    course->open_handovers += json_get_bool(event, "is_handover");
    course->trial_count = json_get_int(event, "trial_count", course->trial_count);
    bool was_down = json_object_get(event, "down_since") != NULL;
    if (was_down)
        begin_phase(course, "down", json_get_number(event, "down_since", 0));
    if (was_down || json_get_bool(event, "is_wait"))
        begin_phase(course, "wait", course->latest_seconds);
}

void course_take(struct course *course, const json_t *event) {
    const char *name = json_get_text(event, "event"), *phase = json_get_text(event, "phase");
    course->latest_seconds = json_get_number(event, "seconds", course->latest_seconds);
    if (strcmp(name, "round") == 0) {
        take_round(course, event);
    } else if (strcmp(name, "trial") == 0) {
        take_trial(course, event);
    } else if (strcmp(name, "phase") == 0 && phase != NULL) {
        take_phase(course, phase, course->latest_seconds);
    } else if (strcmp(name, "checkpoint") == 0) {
        course->checkpoint_rounds = json_get_int(event, "rounds", 0);
    } else if (strcmp(name, "done") == 0 || strcmp(name, "failed") == 0) {
        if (strcmp(name, "done") == 0)
            get_over_setbacks(course);
        json_decref(course->end);
        course->end = json_deep_copy(event);
    } else {
        take_remark(course, event);
    }
}

bool course_needs_round(const struct course *course, int64_t trial, int64_t round) {
    const struct run_course *run = find_run(course, trial);
    if (run == NULL)
        return false;
    array_each (curve, &run->curves)
        if (curve->best.round == round || curve->points.items[0].round == round)
            return true;
    return round + 1 == run->rounds;
}

int64_t course_rounds(const struct course *course, int64_t trial) {
    const struct run_course *run = find_run(course, trial);
    return run ? run->rounds : 0;
}

void course_free(struct course *course) {
    array_each (run, &course->runs) {
        array_each (curve, &run->curves)
            curve_free(curve);
        array_free(&run->curves);
        json_decref(run->trial);
    }
    array_free(&course->runs);
    array_free(&course->phases);
    json_decref(course->latest_round);
    json_decref(course->end);
}
