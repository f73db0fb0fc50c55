/* A process's private folder. It is locked while the process lives, so whoever makes the next one
 * can tell which were left by a killed process, and removes them. */
#pragma once

#include "common/error.h"

#include <stdint.h>

struct scratch {
    char *path; /* absolute */
    int lock;
};

/* `parent` NULL: $TMPDIR, or else /var/tmp, which unlike /tmp is seldom kept in memory. */
bool scratch_open(struct scratch *scratch, const char *parent, struct error *error);
/* Removes the folder. Accepts a zeroed scratch. */
void scratch_close(struct scratch *scratch);

/* A container may use less of a disk than is free. The limit holds for this process and those that
 * it starts, and 0 lifts it. Set it before there are other threads. */
void scratch_set_limit(uint64_t bytes);
bool scratch_has_limit(void);
/* The least of `free_bytes` and what `used_bytes` leave of the limit. */
uint64_t scratch_left_of_limit(uint64_t used_bytes, uint64_t free_bytes);
