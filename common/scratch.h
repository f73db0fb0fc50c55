/* A process's private folder. It is locked while the process lives, so whoever makes the next one
 * can tell which were left by a killed process, and removes them. */
#pragma once

#include "common/error.h"

struct scratch {
    char *path; /* absolute */
    int lock;
};

/* `parent` NULL: $TMPDIR, or else /var/tmp, which unlike /tmp is seldom kept in memory. */
bool scratch_open(struct scratch *scratch, const char *parent, struct error *error);
/* Removes the folder. Accepts a zeroed scratch. */
void scratch_close(struct scratch *scratch);
