/* The kinds of job and their options, as one table. It gives the CLI its flags and help, libcopse
 * its option names, and the scheduler its checks.
 *
 * A job's spec is a JSON object: "kind", and a member for each option that is set, under the
 * option's name. Options that take several values are arrays. */
#pragma once

#include "common/json.h"

enum option_type {
    OPTION_SWITCH,   /* true */
    OPTION_INTEGER,  /* an integer from `min` to `max` */
    OPTION_NUMBER,   /* a real from `min` to `max` */
    OPTION_DURATION, /* an integer of milliseconds, typed as 90s or 2h */
    OPTION_TEXT,     /* a string; one of `choices` if there are any */
    OPTION_PATH,     /* a URL, or a path on the workers' disk, which the client makes absolute */
    OPTION_UPLOAD,   /* a URL, or a file of the client's, which it uploads: see job_upload */
    OPTION_DOWNLOAD, /* a URL, or the client's file for the model, which the CLI checks and writes
                      */
};

enum option_flags {
    OPTION_REQUIRED = 1,
    OPTION_REPEATS = 2, /* may be given several times; an array */
    OPTION_COMMAS = 4,  /* with OPTION_REPEATS: "a,b" is two values */
    OPTION_OPERAND = 8, /* the CLI takes it from the operands, not from a flag */
};

struct job_option {
    const char *name;  /* the flag without its dashes */
    const char *value; /* the value's name in help, such as "COL"; NULL for a switch */
    const char *help;
    enum option_type type;
    unsigned flags;
    const char *initial; /* the default as it would be typed, or NULL */
    double min, max;
    const char *choices; /* "a|b|c" */
    char letter;         /* of the short flag, or 0 */
};

struct job_schema {
    const char *kind;
    const char *summary;
    /* Groups, so that kinds can share options. Each ends with a zeroed entry; the list with NULL.
     */
    const struct job_option *const *groups;
    /* May be NULL. Refuses, as ERROR_USAGE, what no single option shows to be wrong. */
    bool (*check)(const json_t *spec, struct error *error);
};

/* Ends with a zeroed entry. Every kind also has "workers", "wait" and "timeout", which the
 * scheduler itself obeys; they are in job_spec.c. */
extern const struct job_schema job_schemas[];
