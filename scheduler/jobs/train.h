/* Training, for the kinds train, load and tune. A job makes one run or several, each of which takes
 * one attempt or several. Each stage adds tasks, and the next begins when all of them have ended:
 *
 *   list, prepare -> recall -> loads | barrier | settle -> surveys, cuts -> moves -> gang of ranks
 *
 * An attempt that loses a worker is ended, and the next goes through the stages again, skipping
 * what is still there: the scheduler has the plan, the bin edges and the checkpoint, and the other
 * workers have their spools. Settling is simply repeated, as it gives the same however rows are
 * shared.
 *
 * A run skips in the same way what an earlier one has left, be it of this job or of another on the
 * same dataset. If the matrices are still there, it goes from settling straight to the gang. */
#pragma once

#include "common/array.h"
#include "scheduler/jobs/kinds.h"

enum stage {
    STAGE_IDLE, /* between runs */
    STAGE_LIST,
    STAGE_RECALL,
    STAGE_VERIFY, /* that the files are those that were loaded */
    STAGE_PROBE,  /* for enough groups to make folds of */
    STAGE_LOAD,
    STAGE_SURVEY,
    STAGE_MOVE,
    STAGE_TRAIN,
    STAGE_PUBLISH,
    STAGE_RESTAFF, /* between attempts */
};

typedef ARRAY(task_id) task_list;

/* What one thread loads: a share of the plan or, once that has been lost, a piece of one. */
struct share {
    json_t *part;
    double from, to;  /* the piece, as fractions of the part's bytes */
    worker_id worker; /* 0 if it is lost */
    size_t number;    /* names its spools */
    task_id load, survey;
    uint64_t bytes_read, bytes_spooled;
    bool is_loaded;
};

/* What one worker holds in this attempt. */
struct holder {
    worker_id worker;
    uint64_t loaded_rows, valid_rows; /* in its spools */
    uint64_t rows;                    /* that it trains on */
    task_list moves;                  /* that bring it rows */
    uint64_t scratch_free, scratch_in_memory;
    uint64_t memory_bytes;   /* as planned */
    uint64_t matrix_bytes;   /* in memory or in scratch */
    uint64_t resident_bytes; /* of memory, between runs */
    uint64_t page_cells;     /* of external memory, or 0 */
    task_id gpu_check;
    uint64_t gpu_bytes, planned_gpu_bytes; /* of each GPU */
    task_id first_rank;                    /* the ids of its others follow */
    uint32_t ranks;
};

typedef ARRAY(struct holder) holder_list; /* as in job_workers */

struct attempt {
    task_list tasks, pending; /* but for loads, which outlive an attempt */
    task_id prepare, list, settle, cuts, checkpoint;
    holder_list holders;
    size_t parts;          /* for ranking: among how many workers the queries are spread */
    int cached_histograms; /* a limit for XGBoost, or 0 */
    bool recalled_0_1;     /* the checkpoint is of that release */
    bool weighs;           /* the bin edges follow the rows' weights */
    bool is_verified, must_reload, is_placed, is_boosting, was_told_to_stop;
    bool has_model, has_handed_over; /* the two ways in which the ranks end */
};

/* What outlives a run and, in a dataset, the job. */
struct loaded {
    ARRAY(struct share) shares; /* in the order of their rows */
    size_t last_share;
    task_id plan, cuts;        /* inputs that the scheduler holds; 0 until it does */
    task_id old_model;         /* of release 0.1, by whose schema the rows are read, or 0 */
    json_t *listing;           /* the list task's report */
    json_t *stamp;             /* of the first listing */
    json_t *types;             /* with which text has to be read */
    json_t *fold_column;       /* whose keys all spools have, or NULL */
    json_t *binning, *classes; /* as last settled */
    int64_t bins;              /* once the edges are known */
    holder_list holders;       /* of the matrices, while no attempt has them */
    task_id matrices;          /* the name under which the ranks keep them, or 0 */
    bool is_external;
};

enum goal {
    GOAL_SETTLED,
    GOAL_MATRICES,
    GOAL_MODEL,
    GOAL_PUBLISH, /* only writes the job's model to the URL of --model */
};

/* What a run is to do. It resumes from the kept checkpoint, if there is one. */
struct orders {
    enum goal goal;
    json_t *spec;
    int64_t until;   /* if not 0, it pauses after so many rounds, and its model is a checkpoint */
    bool is_trial;   /* one of many, so it says little */
    bool only_folds; /* its model has no trees */
    bool was_paused;
};

/* What a kind hears of its runs. Each `json_t *` is its to free. */
struct course {
    /* `scores` has the members of a "round" event, or is NULL if the round has been trained before.
     */
    void (*round)(struct job *job, json_t *scores, int64_t rounds_done);
    void (*checkpoint)(struct job *job, blob_id checkpoint, int64_t rounds); /* may be NULL */
    void (*model)(struct job *job, blob_id model);
    void (*ended)(struct job *job, json_t *summary);
    /* May be NULL. The run has failed for what may be its own parameters. Any other failure is the
     * job's. */
    void (*failed)(struct job *job, const struct error *error);
};

/* A kind's state starts with this. */
struct train {
    const struct course *course;
    struct loaded *loaded;
    bool keeps;            /* the matrices, for another run */
    bool owns_loaded;      /* no dataset does */
    task_id earlier_model; /* 0 until the scheduler holds it */
    task_id old_model;     /* of release 0.1, whose schema the job keeps, or 0 */
    size_t load_passes;
    bool has_settled, has_probed, is_rekeying;
    bool must_restaff; /* before the next run */
    int64_t attempts;

    /* Of the current run: */
    struct orders orders;
    enum stage stage;
    struct attempt attempt;
    task_id first_task;
    bool is_prepared;
    bool owns_checkpoint; /* the kept one needs no check before loading */
    int64_t next_round;   /* to be announced */
    int64_t failures;     /* since the last new checkpoint */
    json_t *needs;        /* the settle task's figures of memory */
    bool was_killed;      /* a rank, with SIGKILL */
    json_t *summary;
};

#define KEPT_CHECKPOINT "checkpoint"

/* train.c */

void train_open(struct job *job, const struct course *course, bool keeps);
/* Takes the orders' spec. */
void train_begin_run(struct job *job, struct orders orders);
/* After either, the next run may have begun. */
void train_end_run(struct job *job);
void train_fail_run(struct job *job, const struct error *error);

void train_task_done(struct job *job, task_id task, const json_t *report);
void train_task_noted(struct job *job, task_id task, const json_t *note, blob_id attachment);
void train_task_failed(struct job *job, task_id task, const struct error *error);
void train_worker_lost(struct job *job, worker_id worker, const struct error *error);
void train_free_state(void *state);
void train_worker_draining(struct job *job, worker_id worker);
void train_restaffed(struct job *job);
void train_let_go(struct job *job);
/* The members of a job_kind after `start`. */
#define TRAIN_CALLBACKS                                                                            \
    train_task_done, train_task_noted, train_task_failed, train_worker_lost, train_free_state,     \
        train_worker_draining, train_restaffed, .needs_peers = true, .let_go = train_let_go

/* train_stages.c */

void train_begin_attempt(struct job *job);
/* Takes the report of a task of this attempt. */
void train_take_report(struct job *job, task_id task, const json_t *report);
/* Begins the next stage, or ends the run, if the current one has all it waits for. */
void train_advance(struct job *job);

/* train_gpus.c */

/* How many ranks its rows call for: 1 without GPUs, and 0 without rows. */
uint32_t holder_rank_count(const struct job *job, const struct holder *holder);
/* The most that the gang can have. */
size_t train_rank_limit(const struct job *job);
/* If the job wants GPUs, has the attempt await a look at each worker's, unless it has had one. */
void train_check_gpus(struct job *job);
/* Returns whether the task was such a look. */
bool train_take_gpu_report(struct attempt *attempt, task_id task, const json_t *report);

/* train_loaded.c */

/* Accepts NULL. */
void loaded_free(struct loaded *loaded);
/* Releases their moves, and empties the list. */
void holders_release(struct job *job, holder_list *holders);
void loaded_drop_matrices(struct job *job);
/* Fails if rows of these files must not be mixed with those that were loaded. */
bool loaded_check_stamp(struct job *job, const json_t *listing, struct error *error);
/* Drops the bins and matrices that do not fit the settle task's report. */
void loaded_take_settlement(struct job *job, const json_t *report);
/* Whether the job's workers have the matrices. */
bool loaded_is_ready(struct job *job);
/* The gang has its matrices, and is to keep them. */
void loaded_note_matrices(struct job *job);

/* train_release.c */

/* Takes the recall task's report. A checkpoint of release 0.1 marks the run's spec. */
void release_take_report(struct train *train, const json_t *report);
/* Whether that checkpoint has yet to reach the scheduler. */
bool release_awaits_model(const struct train *train);
/* The job is to keep the features, kinds and categories of this model of release 0.1. */
void release_keep_schema(struct job *job, blob_id model);

/* train_memory.c */

/* Fills in the holders' memory and pages. Fails with need against have if nothing fits. */
bool train_plan_memory(struct job *job, struct error *error);

/* train_shares.c */

/* Makes the shares of the listing, one for each thread that has something to read. */
void shares_from_listing(struct job *job);
/* Spreads the shares that no worker of the job holds, so that bytes per thread become even. Returns
 * how many bytes that is. */
uint64_t shares_replace_lost(struct job *job);
/* Forgets its load, so that it is read again. */
void share_unload(struct job *job, struct share *share);
/* Of the files that the worker has yet to load. */
double shares_unread_bytes(struct job *job, worker_id worker);
/* NULL if `task` loads none. */
struct share *share_loaded_by(struct job *job, task_id task);
void shares_show_progress(struct job *job);

/* Where a worker is in job_workers, or SIZE_MAX. */
size_t worker_index(const struct job *job, worker_id id);
