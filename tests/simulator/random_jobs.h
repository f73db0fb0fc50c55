/* What the worlds of random jobs have in common. */
#pragma once

#include "tests/simulator/script.h"

/* The options that fix a dataset's rows. */
json_t *draw_dataset(struct world *world, bool validates);
/* Adds a job, and takes the reference to `spec`. `dataset` says what it validates on. */
struct scripted_job *draw_training(struct world *world, json_t *spec, const json_t *dataset,
                                   bool searches);
/* Adds a job that predicts into `out`, or evaluates if that is NULL. */
struct scripted_job *draw_scoring(struct world *world, const char *out);
void join_random_worker(struct world *world);
/* A worker joins, drains, stalls or dies, the scheduler restarts, or a job is cancelled. */
void disturb_jobs(struct world *world);
/* Plays the world's script to its end, counts the jobs that finish, and closes the script. */
void play_script(struct world *world, void (*on_tick)(struct world *),
                 void (*mischief)(struct world *), json_t *done_by_kind);
