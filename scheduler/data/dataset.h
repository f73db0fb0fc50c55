/* A dataset is a job's rows on the cluster, and all that has been worked out about them. A job
 * asks for the state that it needs. Whatever is still there from an earlier attempt, run or job is
 * not made again, and a loss takes the dataset back only as far as it must.
 *
 * The scheduler holds the plans and the bin edges, so they survive any worker. */
#pragma once

#include "scheduler/data/merge.h"
#include "scheduler/data/scan.h"

/* dataset.c has the table of legal moves, and what holds in each state. */
enum dataset_state {
    DATASET_EMPTY,
    DATASET_LISTED, /* each share has a worker */
    DATASET_LOADED, /* and is in its spools */
    DATASET_SCHEMA, /* which need not be read again with other types */
    DATASET_BINNED, /* the bin edges are known, and each worker's rows counted */
    DATASET_PLACED, /* the rows are on the workers that train on them */
    DATASET_BUILT,  /* whose processes keep their matrices */
    DATASET_STATE_COUNT
};

/* What one worker holds. */
struct worker_plan {
    worker_id worker;
    bool has_checked_gpus;
    uint64_t gpu_bytes; /* of each */

    /* From DATASET_SCHEMA on: */
    ARRAY(struct spooled_share) shares;
    ARRAY(struct row_count) spooled; /* by set */
    uint64_t spooled_bytes;

    /* From DATASET_BINNED on: */
    ARRAY(struct row_count) kept; /* of the spooled rows, after the shuffle */
    task_id moved;                /* the rows that the shuffle brought, or 0 */
    uint64_t rows, valid_rows;    /* that it has now */
    uint64_t left_out_rows;       /* of those that it has spooled */
    uint64_t scratch_free, scratch_in_memory;

    /* From memory_plan.c: */
    uint32_t ranks;
    uint64_t memory_bytes;
    uint64_t matrix_bytes; /* in memory or in scratch */
    uint64_t cached_bytes; /* of memory, between runs */
    uint64_t page_cells;   /* of external memory, or 0 */
    uint64_t planned_gpu_bytes;
    struct device_feed device;
};

/* What a run brings to a dataset. All of it is borrowed. */
struct dataset_terms {
    const json_t *spec;
    const json_t *reading_spec; /* with which all its shares are loaded */
    task_id reading_model;      /* whose types and markers they are read with, or 0 */
    task_id schema_model;       /* whose schema the rows have to fit, or 0 */
    bool is_quiet;              /* the user has been told about the columns */
    bool is_reused;             /* by further runs, so a run that loads nothing is not loading */
    bool keeps_bins;            /* even if they do not suit this run, as it needs none */
    /* The rows do not suit the run's parameters. */
    void (*refused)(struct job *job, const struct error *error);
};

struct dataset;
typedef void dataset_stage(struct job *job, struct dataset *dataset);

/* What lasts for one attempt. */
struct dataset_work {
    struct dataset_terms terms;
    dataset_stage *next; /* to go on with, when the steps that are under way have ended */
    task_id schema;      /* the parameters are a part of it, so each run has its own */
    struct decoded schema_report;
    task_id scales;
    struct merge results;
    struct shuffle *shuffle;
};

struct dataset {
    enum dataset_state state;
    struct scan scan;
    struct short_text stamp;           /* of the first listing, or empty */
    task_id types;                     /* with which text has to be read, or 0 */
    unsigned type_passes;              /* since the types last held */
    task_id model_of_0_1;              /* by whose schema the rows are read, or 0 */
    json_t *fold_column;               /* whose keys all spools have, or NULL */
    struct merge summaries;            /* of the shares */
    json_t *binning;                   /* as in schema_report, for the edges that are there */
    struct short_text classes;         /* the same, for the rows that have moved */
    task_id cuts;                      /* 0 while unknown, or if XGBoost makes them */
    uint64_t bins;                     /* in `cuts` */
    ARRAY(struct worker_plan) workers; /* as the job's */
    uint64_t rows, valid_rows;         /* from DATASET_BINNED on */
    uint64_t left_out_rows;            /* by --sample-negatives, from then on */
    uint64_t matrices;                 /* the name under which the ranks keep them, or 0 */
    bool is_external;
    bool needs_rehearsal; /* some of the GPUs have not trained together yet */
    bool has_feed_fault;  /* as the last rehearsal has shown */
    struct dataset_work work;
};

struct dataset *dataset_new(void);
/* A dataset of the same rows for another job, whose workers copy them from the source's. The source
 * must have had its schema. */
struct dataset *dataset_copy(struct job *job, const struct job *source_job,
                             const struct dataset *source);
/* Frees its memory. Its tasks go with their owner. Accepts NULL. */
void dataset_destroy(struct dataset *dataset);
/* NULL if all holds that its state promises. */
const char *dataset_broken_invariant(const struct dataset *dataset);

/* Takes it back to the state that the job's workers and their results still allow. */
void dataset_begin_attempt(struct job *job, struct dataset *dataset);
/* For a dataset that outlives the job: gives up all that is unfinished. */
void dataset_leave(struct job *job, struct dataset *dataset);
/* Takes it back to `state` if it is further, and frees what the later states had made. */
void dataset_fall_back(struct job *job, struct dataset *dataset, enum dataset_state state);
/* On to the next state. */
void dataset_move_on(struct dataset *dataset, enum dataset_state state);

/* Call it from `advance`, on a dataset that is listed, until it returns true. Then the dataset is
 * at least in state `goal`, from DATASET_SCHEMA to DATASET_PLACED, and the attempt has its schema.
 */
bool dataset_reach(struct job *job, struct dataset *dataset, enum dataset_state goal,
                   const struct dataset_terms *terms);
/* Whether dataset_reach would start to read files. */
bool dataset_needs_files(const struct job *job, const struct dataset *dataset);
/* Has everything loaded again. */
void dataset_unload(struct job *job, struct dataset *dataset);

/* Once the attempt has its schema: */
const struct schema_report *dataset_schema(const struct dataset *dataset);
/* The argument that names a worker's spools. */
struct worker_rows dataset_rows_of(const struct dataset *dataset, const struct worker_plan *plan);
/* The ranks have matrices of that name, and keep them. */
void dataset_keep_matrices(struct job *job, struct dataset *dataset);
