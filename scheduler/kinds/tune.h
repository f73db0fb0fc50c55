/* A search. The job loads the data, and then runners take its trials in turn. A runner is a group
 * of workers with its own copy of the rows, or the job itself if one group will do.
 *
 *   tune.c            the kind: from loading to the best model
 *   tune_runners.c    which runner does what
 *   tune_outcomes.c   what a trial's end does to the search
 *   tune_groups.c     how many runners there are, and how large */
#pragma once

#include "scheduler/kinds/training.h"
#include "scheduler/kinds/trials.h"

struct runner {
    struct training run; /* first, as the state of its job */
    struct job *job;
    struct tune *tune;
    json_t *trial; /* that it runs, or NULL */
    bool is_resting;
    json_t *workers; /* as its latest run described them */
};

/* How a run of a trial has ended. */
struct trial_outcome {
    enum { OUTCOME_NONE, OUTCOME_FAILED, OUTCOME_PAUSED, OUTCOME_DONE } kind;
    json_t *fields; /* for the trial: "message", or "rounds", "score" and "spread" */
    json_t *summary, *metric;
    bool is_maximised;
    int64_t until;
    size_t workers; /* their number if the model depends on it, or 0 */
    bool is_unrepeatable;
};

/* What the journal need not know of a trial. */
struct trial_slot {
    struct runner *runner; /* that has it, or NULL */
    /* It has a head start on the next rung. Nothing of that shows until it has earned its place. */
    bool is_ahead;
    json_t *held_rounds; /* the events of its head start */
    int64_t announced_rounds;
    struct trial_outcome outcome; /* that the search has yet to take */
};

struct tune {
    struct runner leader; /* first, as the state of the job */
    /* Besides what trials.h names, it has the data's "stamp", the "summary" of the best run, how
     * many "workers" the search began on, and whether they "have_changed". If the best run's model
     * depends on the workers, "best_workers" is their number then, and "is_unrepeatable" whether a
     * new job would share the rows otherwise. job_keep holds the reference. */
    json_t *search;
    struct trial_slot *slots; /* as the trials */
    size_t trial_count;
    bool has_plain_layout; /* all trials need it if one does, or matrices would be built in turn */
    ARRAY(struct runner *) runners; /* none until the data is loaded */
    struct runner *finisher;        /* that refits or publishes the best model, or NULL */
};

#define KEPT_SEARCH "search"

/* tune.c */

void tune_save(const struct tune *tune);
void tune_announce(const struct tune *tune, const json_t *trial);
struct trial_slot *tune_slot(const struct tune *tune, const json_t *trial);
/* The name under which the job keeps `what` of a trial: "trial" is its checkpoint, "ahead" that of
 * its head start, and "result" the model that its run gave. The refit is trial NULL. */
struct short_text kept_name(const char *what, const json_t *trial);
void tune_copy_kept(const struct tune *tune, const char *from, const char *to);
bool tune_has_folds(const struct tune *tune);
json_t *tune_spec_of_trial(const struct tune *tune, const json_t *trial);
/* Once no trial is left: begins the next of the last runs, or ends the job. */
void tune_conclude(struct runner *runner);
void tune_take_last_run(struct runner *runner, const json_t *summary,
                        const struct rank_report *report);

/* tune_runners.c */

extern const struct training_hooks runner_hooks;
struct runner *runner_add_group(struct runner *source, struct worker_wish wish);
void runner_close(struct job *job);
/* The runner has workers and no run. It begins one, or rests. */
void runner_take_work(struct job *job);
/* Takes the trial from its runner, if it has one. */
void runner_take_away(const struct tune *tune, const json_t *trial);
/* Trials that could begin now, for which no runner is on its way. */
size_t runners_count_lacking(const struct tune *tune);

/* tune_outcomes.c */

struct trial_outcome outcome_of_failure(const char *message);
struct trial_outcome outcome_of_run(const struct runner *runner, const json_t *summary,
                                    const struct rank_report *report);
void outcome_free(struct trial_outcome *outcome);
/* Notes what it takes to repeat the run that gave the best model. */
void outcome_note_as_best(const struct tune *tune, const struct trial_outcome *outcome);
/* Takes all outcomes whose time has come, and climbs to the next rung if that ends this one. */
void outcomes_settle(struct tune *tune);

/* tune_groups.c */

bool groups_check_parallel(struct job *job, struct error *error);
/* For a job that has just loaded its data. Gives it runners, which set to work. */
void groups_form(struct tune *tune, bool is_new);
/* The `tick` of a runner. */
void groups_grow(struct job *job);
