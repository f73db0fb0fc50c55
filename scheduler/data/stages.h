/* How a dataset gets from one state to the next. Each stage adds steps, and sets `work.next` if
 * there is more to do when they have ended. */
#pragma once

#include "scheduler/data/dataset.h"

/* loading.c */
/* Starts the loads that are missing, and moves on if none is. */
dataset_stage stage_load;
dataset_stage stage_schema;

/* binning.c */
dataset_stage stage_bins;

/* shuffle.c */
dataset_stage stage_shuffle;
/* Accepts NULL. */
void shuffle_free(struct shuffle *shuffle);

/* dataset.c */
/* Adds a step on that worker, with the run's spec and with `plan` as its context. */
task_id dataset_add_worker_step(struct job *job, const struct dataset *dataset,
                                struct worker_plan *plan, struct job_step step);
/* Merges `work.results` with `step`. Returns true when that is done; otherwise `again` is next. */
bool dataset_reduce(struct job *job, struct dataset *dataset, enum step step, dataset_stage *again);
/* The arguments of the step that then takes them. */
struct merge_arguments dataset_reduced(const struct dataset *dataset);
void worker_plan_forget_shares(struct worker_plan *plan);
