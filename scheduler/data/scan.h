/* A scan lists a job's files and has each worker read a share of them, with one step of the job's
 * choice. Reading goes on through lost attempts, and only what a lost worker had is read again. */
#pragma once

#include "common/text.h"
#include "scheduler/data/replicas.h"

/* One partition of a frame, which its client is asked for each time that it is read. */
struct frame_partition {
    struct short_text frame; /* empty if there is none */
    uint64_t source, index;
    bool is_sent;
};

/* The partitions that the listing dealt to one worker, which the scheduler keeps as an input. Each
 * partition of a frame is a plan by itself, so that it can be read where it happens to be. */
struct read_plan {
    task_id input;
    size_t worker_index; /* at the time of listing */
    uint64_t bytes;
    uint32_t pieces;  /* the threads of that worker */
    uint32_t threads; /* how many of them have something to read */
    struct frame_partition partition;
};

/* What one worker reads: a plan or, once that has been lost, a stretch of one. */
struct share {
    struct scan *scan;
    struct read_plan plan;
    double from, to; /* as fractions of the plan's bytes */
    worker_id worker;
    uint64_t number; /* of its spools: unique in the scan, and new each time that they are made */
    struct replicas *replicas;
    uint64_t copied_run; /* of the replica that its step copies, or 0 */
    task_id task;        /* 0 until it is being read */
    task_id partition;   /* of a frame, from when it is asked for until it has been read */
    bool has_partition;
    struct decoded report;
    uint64_t bytes_read;
    unsigned kills;    /* of its step, each of which halves its threads */
    bool is_counted;   /* in the job's totals, so that reading it again adds nothing */
    bool is_delivered; /* what was made of it is safe, even if its worker is lost */
};

struct scan {
    /* Whether a lost share may be cut. One that is not gives the same pieces on any worker. */
    bool may_cut;
    /* Whether each share that is read lets the job count its losses anew. */
    bool forgives_losses;
    bool wants_gpus;       /* its steps take all that their worker has */
    uint64_t sample_bytes; /* of each source, or 0 for all */
    struct sampled_bytes sampled_data, sampled_valid;
    bool is_listed;
    uint64_t files, bytes;
    struct short_text fingerprint, stamp; /* as in struct listing */
    ARRAY(struct read_plan) plans;
    ARRAY(struct share *) shares; /* in the order of their rows */
    uint64_t last_number, bytes_read;
    /* Of frames: in all, those that have been read, and those on their way from the client. */
    uint64_t partitions, partitions_read, partitions_in_transit;
};

/* Adds the step that lists the files, after which the scan has its shares. */
void scan_list(struct job *job, struct scan *scan);
/* Those of the tables that the job or its dataset has listed before, even before a restart, or
 * NULL. */
json_t *scan_snapshots(const struct job *job);
static inline bool scan_is_sample(const struct scan *scan) {
    return scan->sampled_data.dealt < scan->sampled_data.all ||
           scan->sampled_valid.dealt < scan->sampled_valid.all;
}
/* Whether each share has a report. */
bool scan_is_read(const struct scan *scan);
/* Deals out the shares that no worker of the job holds, so that bytes per thread become even, and
 * forgets the results that are lost. Call it when an attempt begins. */
void scan_reassign(struct job *job, struct scan *scan);
/* They are read from storage again, as their replicas are forgotten. */
void scan_unread_all(struct job *job, struct scan *scan);
/* For another job: the same shares with the same replicas, none of which has a worker yet. */
void scan_copy(struct job *job, struct scan *scan, const struct job *source_job,
               const struct scan *source);
/* Frees its memory. Its tasks go with their job or dataset. */
void scan_free(struct scan *scan);
/* NULL if the shares cover each plan once. */
const char *scan_broken_invariant(const struct scan *scan);

double share_bytes(const struct share *share);
static inline bool share_is_read(const struct share *share) {
    return share->report.record != NULL;
}
static inline bool share_is_of_frame(const struct share *share) {
    return share->plan.partition.frame.text[0] != '\0';
}
/* Whether share_read is to be called now. A share of a frame first has to get its partition, which
 * this asks for, and which may give it another worker. */
bool share_is_due(struct job *job, struct share *share);
/* The argument that tells a step which share it has. */
struct share_order share_order(const struct job *job, const struct share *share);
uint32_t share_threads(const struct job *job, const struct share *share);
/* Adds the step that reads it. `spec` may be NULL. */
void share_read(struct job *job, struct share *share, struct step_call call, const json_t *spec);
/* Whether it can be copied from a worker, and need not be read from storage. */
bool share_has_replica(const struct job *job, const struct share *share);
/* Cancels that step or frees its result, so that the share is read again. */
void share_unread(struct job *job, struct share *share);

/* For reassign.c: the whole of `plan`, which the scan does not have yet. */
struct share *share_new(struct scan *scan, struct read_plan plan, worker_id worker);
void share_free(struct share *share);

/* scan_frames.c, for scan.c */
/* Adds a plan for each partition of the job's frames. */
bool scan_plan_frames(struct job *job, struct scan *scan, struct error *error);
/* Frees its partition, or stops waiting for it. */
void share_drop_partition(struct job *job, struct share *share);
