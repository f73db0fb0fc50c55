/* What the scheduler's daemon does around its jobs, without sockets or files: it passes on notes
 * and answers, keeps attachments, records timelines, and has a journal in memory to restart from.
 */
#pragma once

#include "scheduler/trace/recorder.h"
#include "tests/simulator/world.h"

struct daemon {
    struct jobs *jobs;
    struct recorder recorder;
    struct id_map journal; /* by job */
    void (*hear)(struct world *world, uint64_t job, const json_t *event);
    bool is_stopping;
};

/* Call it before any worker joins. `hear` gets the events of all jobs. */
void daemon_open(struct world *world, struct daemon *daemon,
                 void (*hear)(struct world *world, uint64_t job, const json_t *event));
void daemon_close(struct world *world);
/* All is lost but the journal. The workers that are alive join again as new ones. */
void daemon_restart(struct world *world);
void daemon_drain(struct node *node);
/* The scheduler now has a blob with that value, and the caller the only reference. */
uint64_t daemon_keep(struct world *world, uint64_t value);
