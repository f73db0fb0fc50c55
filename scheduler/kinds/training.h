/* Training, for the kinds train, load, tune and check. A job makes one run or several on one
 * dataset, and each run takes one attempt or several:
 *
 *   prepare and list -> check the GPUs and the checkpoint -> rehearse on GPUs
 *   -> the dataset's stages -> gang of ranks
 *
 * Each attempt goes through all of it, and skips what is still there. */
#pragma once

#include "scheduler/data/dataset.h"

enum training_goal {
    GOAL_SCHEMA,
    GOAL_DRY_RUN, /* tries the checkpoint, and stops when the rows have been counted */
    GOAL_MATRICES,
    GOAL_MODEL,
    GOAL_PUBLISH, /* only writes the job's model to the URL of --model */
};

/* What a run is to do. It resumes from the kept checkpoint, if there is one. */
struct training_request {
    enum training_goal goal;
    json_t *spec;
    int64_t until;   /* if not 0, it pauses after so many rounds, and its model is a checkpoint */
    bool is_trial;   /* one of many, so it says little */
    bool only_folds; /* its model has no trees */
    bool was_paused;
    int64_t announced_rounds; /* of which no hook need hear again */
    /* The name under which the job, or a group's leader, keeps it. KEPT_CHECKPOINT if it is empty.
     */
    struct short_text checkpoint;
};

/* What a kind hears of its runs. Each `json_t *` is its to free. */
struct training_hooks {
    /* `scores` has the members of a "round" event, or is NULL if the round is not new. */
    void (*round)(struct job *job, json_t *scores, int64_t rounds_done);
    void (*checkpoint)(struct job *job, blob_id checkpoint, int64_t rounds); /* may be NULL */
    void (*model)(struct job *job, blob_id model);
    /* `report` is zeroed if the run made no model. It is valid until the next run begins. */
    void (*ended)(struct job *job, json_t *summary, const struct rank_report *report);
    /* The run has failed for what may be its own parameters. Any other failure is the job's. */
    void (*failed)(struct job *job, const struct error *error);
    /* The job has workers again, and no run. NULL for a kind that always has one. */
    void (*idle)(struct job *job);
    /* A run has its schema, and may change its workers before anything is built on them. Returns
     * whether it has, with training_change_workers. May be NULL. */
    bool (*resize)(struct job *job);
    /* In place of `ended`, for a dry run. The dataset still has its schema. */
    void (*counted)(struct job *job);
};

/* What the next `advance` does. */
enum training_stage {
    TRAINING_IDLE,
    TRAINING_PREPARE,
    TRAINING_CHECK,
    TRAINING_GATHER_ROWS,
    TRAINING_END
};

struct training_gang {
    task_id first_rank; /* 0 until it starts */
    size_t size, running;
    enum { GANG_BUILDING, GANG_BOOSTING, GANG_STOPPING } stage;
    bool stops_when_built;
    bool awaits_verdict;
    int64_t awaits_after; /* so many rounds */
    uint64_t boosting_since_ms, last_round_ms;
    int64_t rounds; /* that it has trained */
    enum { GANG_GAVE_NOTHING, GANG_GAVE_MODEL, GANG_HANDED_OVER } outcome;
    struct decoded report; /* the first rank's */
};

struct rehearsal_gang {
    task_id first_rank;
    size_t size, running;
    bool collective_works;
};

struct training_attempt {
    struct rehearsal_gang rehearsal;
    task_id checkpoint;
    bool has_checked_size;
    bool has_checked_files; /* that they are those that the dataset was loaded from */
    json_t *reading_spec;
    struct training_gang gang;
};

/* A kind's state starts with this. */
struct training {
    const struct training_hooks *hooks;
    struct dataset *dataset;
    bool reuses_dataset;   /* so the ranks keep their matrices */
    task_id earlier_model; /* of --init, or 0 */
    task_id model_of_0_1;  /* whose schema the job keeps, or 0 */
    bool has_files_to_announce, has_told_of_columns, has_checked_folds, is_rekeying;
    bool has_lost_worker; /* since workers were last selected */
    bool is_suspended;    /* so another job may be using its named dataset */
    bool follows_ranks;   /* its result depends on the workers, as the spec or a schema says */
    bool has_read_spec;   /* so follows_ranks covers the spec */
    bool is_sized;        /* its number of workers has been chosen */
    uint64_t next_growth_check_ms;
    const json_t *loading_spec; /* of the job that first read the rows */

    /* Of the current run: */
    bool has_run;
    struct training_request request;
    enum training_stage stage;
    bool is_prepared;
    bool trusts_checkpoint; /* the kept one needs no check before loading */
    bool was_killed;        /* a rank */
    int64_t next_round;     /* to be announced */
    int64_t rounds_done;
    struct training_attempt attempt;
};

#define KEPT_CHECKPOINT "checkpoint"

/* training.c */

void training_open(struct job *job, const struct training_hooks *hooks, bool reuses_dataset);
/* For a group, which copies the rows that `source_job` has had the schema of. */
void training_open_copy(struct job *job, const struct training_hooks *hooks,
                        struct job *source_job);
/* Takes the request's spec. */
void training_begin(struct job *job, struct training_request request);
/* After either, the next run may have begun. */
void training_end(struct job *job);
void training_fail(struct job *job, const struct error *error);
/* Ends the run without a word to its hooks. */
void training_abandon(struct job *job);
/* The run goes on with the workers of job_wish: at the end of the round, if it is boosting. */
void training_change_workers(struct job *job);
/* The run's kept checkpoint, or 0. `facts` may be NULL. */
blob_id training_checkpoint(struct job *job, const json_t **facts);
/* A loss ends the attempt, unless the run has its model already. */
void training_recover(struct job *job, const struct error *cause);

void training_advance(struct job *job);
void training_resume(struct job *job);
void training_worker_lost(struct job *job, worker_id worker, const struct error *error);
void training_worker_draining(struct job *job, worker_id worker);
void training_close(struct job *job);
const char *training_broken_invariant(struct job *job);
bool training_finish_round(struct job *job);
bool training_stops_freely(struct job *job);
void training_suspend(struct job *job);
/* The members of a job_kind that all who train have in common. */
#define TRAINING_CALLBACKS                                                                         \
    .advance = training_advance, .resume = training_resume, .worker_lost = training_worker_lost,   \
    .worker_draining = training_worker_draining, .broken_invariant = training_broken_invariant,    \
    .finish_round = training_finish_round, .stops_freely = training_stops_freely,                  \
    .suspend = training_suspend, .needs_peers = true

/* training_checks.c */

/* The job's objective and metric, as inputs for this attempt. */
struct user_code training_code(struct job *job);
/* Checks the run's parameters, and lists the files unless that has been done. */
void training_prepare(struct job *job, struct training *run);
/* Takes the listing, and checks the GPUs and the checkpoint. */
void training_check(struct job *job, struct training *run);
/* Returns true once all has passed that must before anything is read, or thrown away. */
bool training_may_read(struct job *job, struct training *run);
/* The job is to keep the features, kinds and categories of this model of release 0.1, as today's
 * rules may type its columns otherwise. */
void training_keep_schema_of_0_1(struct job *job, blob_id model);

/* training_rehearsal.c */

/* Checks the GPUs of the workers that are new to the dataset. */
void training_check_gpus(struct job *job, struct training *run);
void training_rehearse(struct job *job, struct training *run);
/* How many ranks the job may have. */
size_t training_most_ranks(const struct job *job, const struct training *run);

/* training_gang.c */

void gang_start(struct job *job, struct training *run);
/* Has the ranks finish their round, or their first, and leave a checkpoint. */
void gang_stop(struct job *job, struct training_gang *gang);
/* Gives the ranks the verdict that they wait for, if it has come. */
void gang_steer(struct job *job);
