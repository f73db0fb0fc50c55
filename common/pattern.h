/* Which files below a root belong to a source. The rules are the same on disk and in buckets. */
#pragma once

#include "common/error.h"

#include <stddef.h>

/* The size of the folders before the first wildcard, with their last slash, or of all of `source`
 * if it has no wildcard. */
size_t pattern_root_size(const char *source);

/* Whether `glob` matches the relative `path` or a folder above it; an empty glob matches all.
 * Hidden names match only a part of the glob that itself starts with `_` or `.`. */
bool pattern_matches(const char *glob, const char *path);
/* Whether something below the relative `folder` could match. */
bool pattern_may_match_below(const char *glob, const char *folder);

/* Fails if `path` shows that a Delta, Iceberg or Hudi table is there. */
bool pattern_check_not_a_table(const char *path, struct error *error);
