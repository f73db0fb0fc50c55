/* The files that a job's spec names, and keeping what the client writes off those that it reads.
 * The workers do the same for what they write; see executor/source/sources.h. */
#pragma once

#include "common/json.h"

/* An option's values as an array, however many it takes. The caller frees it. */
json_t *spec_values(const json_t *spec, const char *option);
/* Whether --model names models to score with, and not one to write. */
bool spec_scores_models(const json_t *spec);

/* Fails, as ERROR_USAGE, if writing `path` on this machine would replace DATA, --valid data, a
 * model that is scored or, unless `path` is to hold a model, that of --init. `flag` is for the
 * message. It lists the data only if `path` exists. */
bool spec_check_spared(const json_t *spec, const char *flag, const char *path, struct error *error);
