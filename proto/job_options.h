/* The kinds of job and their options, as one table. It gives the CLI its flags and help, libcopse
 * its option names, and the scheduler its checks.
 *
 * A job's spec is a JSON object with a member for each option that is set, under the
 * option's name. Options that take several values are arrays. */
#pragma once

#include "common/flags.h"

struct job_schema {
    const char *kind;
    const char *summary;
    flag_groups groups;
    /* May be NULL. Refuses, as ERROR_USAGE, what no single option shows to be wrong. */
    bool (*check)(const json_t *spec, struct error *error);
};

/* Whether its last `-p device` names GPUs. */
bool spec_wants_gpus(const json_t *spec);

/* Ends with a zeroed entry. Every kind also has "workers", "priority", "wait", "timeout",
 * "job-key" and "tag", which the scheduler itself obeys; they are in job_spec.c. */
extern const struct job_schema job_schemas[];

/* Those that `load` settles for all jobs on its dataset. */
extern const flag_groups dataset_fixed_options;

/* What users never see of a spec. Some of it is secret. */
extern const struct flag internal_options[];

/* The NAME of DATA that is @NAME, or NULL. */
const char *spec_dataset(const json_t *spec);
/* The dataset of a load or unload job, without an @. */
const char *spec_name(const json_t *spec);
/* The byte that --separator names, or 0. */
char spec_separator(const json_t *spec);
bool spec_wants_json_model(const json_t *spec);

/* What predict's --out asks for, by its name. */
enum output_form { OUTPUT_FOLDER, OUTPUT_PARQUET, OUTPUT_CSV, OUTPUT_UNKNOWN };
enum output_form output_form_of(const char *path);
