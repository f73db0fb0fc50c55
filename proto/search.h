/* The trials that a spec's --search, --trials and --seed ask for. */
#pragma once

#include "common/json.h"

enum { SEARCH_TRIALS_MAX = 1000, SEARCH_TRIALS_DEFAULT = 20, SEARCH_GROUPS_MAX = 256 };

/* An array with an object of strings for each trial, in the order they run. The same spec gives the
 * same trials on any machine. NULL, with ERROR_USAGE, if a --search is malformed. */
json_t *search_trials(const json_t *spec, struct error *error);
/* An array of `params` as each trial has them, or with `params` alone if the spec is no search. */
json_t *search_parameter_sets(const json_t *spec, json_t *params);

/* The less, the better the trial has done so far. Scores are compared as the floats that they are
 * on the ranks. */
float trial_badness(const json_t *trial);
