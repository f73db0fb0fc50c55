/* A search: one run that loads the data, and then one for each trial in each rung. With folds, a
 * trial makes no model of all rows, so a last run does that for the best. */
#include "scheduler/kinds/tune.h"

#include "common/text.h"
#include "common/url.h"
#include "proto/job_spec.h"
#include "proto/params.h"
#include "proto/release.h"
#include "scheduler/kinds/kinds.h"
#include "scheduler/kinds/sizing.h"

#include <inttypes.h>
#include <stdio.h>

void tune_save(const struct tune *tune) {
    job_keep(tune->leader.job, KEPT_SEARCH, 0, json_incref(tune->search));
}

void tune_announce(const struct tune *tune, const json_t *trial) {
    job_emit(tune->leader.job, "trial", trial_shown(tune->search, trial));
    tune_save(tune);
}

struct trial_slot *tune_slot(const struct tune *tune, const json_t *trial) {
    return &tune->slots[trial_number(trial) - 1];
}

struct short_text kept_name(const char *what, const json_t *trial) {
    struct short_text name;
    snprintf(name.text, sizeof(name.text), "%s %d", what, trial_number(trial));
    return name;
}

void tune_copy_kept(const struct tune *tune, const char *from, const char *to) {
    const json_t *facts;
    blob_id blob = job_kept(tune->leader.job, from, &facts);
    job_keep(tune->leader.job, to, blob, json_incref((json_t *)facts));
}

bool tune_has_folds(const struct tune *tune) {
    return json_object_get(job_spec(tune->leader.job), "folds") != NULL;
}

/* `base` with the trial's parameters in place of the search. */
static json_t *spec_for(const struct tune *tune, const json_t *base, const json_t *trial) {
    static const char *const searching[] = {"search",  "trials",   "seed",
                                            "halving", "parallel", "priority"};
    const json_t *whole = job_spec(tune->leader.job);
    json_t *spec = json_deep_copy(base), *params = json_array(), *value;
    const char *key;
    /* So that a booster draws the same random numbers whether or not it is paused, or has those of
     * folds beside it. */
    if ((json_get_bool(spec, "halving") || (tune_has_folds(tune) && !spec_is_of_0_1(whole))) &&
        spec_has_exact_cuts(whole))
        json_array_append_new(params, json_string("seed_per_iteration=1"));
    json_array_extend(params, json_object_get(spec, "param"));
    json_object_foreach (json_object_get(trial, "params"), key, value)
        json_array_append_new(params, json_sprintf("%s=%s", key, json_string_value(value)));
    json_object_set_new(spec, "param", params);
    if (tune->has_plain_layout)
        json_object_set_new(spec, "layout", json_string("plain"));
    for (size_t i = 0; i < COUNT_OF(searching); i++)
        json_object_del(spec, searching[i]);
    return spec;
}

/* Only the best model goes to a URL. A trial needs to know no more than its format. */
json_t *tune_spec_of_trial(const struct tune *tune, const json_t *trial) {
    json_t *spec = spec_for(tune, job_spec(tune->leader.job), trial);
    json_object_set_new(spec, "model", json_string(spec_wants_json_model(spec) ? ".json" : ".ubj"));
    return spec;
}

static void begin_refit(struct runner *runner, const json_t *best) {
    json_t *spec = tune_spec_of_trial(runner->tune, best);
    json_object_del(spec, "folds");
    json_object_set_new(spec, "had-folds", json_true());
    json_object_del(spec, "early-stopping");
    json_object_set(spec, "rounds", json_object_get(best, "rounds"));
    job_say(runner->job, "training the best trial, %d, on all rows", trial_number(best));
    job_keep(job_leader(runner->job), KEPT_CHECKPOINT, 0, NULL);
    training_begin(runner->job, (struct training_request){GOAL_MODEL, spec, .is_trial = true});
}

/* A worker that has been in several groups is listed once. */
static json_t *describe_runners(const struct tune *tune) {
    json_t *by_name = json_object(), *workers = json_array(), *worker;
    const char *name;
    size_t i;
    array_each (runner, &tune->runners)
        json_array_foreach ((*runner)->workers, i, worker)
            json_object_set(by_name, json_get_text(worker, "name"), worker);
    json_object_foreach (by_name, name, worker)
        json_array_append(workers, worker);
    json_decref(by_name);
    json_t *fields = json_pack("{sI sI}", "groups", (json_int_t)tune->runners.count, "attempts",
                               (json_int_t)job_attempts(tune->leader.job));
    if (json_array_size(workers) > 0)
        json_object_set(fields, "workers", workers);
    json_decref(workers);
    return fields;
}

/* The options with which `copse train` makes the best trial's model. */
static json_t *spec_to_repeat(const struct tune *tune, const json_t *base, const json_t *best) {
    json_t *spec = spec_for(tune, base, best), *shown;
    json_object_del(spec, "workers");
    json_object_set(spec, "workers", json_object_get(tune->search, "best_workers"));
    shown = job_spec_shown(spec);
    json_decref(spec);
    return shown;
}

static void finish(const struct tune *tune, const json_t *ranked) {
    struct job *job = tune->leader.job;
    json_t *summary = json_deep_copy(json_object_get(tune->search, "summary"));
    json_t *trials = json_array(),
           *spec = spec_to_repeat(tune, job_spec_given(job), json_array_get(ranked, 0));
    job_note_facts(job, json_pack("{so}", "recipe",
                                  spec_to_repeat(tune, job_spec(job), json_array_get(ranked, 0))));
    if (json_get_bool(tune->search, "is_unrepeatable"))
        job_warn(job, "the best model depends on how rows were shared, and the workers changed "
                      "during the search, so training it again gives a slightly different one");
    for (size_t i = 0; i < json_array_size(ranked); i++)
        json_array_append_new(trials, trial_shown(tune->search, json_array_get(ranked, i)));
    json_object_update_new(summary, describe_runners(tune));
    json_object_update_new(summary,
                           json_pack("{sO so so}", "best", json_array_get(trials, 0), "command",
                                     job_spec_command("train", spec), "trials", trials));
    json_decref(spec);
    job_finish(job, summary);
}

void tune_conclude(struct runner *runner) {
    struct tune *tune = runner->tune;
    struct job *job = tune->leader.job;
    json_t *ranked = trials_ranked(tune->search), *best = json_array_get(ranked, 0);
    const char *model = json_get_text(job_spec(job), "model");
    struct error error;
    if (!trial_is(best, "done")) {
        error_set(&error, ERROR_FAILED, "every trial failed; the first: %s",
                  json_get_text(best, "message"));
        job_fail(job, &error);
    } else if (job_model(job) == 0) {
        begin_refit(runner, best);
    } else if (model != NULL && path_is_url(model) && runner->run.request.goal != GOAL_PUBLISH) {
        training_begin(runner->job, (struct training_request){
                                        GOAL_PUBLISH, json_incref((json_t *)job_spec(job))});
    } else {
        finish(tune, ranked);
    }
    json_decref(ranked);
}

void tune_take_last_run(struct runner *runner, const json_t *summary,
                        const struct rank_report *report) {
    struct tune *tune = runner->tune;
    if (runner->run.request.goal == GOAL_MODEL) {
        struct trial_outcome outcome = outcome_of_run(runner, summary, report);
        outcome_note_as_best(tune, &outcome);
        outcome_free(&outcome);
        job_set_model(tune->leader.job,
                      job_kept(tune->leader.job, kept_name("result", NULL).text, NULL));
        json_object_set(json_object_get(tune->search, "summary"), "importance",
                        json_object_get(summary, "importance"));
        json_object_set(json_object_get(tune->search, "summary"), "model_sha256",
                        json_object_get(summary, "model_sha256"));
        tune_save(tune);
    }
    tune_conclude(runner);
}

/* Any model of the search will do, unless trials differ in their labels or, as with folds, keep no
 * trees and so no categories. */
static void keep_schema_of_0_1(struct job *job, const struct tune *tune) {
    const json_t *trials = json_object_get(tune->search, "trials");
    if (tune_has_folds(tune) || trials_vary(tune->search, "objective"))
        return;
    blob_id model = job_model(job);
    for (size_t i = 0; model == 0 && i < json_array_size(trials); i++)
        model = job_kept(job, kept_name("trial", json_array_get(trials, i)).text, NULL);
    if (model != 0)
        training_keep_schema_of_0_1(job, model);
}

/* Finds out how far the trials had come that were running when the scheduler stopped. */
static void recall_running_trials(struct job *job, const struct tune *tune) {
    json_t *trial;
    size_t i;
    for (i = 0; i < tune->trial_count; i++)
        tune->slots[i].announced_rounds = job_rounds_announced(job, (int64_t)i + 1);
    /* Release 0.1 ran one trial at a time, and kept its checkpoint as the job's. */
    json_array_foreach (json_object_get(tune->search, "trials"), i, trial)
        if (trial_is(trial, "running") && job_kept(job, KEPT_CHECKPOINT, NULL) != 0)
            tune_copy_kept(tune, KEPT_CHECKPOINT, kept_name("trial", trial).text);
    job_keep(job, KEPT_CHECKPOINT, 0, NULL);
}

static void say_plan(struct job *job, const struct tune *tune) {
    size_t count = tune->trial_count;
    int64_t rounds = json_get_int(job_spec(job), "rounds", 1),
            first = trials_rounds_at(tune->search, 0, rounds);
    json_t *text = first < rounds ? json_sprintf("%zu trials of %" PRId64
                                                 " round%s; the best go on to %" PRId64,
                                                 count, first, plural(first), rounds)
                                  : json_sprintf("%zu trial%s of %" PRId64 " round%s", count,
                                                 plural(count), rounds, plural(rounds));
    job_emit(job, "message",
             json_pack("{so sI}", "message", text, "trial_count", (json_int_t)count));
}

static void start(struct job *job) {
    struct tune *tune = job_state(job);
    const json_t *kept;
    struct error error;
    tune->leader.job = job;
    tune->leader.tune = tune;
    training_open(job, &runner_hooks, true);
    job_kept(job, KEPT_SEARCH, &kept);
    if (kept != NULL)
        tune->search = json_deep_copy(kept);
    else if (groups_check_parallel(job, &error))
        tune->search = trials_new(job_spec(job), &error);
    if (tune->search == NULL) {
        job_fail(job, &error);
        return;
    }
    job_keep(job, KEPT_SEARCH, 0, tune->search);
    tune->trial_count = json_array_size(json_object_get(tune->search, "trials"));
    json_t *params = params_from_spec(job_spec(job));
    tune->has_plain_layout = !params_allow_twins(params, job_spec(job));
    json_decref(params);
    tune->slots = xcalloc(tune->trial_count, sizeof(*tune->slots));
    recall_running_trials(job, tune);
    if (spec_is_of_0_1(job_spec(job)))
        keep_schema_of_0_1(job, tune);
    struct short_text *stamp = &tune->leader.run.dataset->stamp;
    if (stamp->text[0] == '\0' && json_get_text(tune->search, "stamp") != NULL)
        snprintf(stamp->text, sizeof(stamp->text), "%s", json_get_text(tune->search, "stamp"));
    say_plan(job, tune);
    training_begin(job,
                   (struct training_request){GOAL_SCHEMA, json_incref((json_t *)job_spec(job))});
}

static void close_search(struct job *job) {
    struct tune *tune = job_state(job);
    for (size_t i = 0; i < tune->trial_count; i++) {
        outcome_free(&tune->slots[i].outcome);
        json_decref(tune->slots[i].held_rounds);
    }
    free(tune->slots);
    array_free(&tune->runners);
    runner_close(job);
}

const struct job_kind tune_job = {"tune",
                                  sizeof(struct tune),
                                  start,
                                  TRAINING_CALLBACKS,
                                  .close = close_search,
                                  .tick = groups_grow,
                                  .placement = sizing_placement};
