/* What all files of a job, in any format, showed of one column, and whether they only spell the
 * same thing differently. */
#pragma once

#include "executor/table/summary.h"
#include "executor/table/text/census.h"

struct column_sightings {
    bool has_kind[KIND_COUNT];
    struct dictionary names; /* of its categories; the caller frees it */
    float min, max;
};

struct column_sightings sightings_gather(const struct summary *sets, size_t set_count,
                                         const char *column);
/* Whether it holds text that spells booleans, beside true booleans or another such spelling. One
 * pair of words alone, such as yes and no, stays a pair of categories. */
bool sightings_are_booleans(const struct column_sightings *seen);
/* Whether Parquet's text shows that CSV files or folders were misread: 007 as a number, or, with
 * `has_fragile_names`, NA as missing. */
bool sightings_need_text(const struct column_sightings *seen, const struct verdict *in_text,
                         bool is_categorical, bool has_fragile_names);
