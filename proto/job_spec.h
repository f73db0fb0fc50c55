/* A job's spec, checked against its kind's options. */
#pragma once

#include "proto/job_options.h"

enum { JOB_GROUPS_MAX = 20 };

/* A kind's own groups, the one that all kinds share, and room for a command's. Ends with NULL. */
struct job_flags {
    const struct flag *groups[JOB_GROUPS_MAX];
    size_t count;
};

const struct job_schema *job_schema_find(const char *kind, struct error *error);
struct job_flags job_flags_of(const struct job_schema *schema);
/* Checks `spec` and fills in its defaults. */
bool job_spec_complete(const struct job_schema *schema, json_t *spec, struct error *error);
/* The spec of a job on @NAME, with the options of the job that loaded it. NULL, with ERROR_USAGE,
 * if they do not go together. */
json_t *job_spec_on_dataset(const char *kind, const json_t *spec, const json_t *load,
                            struct error *error);
/* The `copse` command that submits it, quoted for a shell, and without secrets or defaults. */
json_t *job_spec_command(const char *kind, const json_t *spec);
/* A copy without the secrets in its URLs, and without internal options. */
json_t *job_spec_shown(const json_t *spec);
/* The same, and without the options that only say how it is scheduled. */
json_t *job_spec_work(const json_t *spec);
/* Whether both ask for the same work, however it is scheduled and whatever their signatures. */
bool job_specs_agree(const json_t *a, const json_t *b);
/* Puts the -p options of `earlier` before those of `spec`, which thus override them. */
void spec_inherit_params(json_t *spec, const json_t *earlier);
/* Whether bin edges come from XGBoost's sketch of all rows, and not from a sample. */
static inline bool spec_has_exact_cuts(const json_t *spec) {
    return json_text_is(spec, "cuts", "exact");
}
