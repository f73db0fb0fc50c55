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

/* Ends with a zeroed entry. Every kind also has "workers", "wait", "timeout" and "job-key", which
 * the scheduler itself obeys; they are in job_spec.c. */
extern const struct job_schema job_schemas[];

/* What predict's --out asks for, by its name. */
enum output_form { OUTPUT_FOLDER, OUTPUT_PARQUET, OUTPUT_CSV, OUTPUT_UNKNOWN };
enum output_form output_form_of(const char *path);
