/* A training job. Each stage adds tasks, and the next begins when all of them have ended:
 *
 *   list, prepare -> recall -> loads | barrier | settle -> surveys, cuts -> moves -> gang of ranks
 *
 * An attempt that loses a worker is ended, and the next goes through the stages again, skipping
 * what is still there: the scheduler has the plan, the bin edges and the checkpoint, and the other
 * workers have their spools. Settling is simply repeated, as it gives the same however rows are
 * shared. */
#pragma once

#include "common/array.h"
#include "scheduler/jobs/kinds.h"

enum stage {
    STAGE_LIST,
    STAGE_RECALL,
    STAGE_LOAD,
    STAGE_SURVEY,
    STAGE_MOVE,
    STAGE_TRAIN,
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
};

/* What one worker holds in this attempt. */
struct holder {
    uint64_t loaded_rows, valid_rows; /* in its spools */
    uint64_t rows;                    /* that it trains on */
    task_list moves;                  /* that bring it rows */
    uint64_t scratch_free, scratch_in_memory;
    uint64_t memory_bytes; /* as planned */
    uint64_t page_cells;   /* of external memory, or 0 */
    task_id rank;
};

struct attempt {
    task_list tasks, pending; /* but for loads, which outlive an attempt */
    task_id list, settle, cuts, checkpoint;
    ARRAY(struct holder) holders; /* as in job_workers */
    size_t parts;                 /* for ranking: among how many workers the queries are spread */
    int cached_histograms;        /* a limit for XGBoost, or 0 */
    bool must_reload, is_boosting, was_told_to_stop;
    bool has_model, has_handed_over; /* the two ways in which the ranks end */
};

struct train {
    enum stage stage;
    struct attempt attempt;
    ARRAY(struct share) shares; /* in the order of their rows */
    size_t last_share;
    /* Inputs that the scheduler holds; 0 until it does. */
    task_id plan, earlier_model, cuts;
    json_t *listing; /* the list task's report */
    json_t *types;   /* with which text has to be read */
    size_t load_passes;
    bool has_settled;
    bool owns_checkpoint; /* the kept one was made since the scheduler started */
    int64_t next_round;   /* to be announced */
    int64_t failures;     /* since the last new checkpoint */
    int64_t attempts;
    json_t *needs;   /* the settle task's figures of memory */
    int64_t bins;    /* once the edges are known */
    bool was_killed; /* a rank, with SIGKILL */
    json_t *summary;
};

#define KEPT_CHECKPOINT "checkpoint"

/* train_stages.c */

void train_begin_attempt(struct job *job);
/* Takes the report of a task of this attempt. */
void train_take_report(struct job *job, task_id task, const json_t *report);
/* Begins the next stage, or ends the job, if the current one has all it waits for. */
void train_advance(struct job *job);
void train_finish(struct job *job);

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
