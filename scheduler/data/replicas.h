/* Where a share's spools are, so that a worker that needs them can copy them instead of reading
 * storage. The datasets of a search's groups have one such list between them for each share. */
#pragma once

#include "scheduler/jobs/job.h"

struct replica {
    worker_id worker;
    uint64_t run;      /* under which the worker lends the files */
    const void *owner; /* whose scratch folder has them, and takes them along when it ends */
    unsigned uses;
};

struct replicas;

/* Both return a reference. */
struct replicas *replicas_new(void);
struct replicas *replicas_share(struct replicas *replicas);
/* Forgets those of `owner`, and gives up its reference. */
void replicas_leave(struct replicas *replicas, const void *owner);

void replicas_add(struct replicas *replicas, struct replica replica);
void replicas_forget(struct replicas *replicas, uint64_t run);
/* The one that `worker` had best copy: its own, or else the least used. NULL if no worker that has
 * one is left. It is valid until the list changes. */
struct replica *replicas_choose(const struct replicas *replicas, const struct job *job,
                                worker_id worker);
