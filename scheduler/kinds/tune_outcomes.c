/* What the end of a trial does to its search. Trials end in any order, and the search must come out
 * as if they had run one after another. */
#include "scheduler/kinds/tune.h"

#include "proto/job_spec.h"

struct trial_outcome outcome_of_failure(const char *message) {
    return (struct trial_outcome){
        OUTCOME_FAILED, json_pack("{so}", "message", json_readable(bytes_of_text(message)))};
}

static struct trial_outcome take_score(const struct rank_report *report) {
    const char *metric = report->deciding_metric;
    if (metric == NULL)
        return outcome_of_failure("it has no metric: add -p eval_metric=NAME");
    json_t *score = json_object_get(report->metrics, metric);
    struct error error;
    if (!json_is_number(score)) {
        error_set(&error, ERROR_FAILED, "%s has no finite value", metric);
        return outcome_of_failure(error.message);
    }
    return (struct trial_outcome){
        .kind = report->is_paused ? OUTCOME_PAUSED : OUTCOME_DONE,
        .fields = json_pack("{sI sO sO*}", "rounds", (json_int_t)report->rounds, "score", score,
                            "spread", json_object_get(report->spread, metric)),
        .metric = json_string(metric),
        .is_maximised = report->is_maximised};
}

struct trial_outcome outcome_of_run(const struct runner *runner, const json_t *summary,
                                    const struct rank_report *report) {
    struct trial_outcome outcome = take_score(report);
    outcome.summary = json_incref((json_t *)summary);
    outcome.until = runner->run.request.until;
    if (report->follows_ranks) {
        outcome.workers = runner->run.dataset->workers.count;
        outcome.is_unrepeatable = json_get_bool(runner->tune->search, "have_changed");
    }
    return outcome;
}

void outcome_free(struct trial_outcome *outcome) {
    json_decref(outcome->fields);
    json_decref(outcome->summary);
    json_decref(outcome->metric);
    *outcome = (struct trial_outcome){0};
}

void outcome_note_as_best(const struct tune *tune, const struct trial_outcome *outcome) {
    json_object_del(tune->search, "best_workers");
    if (outcome->workers > 0)
        json_object_set_new(tune->search, "best_workers",
                            json_integer((json_int_t)outcome->workers));
    json_object_set_new(tune->search, "is_unrepeatable", json_boolean(outcome->is_unrepeatable));
}

static void forget_kept(const struct tune *tune, const char *what, const json_t *trial) {
    job_keep(tune->leader.job, kept_name(what, trial).text, 0, NULL);
}

/* The first trial with a score fixes the metric. */
static void check_metric(const struct tune *tune, struct trial_outcome *outcome) {
    const json_t *usual = json_object_get(tune->search, "metric");
    if (outcome->kind == OUTCOME_FAILED)
        return;
    if (usual == NULL || json_equal(usual, outcome->metric)) {
        json_object_set(tune->search, "metric", outcome->metric);
        json_object_set_new(tune->search, "is_maximised", json_boolean(outcome->is_maximised));
        return;
    }
    struct error error;
    error_set(&error, ERROR_FAILED, "its %s cannot be compared with %s: add -p eval_metric=NAME",
              json_string_value(outcome->metric), json_string_value(usual));
    outcome_free(outcome);
    *outcome = outcome_of_failure(error.message);
}

static void keep_if_best(const struct tune *tune, const json_t *trial,
                         const struct trial_outcome *outcome, blob_id model) {
    json_t *ranked = trials_ranked(tune->search);
    if (json_array_get(ranked, 0) == trial) {
        outcome_note_as_best(tune, outcome);
        json_object_set(tune->search, "summary", outcome->summary);
        if (!tune_has_folds(tune))
            job_set_model(tune->leader.job, model);
    }
    json_decref(ranked);
}

static void take_outcome(const struct tune *tune, json_t *trial) {
    struct job *job = tune->leader.job;
    struct trial_outcome *outcome = &tune_slot(tune, trial)->outcome;
    blob_id result = job_kept(job, kept_name("result", trial).text, NULL);
    check_metric(tune, outcome);
    json_object_del(trial, "score");
    json_object_del(trial, "spread");
    json_object_update(trial, outcome->fields);
    forget_kept(tune, "trial", trial);
    if (outcome->kind == OUTCOME_FAILED) {
        trial_set_state(trial, "failed");
    } else if (outcome->kind == OUTCOME_PAUSED) {
        trial_set_state(trial, "paused");
        job_keep(job, kept_name("trial", trial).text, result,
                 json_pack("{sI}", "rounds", (json_int_t)outcome->until));
    } else {
        trial_set_state(trial, "done");
        keep_if_best(tune, trial, outcome, result);
    }
    forget_kept(tune, "result", trial);
    outcome_free(outcome);
    tune_announce(tune, trial);
}

/* Where trials may differ in their metric, a score waits for the trial that is to fix it. */
static void take_outcomes(const struct tune *tune) {
    bool metrics_vary = trials_vary(tune->search, "objective");
    bool is_first = true;
    json_t *trial;
    size_t i;
    json_array_foreach (json_object_get(tune->search, "trials"), i, trial) {
        const struct trial_slot *slot = &tune->slots[i];
        bool may_score = is_first || !metrics_vary || json_object_get(tune->search, "metric");
        if (slot->outcome.kind != OUTCOME_NONE && !slot->is_ahead &&
            (may_score || slot->outcome.kind == OUTCOME_FAILED))
            take_outcome(tune, trial);
        is_first &= trial_is(trial, "failed");
    }
}

static void end_head_start(const struct tune *tune, const json_t *trial) {
    struct trial_slot *slot = tune_slot(tune, trial);
    forget_kept(tune, "ahead", trial);
    json_decref(slot->held_rounds);
    slot->held_rounds = NULL;
    slot->is_ahead = false;
}

static void drop(const struct tune *tune, const json_t *trial) {
    runner_take_away(tune, trial);
    end_head_start(tune, trial);
    outcome_free(&tune_slot(tune, trial)->outcome);
    forget_kept(tune, "trial", trial);
    forget_kept(tune, "result", trial);
    tune_announce(tune, trial);
}

/* The trial has earned its place, so its head start becomes its run in this rung. */
static void confirm_head_start(const struct tune *tune, json_t *trial) {
    struct trial_slot *slot = tune_slot(tune, trial);
    json_t *round;
    size_t i;
    tune_copy_kept(tune, kept_name("ahead", trial).text, kept_name("trial", trial).text);
    if (slot->runner != NULL)
        slot->runner->run.request.checkpoint = kept_name("trial", trial);
    trial_set_running(tune->search, trial);
    tune_announce(tune, trial);
    json_array_foreach (slot->held_rounds, i, round)
        job_emit(tune->leader.job, "round", json_incref(round));
    end_head_start(tune, trial);
}

static bool climb(const struct tune *tune) {
    json_t *dropped = json_array(), *trial;
    size_t i;
    bool goes_on = trials_climb(tune->search, dropped);
    json_array_foreach (dropped, i, trial)
        drop(tune, trial);
    json_decref(dropped);
    json_array_foreach (json_object_get(tune->search, "trials"), i, trial)
        if (tune->slots[i].is_ahead)
            confirm_head_start(tune, trial);
    return goes_on;
}

void outcomes_settle(struct tune *tune) {
    do
        take_outcomes(tune);
    while (trials_count_due(tune->search) == 0 && climb(tune));
}
