/* One job at length, for those who watch it. */
#pragma once

#include "scheduler/jobs/table.h"

/* Its entry in jobs_describe. */
json_t *job_describe(const struct job *job);
/* The job that loaded the dataset that is this one's DATA, or NULL if there is none now. */
const struct job *job_dataset_origin(const struct job *job);
/* What it has asked of object stores so far; NULL if nothing, or once it has been cleared up. */
const json_t *job_storage(const struct job *job);
/* Like job_read_events, for its lasting events alone. */
bool job_read_past_events(const struct job *job, uint64_t *next, struct buffer *out);

/* What the daemon has recorded of a job that has ended. It is kept and journaled with the job, and
 * is NULL until set. Setting it takes the reference. */
const json_t *job_history(const struct job *job);
void job_set_history(struct job *job, json_t *history);

/* Calls `count` for each worker of the job and of its groups. */
void job_count_rows(const struct job *job,
                    void (*count)(void *context, const struct job_worker *worker), void *context);
/* Calls `count` for each worker of each job and dataset; its `rows` are what that one has there. */
void jobs_count_rows(const struct jobs *jobs,
                     void (*count)(void *context, const struct job_worker *worker), void *context);
