/* The trials that a spec's --search, --trials and --seed ask for. */
#pragma once

#include "common/json.h"

enum { SEARCH_TRIALS_MAX = 1000, SEARCH_TRIALS_DEFAULT = 20 };

/* An array with an object of strings for each trial, in the order they run. The same spec gives the
 * same trials on any machine. NULL, with ERROR_USAGE, if a --search is malformed. */
json_t *search_trials(const json_t *spec, struct error *error);
