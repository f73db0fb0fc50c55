/* A search: one run that loads the data, and then one for each trial in each rung. With folds, a
 * trial makes no model of all rows, so a last run does that for the best. */
#include "common/text.h"
#include "proto/job_spec.h"
#include "proto/release.h"
#include "scheduler/kinds/kinds.h"
#include "scheduler/kinds/training.h"
#include "scheduler/kinds/trials.h"

#include <inttypes.h>
#include <stdio.h>

/* Besides what trials.h names, it has the data's "stamp", the "summary" of the best run, how many
 * "workers" the search began on, and whether they "have_changed". If the best run's model depends
 * on the workers, "best_workers" is their number then, and "is_unrepeatable" whether they had
 * changed.
 */
#define KEPT_SEARCH "search"
#define KEPT_RESULT "result"

struct tune {
    struct training run; /* first, as the state of the runs */
    json_t *search;      /* job_keep holds the reference */
    json_t *trial;       /* that is running */
};

static void save(struct job *job, const struct tune *tune) {
    job_keep(job, KEPT_SEARCH, 0, json_incref(tune->search));
}

/* The name under which a paused trial's checkpoint is kept. */
static struct short_text shelf_of(const json_t *trial) {
    struct short_text name;
    snprintf(name.text, sizeof(name.text), "trial %d", (int)json_get_int(trial, "trial", 0));
    return name;
}

static void announce(struct job *job, const struct tune *tune, const json_t *trial) {
    job_emit(job, "trial", trial_shown(tune->search, trial));
    save(job, tune);
}

static bool has_folds(const struct job *job) {
    return json_object_get(job_spec(job), "folds") != NULL;
}

/* `base` with the trial's parameters in place of the search. */
static json_t *spec_for(const struct job *job, const json_t *base, const json_t *trial) {
    static const char *const searching[] = {"search", "trials", "seed", "halving"};
    json_t *spec = json_deep_copy(base), *params = json_array(), *value;
    const char *key;
    /* So that a booster draws the same random numbers whether or not it is paused, or has those of
     * folds beside it. */
    if ((json_get_bool(spec, "halving") || (has_folds(job) && !spec_is_of_0_1(job_spec(job)))) &&
        strcmp(json_get_text(job_spec(job), "cuts"), "exact") == 0)
        json_array_append_new(params, json_string("seed_per_iteration=1"));
    json_array_extend(params, json_object_get(spec, "param"));
    json_object_foreach (json_object_get(trial, "params"), key, value)
        json_array_append_new(params, json_sprintf("%s=%s", key, json_string_value(value)));
    json_object_set_new(spec, "param", params);
    for (size_t i = 0; i < COUNT_OF(searching); i++)
        json_object_del(spec, searching[i]);
    return spec;
}

/* Only the best model goes to a URL. A trial needs to know no more than its format. */
static json_t *run_spec_for(const struct job *job, const json_t *trial) {
    json_t *spec = spec_for(job, job_spec(job), trial);
    json_object_set_new(spec, "model", json_string(spec_wants_json_model(spec) ? ".json" : ".ubj"));
    return spec;
}

static int64_t count_announced_rounds(const struct job *job, const json_t *trial) {
    json_t *event = job_last_event(job, "round");
    bool is_own = json_equal(json_object_get(event, "trial"), json_object_get(trial, "trial"));
    int64_t rounds = is_own ? json_get_int(event, "round", -1) + 1 : 0;
    json_decref(event);
    return rounds;
}

static void begin_trial(struct job *job, struct tune *tune, json_t *trial) {
    int64_t rung = json_get_int(tune->search, "rung", 0);
    const json_t *facts;
    /* One that was running when the scheduler stopped has its checkpoint in place. */
    if (!trial_is(trial, "running")) {
        blob_id checkpoint = job_kept(job, shelf_of(trial).text, &facts);
        job_keep(job, KEPT_CHECKPOINT, checkpoint, json_incref((json_t *)facts));
        job_keep(job, shelf_of(trial).text, 0, NULL);
    }
    struct training_request request = {
        GOAL_MODEL,
        run_spec_for(job, trial),
        trials_rounds_at(tune->search, rung, json_get_int(job_spec(job), "rounds", 1)),
        .is_trial = true,
        .only_folds = has_folds(job),
        .was_paused = trial_is(trial, "paused"),
        .announced_rounds = trial_is(trial, "running") ? count_announced_rounds(job, trial) : 0};
    tune->trial = trial;
    trial_set_state(trial, "running");
    json_object_set_new(trial, "rung", json_integer(rung));
    announce(job, tune, trial);
    training_begin(job, request);
}

static void begin_refit(struct job *job, const json_t *best) {
    json_t *spec = run_spec_for(job, best);
    json_object_del(spec, "folds");
    json_object_set_new(spec, "had-folds", json_true());
    json_object_del(spec, "early-stopping");
    json_object_set(spec, "rounds", json_object_get(best, "rounds"));
    job_say(job, "training the best trial, %d, on all rows", (int)json_get_int(best, "trial", 0));
    job_keep(job, KEPT_CHECKPOINT, 0, NULL);
    training_begin(job, (struct training_request){GOAL_MODEL, spec, .is_trial = true});
}

static void finish(struct job *job, const struct tune *tune, const json_t *ranked) {
    json_t *summary = json_deep_copy(json_object_get(tune->search, "summary"));
    json_t *trials = json_array(),
           *spec = spec_for(job, job_spec_given(job), json_array_get(ranked, 0));
    json_object_set(spec, "workers", json_object_get(tune->search, "best_workers"));
    if (json_get_bool(tune->search, "is_unrepeatable"))
        job_warn(job, "the best model depends on how rows were shared, and the workers changed "
                      "during the search, so training it again gives a slightly different one");
    for (size_t i = 0; i < json_array_size(ranked); i++)
        json_array_append_new(trials, trial_shown(tune->search, json_array_get(ranked, i)));
    json_object_update_new(summary,
                           json_pack("{sO so so}", "best", json_array_get(trials, 0), "command",
                                     job_spec_command("train", spec), "trials", trials));
    json_decref(spec);
    job_finish(job, summary);
}

static void conclude(struct job *job, const struct tune *tune) {
    json_t *ranked = trials_ranked(tune->search), *best = json_array_get(ranked, 0);
    const char *model = json_get_text(job_spec(job), "model");
    struct error error;
    if (!trial_is(best, "done")) {
        error_set(&error, ERROR_FAILED, "every trial failed; the first: %s",
                  json_get_text(best, "message"));
        job_fail(job, &error);
    } else if (job_model(job) == 0) {
        begin_refit(job, best);
    } else if (model != NULL && strstr(model, "://") && tune->run.request.goal != GOAL_PUBLISH) {
        training_begin(
            job, (struct training_request){GOAL_PUBLISH, json_incref((json_t *)job_spec(job))});
    } else {
        finish(job, tune, ranked);
    }
    json_decref(ranked);
}

static void go_on(struct job *job, struct tune *tune) {
    json_t *dropped = json_array(), *trial;
    size_t i;
    tune->trial = NULL;
    job_keep(job, KEPT_RESULT, 0, NULL);
    if (trials_due(tune->search) == NULL)
        trials_climb(tune->search, dropped);
    json_array_foreach (dropped, i, trial) {
        job_keep(job, shelf_of(trial).text, 0, NULL);
        announce(job, tune, trial);
    }
    json_decref(dropped);
    if ((trial = trials_due(tune->search)) != NULL)
        begin_trial(job, tune, trial);
    else
        conclude(job, tune);
}

static void on_failed(struct job *job, const struct error *error) {
    struct tune *tune = job_state(job);
    if (tune->trial == NULL) {
        job_fail(job, error);
        return;
    }
    trial_set_state(tune->trial, "failed");
    json_object_del(tune->trial, "score");
    json_object_del(tune->trial, "spread");
    json_object_set_new(tune->trial, "message", json_readable(bytes_of_text(error->message)));
    announce(job, tune, tune->trial);
    go_on(job, tune);
}

/* The first trial with a score fixes the metric. */
static bool take_score(struct tune *tune, const struct rank_report *report, struct error *error) {
    const char *metric = report->deciding_metric, *usual = json_get_text(tune->search, "metric");
    if (metric == NULL)
        return fail(error, "it has no metric: add -p eval_metric=NAME");
    if (usual != NULL && strcmp(metric, usual) != 0)
        return fail(error, "its %s cannot be compared with %s: add -p eval_metric=NAME", metric,
                    usual);
    json_t *score = json_object_get(report->metrics, metric);
    if (!json_is_number(score))
        return fail(error, "%s has no finite value", metric);
    json_object_set_new(tune->search, "metric", json_string(metric));
    json_object_set_new(tune->search, "is_maximised", json_boolean(report->is_maximised));
    json_object_update_new(tune->trial,
                           json_pack("{sI sO sO*}", "rounds", (json_int_t)report->rounds, "score",
                                     score, "spread", json_object_get(report->spread, metric)));
    return true;
}

/* Rows that a lost worker had are spread otherwise than a new job would spread them. */
static void note_workers(const struct job *job, struct tune *tune) {
    size_t count;
    job_workers(job, &count);
    int64_t first = json_get_int(tune->search, "workers", (int64_t)count);
    json_object_set_new(tune->search, "workers", json_integer(first));
    if (tune->run.attempts > 1 || first != (int64_t)count)
        json_object_set_new(tune->search, "have_changed", json_true());
}

/* Notes what it takes to repeat the run that has just given the best model. */
static void note_best_workers(struct tune *tune, const struct rank_report *report) {
    bool matter = report->follows_ranks;
    size_t count = tune->run.dataset->workers.count;
    json_object_del(tune->search, "best_workers");
    if (matter)
        json_object_set_new(tune->search, "best_workers", json_integer((json_int_t)count));
    json_object_set_new(tune->search, "is_unrepeatable",
                        json_boolean(matter && json_get_bool(tune->search, "have_changed")));
}

static void keep_if_best(struct job *job, struct tune *tune, json_t *summary,
                         const struct rank_report *report) {
    json_t *ranked = trials_ranked(tune->search);
    if (json_array_get(ranked, 0) == tune->trial) {
        note_best_workers(tune, report);
        json_object_set(tune->search, "summary", summary);
        if (!has_folds(job))
            job_set_model(job, job_kept(job, KEPT_RESULT, NULL));
    }
    json_decref(ranked);
}

static void end_trial(struct job *job, struct tune *tune, json_t *summary,
                      const struct rank_report *report) {
    struct error error;
    if (!take_score(tune, report, &error)) {
        on_failed(job, &error);
        return;
    }
    trial_set_state(tune->trial, report->is_paused ? "paused" : "done");
    if (report->is_paused)
        job_keep(job, shelf_of(tune->trial).text, job_kept(job, KEPT_RESULT, NULL),
                 json_pack("{sI}", "rounds", (json_int_t)tune->run.request.until));
    else
        keep_if_best(job, tune, summary, report);
    announce(job, tune, tune->trial);
    go_on(job, tune);
}

static void on_ended(struct job *job, json_t *summary, const struct rank_report *report) {
    struct tune *tune = job_state(job);
    note_workers(job, tune);
    if (tune->trial != NULL) {
        end_trial(job, tune, summary, report);
    } else {
        if (tune->run.request.goal == GOAL_MODEL) {
            note_best_workers(tune, report);
            job_set_model(job, job_kept(job, KEPT_RESULT, NULL));
            json_object_set(json_object_get(tune->search, "summary"), "importance",
                            json_object_get(summary, "importance"));
        }
        json_object_set_new(tune->search, "stamp", json_string(tune->run.dataset->stamp.text));
        save(job, tune);
        go_on(job, tune);
    }
    json_decref(summary);
}

static void on_round(struct job *job, json_t *scores, int64_t rounds) {
    struct tune *tune = job_state(job);
    uint64_t done, total;
    json_object_set_new(tune->trial, "rounds", json_integer(rounds));
    if (scores != NULL && tune->trial != NULL) {
        json_object_set(scores, "trial", json_object_get(tune->trial, "trial"));
        job_emit(job, "round", json_incref(scores));
    }
    json_decref(scores);
    trials_count_rounds(tune->search, json_get_int(job_spec(job), "rounds", 1), &done, &total);
    job_progress(job, done, total, "rounds");
}

static void on_model(struct job *job, blob_id model) {
    job_keep(job, KEPT_RESULT, model, NULL);
}

/* Any model of the search will do, unless trials differ in their labels or, as with folds, keep no
 * trees and so no categories. */
static void keep_schema_of_0_1(struct job *job, const struct tune *tune) {
    const json_t *trials = json_object_get(tune->search, "trials");
    const json_t *searched = json_object_get(json_array_get(trials, 0), "params");
    if (has_folds(job) || json_object_get(searched, "objective") != NULL)
        return;
    blob_id model = job_model(job) ? job_model(job) : job_kept(job, KEPT_CHECKPOINT, NULL);
    for (size_t i = 0; model == 0 && i < json_array_size(trials); i++)
        model = job_kept(job, shelf_of(json_array_get(trials, i)).text, NULL);
    if (model != 0)
        training_keep_schema_of_0_1(job, model);
}

static void start(struct job *job) {
    static const struct training_hooks hooks = {on_round, NULL, on_model, on_ended, on_failed};
    struct tune *tune = job_state(job);
    const json_t *kept;
    struct error error;
    training_open(job, &hooks, true);
    job_kept(job, KEPT_SEARCH, &kept);
    tune->search = kept ? json_deep_copy(kept) : trials_new(job_spec(job), &error);
    if (tune->search == NULL) {
        job_fail(job, &error);
        return;
    }
    job_keep(job, KEPT_SEARCH, 0, tune->search);
    if (spec_is_of_0_1(job_spec(job)))
        keep_schema_of_0_1(job, tune);
    struct short_text *stamp = &tune->run.dataset->stamp;
    if (stamp->text[0] == '\0' && json_get_text(tune->search, "stamp") != NULL)
        snprintf(stamp->text, sizeof(stamp->text), "%s", json_get_text(tune->search, "stamp"));
    size_t count = json_array_size(json_object_get(tune->search, "trials"));
    int64_t rounds = json_get_int(job_spec(job), "rounds", 1),
            first = trials_rounds_at(tune->search, 0, rounds);
    if (first < rounds)
        job_say(job, "%zu trials of %" PRId64 " round%s; the best go on to %" PRId64, count, first,
                plural(first), rounds);
    else
        job_say(job, "%zu trial%s of %" PRId64 " round%s", count, plural(count), rounds,
                plural(rounds));
    training_begin(job,
                   (struct training_request){GOAL_SCHEMA, json_incref((json_t *)job_spec(job))});
}

const struct job_kind tune_job = {"tune", sizeof(struct tune), start, TRAINING_CALLBACKS};
