/* What the files of the stages share. Each start_ function adds a stage's tasks, each take_
 * function takes the report of one, and each end_ function goes on when all have ended. */
#pragma once

#include "scheduler/jobs/train.h"

/* train_stages.c */
const struct job_worker *worker_at(const struct job *job, size_t index);
bool job_is_ranking(const struct job *job);
/* The attempt releases it when it ends. */
task_id attempt_own(struct train *train, task_id task);
/* The stage also waits for it. */
task_id attempt_await(struct train *train, task_id task);
/* Adds the run's spec to `more`, which may be NULL. */
json_t *run_arguments(const struct train *train, json_t *more);
/* `more` is the arguments besides the spec. Empties `inputs`. */
task_id attempt_add_task(struct job *job, const char *function, json_t *more, task_list *inputs,
                         size_t worker);
/* An input with no bytes. */
task_id add_nothing(struct job *job);

/* train_reading.c */
void start_listing(struct job *job, struct train *train);
void start_reading(struct job *job, struct train *train);
void start_recall(struct job *job, struct train *train);
void take_listing(struct job *job, struct train *train, const json_t *report);
void end_listing(struct job *job, struct train *train);
void take_settlement(struct job *job, struct train *train, const json_t *report);
void load_again(struct job *job, struct train *train);

/* train_placing.c */
void start_surveys(struct job *job, struct train *train);
void take_survey(struct job *job, struct train *train, task_id task, const json_t *report);
size_t append_loads(struct job *job, size_t worker, task_list *inputs);
void take_move(struct attempt *attempt, task_id task, const json_t *report);
void return_to_matrices(struct job *job, struct train *train);
void start_moves(struct job *job, struct train *train);
void end_moves(struct job *job, struct train *train);

/* train_gang.c */
void start_gang(struct job *job, struct train *train);
void end_gang(struct job *job, struct train *train);
