#pragma once

#include "scheduler/jobs/job.h"

extern const struct job_kind train_job, load_job, unload_job, tune_job, generate_job, inspect_job,
    predict_job, evaluate_job;

/* The arguments of a task: the job's "spec" and the members of `more`, which may be NULL. */
json_t *job_arguments(const struct job *job, json_t *more);
/* Adds the "list" task, which shares the job's data among all threads of its workers. */
task_id job_add_listing(struct job *job);
/* The same, but the task also attaches its result to a note, so that it can outlive its worker. */
task_id job_add_kept_listing(struct job *job);
