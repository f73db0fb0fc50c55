/* Results of many workers, merged level by level until one step can take them all. Neighbours are
 * merged, so their order holds. */
#pragma once

#include "scheduler/jobs/job.h"

struct merge_part {
    task_id task;
    worker_id worker;
    bool is_owned; /* so the merge has to release it */
};

/* A zeroed one is empty. */
struct merge {
    ARRAY(struct merge_part) parts;
    ARRAY(struct step_input) inputs;
};

/* Borrows the result of `task`, which is on `worker`. */
void merge_add(struct merge *merge, task_id task, worker_id worker);
/* The same, but the merge releases it as soon as it can. */
void merge_give(struct merge *merge, task_id task, worker_id worker);
/* Call it when all parts have ended. Returns true, with `inputs` filled in, once they are few and
 * small enough. Until then it adds a level of `step`, one of those that take merge_arguments. */
bool merge_reduce(struct job *job, struct merge *merge, enum step step, task_id schema,
                  const json_t *spec);
/* Whether it has parts, and none is lost. */
bool merge_is_whole(const struct job *job, const struct merge *merge);
/* Releases what it owns, and empties it. */
void merge_clear(struct job *job, struct merge *merge);
/* Frees only its memory. */
void merge_free(struct merge *merge);
