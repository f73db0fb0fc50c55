/* Real daemons and a client, for the task benchmarks. Any failure ends the program. */
#pragma once

#include "client/cli/local_cluster.h"

#include <copse.h>

struct rig {
    struct local_cluster cluster; /* the scheduler is the first daemon */
    copse_client *client;
    copse_task add; /* lacks only its argument and inputs */
};

extern copse_error rig_error;
/* For calls that were given `&rig_error`. */
void check(copse_status status);
void check_that(bool holds, const char *what);

/* Starts single-threaded workers, and waits for them. */
void rig_start(struct rig *rig, uint64_t workers);
void rig_await_workers(struct rig *rig, size_t count);
/* For watching.py: prints where the cluster is, and returns whether a line then comes in. */
bool rig_hold(const struct rig *rig);
void rig_stop(struct rig *rig);
double seconds_now(void);
/* Submits add(i, 1) for each i below `count`. The caller frees the futures. */
copse_future *rig_submit_map(struct rig *rig, size_t count);
/* Gathers those, checks each sum, and releases and frees the futures. */
void rig_gather_map(struct rig *rig, copse_future *futures, size_t count);

/* From /proc. `field` is such as "VmRSS:". */
double process_bytes(pid_t pid, const char *field);
double process_seconds(pid_t pid);
