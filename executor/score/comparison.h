/* Judging the last of the evaluated models. docs/evaluating.md describes what these give. */
#pragma once

#include "common/json.h"

/* For an interval, the rows are dealt into so many groups, and both models are measured on each
 * group or, if rows are too few for that, on all but it. */
enum { COMPARED_GROUPS = 20 };

/* An object with the metrics that the two share. `by_group` has a pair of such objects for each
 * group. */
json_t *comparison_of(const json_t *first, const json_t *last, const json_t *by_group,
                      bool leaves_group_out);
/* Adds "requirements" and "passed" to `details`, which has the "models" and any "segments", if the
 * spec has --require. */
void comparison_judge(const json_t *spec, json_t *details);
