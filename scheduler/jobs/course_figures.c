/* What the views are told of a job's course. */
#include "proto/metric_names.h"
#include "proto/search.h"
#include "scheduler/jobs/course.h"

#include <math.h>
#include <sys/param.h>

/* Besides those that are running. */
enum { TRIALS_DRAWN_MAX = 40 };

/* The curve by which the run is judged, or NULL. */
static const struct curve *deciding_curve(const struct run_course *run) {
    return run->curves.count > 0 ? &run->curves.items[run->curves.count - 1] : NULL;
}

static json_t *number_or_none(double value) {
    return isfinite(value) ? json_real(value) : NULL;
}

static json_t *trial_at_present(const struct run_course *run, bool has_ended) {
    json_t *trial = json_copy(run->trial);
    const struct curve *curve = deciding_curve(run);
    bool is_running = json_text_is(trial, "state", "running");
    if (is_running && curve != NULL && !isnan(curve->latest.score))
        json_object_update_new(
            trial, json_pack("{sI ss sb sf so*}", "rounds", (json_int_t)run->rounds, "metric",
                             curve->metric, "higher_is_better", curve->is_maximised, "score",
                             curve->latest.score, "spread", number_or_none(curve->latest.spread)));
    if (has_ended && (is_running || json_text_is(trial, "state", "paused")))
        json_object_set_new(trial, "state", json_string("stopped"));
    return trial;
}

struct standing {
    float badness;
    size_t number;
    json_t *trial;
};

static int best_first(const void *left, const void *right) {
    const struct standing *a = left, *b = right;
    if (a->badness != b->badness)
        return a->badness < b->badness ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

json_t *course_trials(const struct course *course, bool has_ended) {
    json_t *ranked = json_object_get(course->end, "trials");
    if (json_is_array(ranked))
        return json_incref(ranked);
    ARRAY(struct standing) standings = {0};
    for (size_t i = 1; i < course->runs.count; i++) {
        if (course->runs.items[i].trial == NULL)
            continue;
        json_t *trial = trial_at_present(&course->runs.items[i], has_ended);
        array_push(&standings, (struct standing){trial_badness(trial), i, trial});
    }
    array_sort(&standings, best_first);
    ranked = json_array();
    array_each (standing, &standings)
        json_array_append_new(ranked, standing->trial);
    array_free(&standings);
    return ranked;
}

static void set_count(json_t *figures, const char *name, int64_t count) {
    if (count > 0)
        json_object_set_new(figures, name, json_integer(count));
}

static void summarise_search(const struct course *course, json_t *figures) {
    json_t *trials = course_trials(course, course->end != NULL), *best = json_array_get(trials, 0);
    const char *metric = json_get_text(best, "metric");
    json_t *score = json_object_get(best, "score"), *spread = json_object_get(best, "spread");
    set_count(figures, "trial_count", MAX(course->trial_count, (int64_t)json_array_size(trials)));
    if (metric != NULL && isfinite(trial_badness(best))) {
        json_object_set_new(figures, "score",
                            json_pack("{ss sO sO* sO*}", "metric", metric, "score", score, "spread",
                                      spread, "trial", json_object_get(best, "trial")));
        json_object_set_new(figures, "metrics", json_pack("{sO}", metric, score));
    }
    json_decref(trials);
}

/* `scored` is the event with the scores that count. */
static void summarise_run(const struct course *course, const json_t *scored, json_t *figures) {
    json_t *metrics = json_object_get(scored, "metrics"),
           *spreads = json_object_get(scored, "spread");
    const char *metric = metric_deciding(metrics);
    if (metric == NULL)
        return;
    json_t *score =
        json_pack("{ss sO sO*}", "metric", metric, "score", json_object_get(metrics, metric),
                  "spread", json_object_get(spreads, metric));
    const struct curve *curve = course->runs.count > 0 ? deciding_curve(course->runs.items) : NULL;
    if (curve != NULL && !isnan(curve->best.score))
        json_object_set_new(score, "best",
                            json_pack("{sI sf sI}", "round", (json_int_t)curve->best.round, "score",
                                      curve->best.score, "rounds_since",
                                      (json_int_t)(curve->latest.round - curve->best.round)));
    json_object_set_new(figures, "score", score);
    json_object_set(figures, "metrics", metrics);
}

json_t *course_summarise(const struct course *course) {
    static const char *const results[] = {"rounds",        "rows",    "features",    "best_round",
                                          "stopped_early", "metrics", "model_sha256"};
    json_t *figures = json_object();
    int64_t rounds = 0;
    array_each (run, &course->runs)
        rounds += run->rounds;
    set_count(figures, "rounds", rounds);
    set_count(figures, "recoveries", course->recoveries);
    set_count(figures, "handovers", course->handovers);
    set_count(figures, "checkpoint_rounds", course->checkpoint_rounds);
    bool has_final_scores = json_object_size(json_object_get(course->end, "metrics")) > 0;
    if (course->trial_count > 0 || course->runs.count > 1)
        summarise_search(course, figures);
    else
        summarise_run(course, has_final_scores ? course->end : course->latest_round, figures);
    for (size_t i = 0; i < COUNT_OF(results); i++)
        json_object_set(figures, results[i], json_object_get(course->end, results[i]));
    return figures;
}

static void add_curves(const struct course *course, int64_t trial, json_t *curves) {
    if (trial < 0 || (size_t)trial >= course->runs.count)
        return;
    array_each (curve, &course->runs.items[trial].curves) {
        json_t *described = curve_describe(curve);
        set_count(described, "trial", trial);
        json_array_append_new(curves, described);
    }
}

static json_t *describe_phase(const char *name, double from_seconds, double to_seconds) {
    return json_pack("{ss sI sI}", "name", name, "from_ms",
                     (json_int_t)llround(from_seconds * 1000), "to_ms",
                     (json_int_t)llround(fmax(from_seconds, to_seconds) * 1000));
}

static json_t *describe_phases(const struct course *course, double seconds) {
    json_t *all = json_array();
    if (course->phases.count == 0)
        json_array_append_new(all, describe_phase("wait", 0, seconds));
    array_each (phase, &course->phases) {
        bool is_last = phase + 1 == course->phases.items + course->phases.count;
        json_array_append_new(all, describe_phase(phase->name, phase->from_seconds,
                                                  is_last ? seconds : phase[1].from_seconds));
    }
    return all;
}

json_t *course_describe(const struct course *course, double seconds) {
    json_t *trials = course_trials(course, course->end != NULL), *curves = json_array(), *trial;
    json_t *end = json_copy(course->end);
    size_t place;
    json_object_del(end, "trials");
    add_curves(course, 0, curves);
    json_array_foreach (trials, place, trial)
        if (place < TRIALS_DRAWN_MAX || json_text_is(trial, "state", "running"))
            add_curves(course, json_get_int(trial, "trial", -1), curves);
    return json_pack("{so so so so*}", "curves", curves, "trials", trials, "phases",
                     describe_phases(course, seconds), "end", end);
}
