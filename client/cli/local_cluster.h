/* A private cluster of the usual daemons, with a key of its own, for one command. */
#pragma once

#include "common/array.h"
#include "common/json.h"
#include "common/scratch.h"

#include <stdint.h>
#include <sys/types.h>

struct local_cluster_shape {
    uint64_t workers, threads, memory_bytes; /* the last two for each worker */
    const char *scratch;                     /* may be NULL */
    const char *program_folder; /* with a final slash; absolute, from this program's, or NULL */
    const json_t *gpus;         /* ids, dealt out among the workers; may be NULL */
    const char *python;         /* the workers' --python; may be NULL */
};

/* A zeroed one is not running. */
struct local_cluster {
    struct scratch scratch;
    const char *program_folder;
    char *address, *key_file, *log_file;
    ARRAY(pid_t) daemons;
};

/* Returns once the scheduler listens. The daemons end when the calling thread does. */
bool local_cluster_start(struct local_cluster *cluster, const struct local_cluster_shape *shape,
                         struct error *error);
/* Fails, with the last line of the daemons' log, if one has ended. */
bool local_cluster_check(struct local_cluster *cluster, struct error *error);
void local_cluster_stop(struct local_cluster *cluster);
