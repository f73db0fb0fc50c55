/* Which runner of a search does what. One that has nothing to do rests, so that other jobs can have
 * its workers. */
#include "scheduler/kinds/sizing.h"
#include "scheduler/kinds/tune.h"

#include <sys/param.h>

void runner_take_away(const struct tune *tune, const json_t *trial) {
    struct trial_slot *slot = tune_slot(tune, trial);
    struct runner *runner = slot->runner;
    if (runner == NULL)
        return;
    slot->runner = NULL;
    runner->trial = NULL;
    if (!runner->run.has_run)
        return;
    training_abandon(runner->job);
    if (!job_is_selecting(runner->job))
        job_reselect(runner->job);
}

/* Its runner has had to give way, and another need not wait for it. */
static bool is_stranded(const struct trial_slot *slot) {
    return slot->runner != NULL && !job_holds_workers(slot->runner->job);
}

/* The trials that could begin now, in the order in which they should. A trial that looks set to go
 * on to the next rung gets a head start, so that no runner idles while a rung ends. */
static json_t *list_open_trials(const struct tune *tune) {
    json_t *open = json_array(), *leading = trials_leading(tune->search), *trial;
    size_t i;
    json_array_foreach (json_object_get(tune->search, "trials"), i, trial) {
        const struct trial_slot *slot = &tune->slots[i];
        if (trial_is_due(tune->search, trial) && slot->outcome.kind == OUTCOME_NONE &&
            (slot->runner == NULL || is_stranded(slot)))
            json_array_append(open, trial);
    }
    json_array_foreach (leading, i, trial)
        if (!tune_slot(tune, trial)->is_ahead)
            json_array_append(open, trial);
    json_decref(leading);
    return open;
}

static size_t count_untaken_trials(const struct tune *tune) {
    json_t *open = list_open_trials(tune), *trial;
    size_t i, count = 0;
    json_array_foreach (open, i, trial)
        count += tune_slot(tune, trial)->runner == NULL;
    json_decref(open);
    return count;
}

static bool is_on_its_way(const struct runner *runner) {
    return !runner->is_resting && !runner->run.has_run && runner != runner->tune->finisher;
}

size_t runners_count_lacking(const struct tune *tune) {
    size_t lacking = count_untaken_trials(tune);
    array_each (runner, &tune->runners)
        lacking -= lacking > 0 && is_on_its_way(*runner);
    return lacking;
}

static void set_resting(struct runner *runner, bool rests) {
    runner->is_resting = rests;
    job_set_resting(runner->job, rests);
}

/* Leaves as many runners asking for workers as there are trials for them. */
static void muster(const struct tune *tune) {
    size_t untaken = count_untaken_trials(tune);
    array_each (runner, &tune->runners) {
        if (is_on_its_way(*runner) && untaken == 0)
            set_resting(*runner, true);
        untaken -= is_on_its_way(*runner);
    }
    array_each (runner, &tune->runners) {
        if ((*runner)->is_resting && untaken > 0) {
            set_resting(*runner, false);
            untaken--;
        }
    }
}

static void begin_trial(struct runner *runner, json_t *trial) {
    struct tune *tune = runner->tune;
    struct trial_slot *slot = tune_slot(tune, trial);
    runner_take_away(tune, trial);
    runner->trial = trial;
    slot->runner = runner;
    slot->is_ahead = !trial_is_due(tune->search, trial);
    if (!trial_is(trial, "running"))
        slot->announced_rounds = 0;
    struct training_request request = {
        .goal = GOAL_MODEL,
        .spec = tune_spec_of_trial(tune, trial),
        .until =
            trials_rounds_at(tune->search, json_get_int(tune->search, "rung", 0) + slot->is_ahead,
                             json_get_int(job_spec(runner->job), "rounds", 1)),
        .is_trial = true,
        .only_folds = tune_has_folds(tune),
        .was_paused = trial_is(trial, "paused"),
        .announced_rounds = slot->announced_rounds,
        .checkpoint = kept_name(slot->is_ahead ? "ahead" : "trial", trial)};
    if (slot->is_ahead) {
        tune_copy_kept(tune, kept_name("trial", trial).text, request.checkpoint.text);
        slot->held_rounds = json_array();
    } else {
        trial_set_running(tune->search, trial);
        tune_announce(tune, trial);
    }
    training_begin(runner->job, request);
}

void runner_take_work(struct job *job) {
    struct runner *runner = job_state(job);
    struct tune *tune = runner->tune;
    json_t *open = list_open_trials(tune);
    if (json_array_size(open) > 0)
        begin_trial(runner, json_array_get(open, 0));
    else if (trials_count_due(tune->search) == 0 && tune->finisher == NULL)
        tune->finisher = runner;
    json_decref(open);
    muster(tune);
    if (tune->finisher == runner)
        tune_conclude(runner);
}

static void end_trial(struct runner *runner, struct trial_outcome outcome) {
    struct tune *tune = runner->tune;
    tune_slot(tune, runner->trial)->outcome = outcome;
    runner_take_away(tune, runner->trial);
    outcomes_settle(tune);
    if (trials_count_due(tune->search) > 0 && job_offer_turn(runner->job))
        muster(tune);
    else
        runner_take_work(runner->job);
}

static void on_failed(struct job *job, const struct error *error) {
    struct runner *runner = job_state(job);
    if (runner->trial == NULL)
        job_fail(job, error);
    else
        end_trial(runner, outcome_of_failure(error->message));
}

/* Rows that were copied, or that a lost worker had, are spread otherwise than a new job would
 * spread them. */
static void note_workers(struct runner *runner, const json_t *summary) {
    json_t *search = runner->tune->search, *workers = json_object_get(summary, "workers");
    int64_t count = (int64_t)job_worker_count(runner->job),
            first = json_get_int(search, "workers", count);
    json_object_set_new(search, "workers", json_integer(first));
    if (job_attempts(runner->job) > 1 || first != count || runner != &runner->tune->leader)
        json_object_set_new(search, "have_changed", json_true());
    if (workers != NULL) {
        json_decref(runner->workers);
        runner->workers = json_incref(workers);
    }
}

static void take_loaded_data(struct tune *tune) {
    bool is_new = json_object_get(tune->search, "stamp") == NULL;
    json_object_set_new(tune->search, "stamp", json_string(tune->leader.run.dataset->stamp.text));
    tune_save(tune);
    outcomes_settle(tune);
    groups_form(tune, is_new);
}

static void on_ended(struct job *job, json_t *summary, const struct rank_report *report) {
    struct runner *runner = job_state(job);
    note_workers(runner, summary);
    if (runner->trial != NULL)
        end_trial(runner, outcome_of_run(runner, summary, report));
    else if (runner->run.request.goal == GOAL_SCHEMA)
        take_loaded_data(runner->tune);
    else
        tune_take_last_run(runner, summary, report);
    json_decref(summary);
}

static void note_round(const struct runner *runner, json_t *scores, int64_t rounds) {
    struct trial_slot *slot = tune_slot(runner->tune, runner->trial);
    if (!slot->is_ahead)
        json_object_set_new(runner->trial, "rounds", json_integer(rounds));
    if (scores == NULL)
        return;
    json_object_set(scores, "trial", json_object_get(runner->trial, "trial"));
    slot->announced_rounds = json_get_int(scores, "round", -1) + 1;
    if (slot->is_ahead)
        json_array_append(slot->held_rounds, scores);
    else
        job_emit(runner->job, "round", json_incref(scores));
}

static void on_round(struct job *job, json_t *scores, int64_t rounds) {
    const struct runner *runner = job_state(job);
    uint64_t done, total;
    if (runner->trial != NULL)
        note_round(runner, scores, rounds);
    json_decref(scores);
    trials_count_rounds(runner->tune->search, json_get_int(job_spec(job), "rounds", 1), &done,
                        &total);
    job_progress(job_leader(job), done, total, "rounds");
}

static void on_model(struct job *job, blob_id model) {
    const struct runner *runner = job_state(job);
    job_keep(job_leader(job), kept_name("result", runner->trial).text, model, NULL);
}

const struct training_hooks runner_hooks = {.round = on_round,
                                            .model = on_model,
                                            .ended = on_ended,
                                            .failed = on_failed,
                                            .idle = runner_take_work};

void runner_close(struct job *job) {
    json_decref(((struct runner *)job_state(job))->workers);
    training_close(job);
}

struct runner *runner_add_group(struct runner *source, struct worker_wish wish) {
    static const struct job_kind group_kind = {"tune",
                                               sizeof(struct runner),
                                               training_resume,
                                               TRAINING_CALLBACKS,
                                               .close = runner_close,
                                               .tick = groups_grow,
                                               .placement = sizing_placement};
    struct job *group = job_add_group(job_leader(source->job), &group_kind, wish);
    struct runner *runner = job_state(group);
    training_open_copy(group, &runner_hooks, source->job);
    runner->job = group;
    runner->tune = source->tune;
    array_push(&source->tune->runners, runner);
    return runner;
}
