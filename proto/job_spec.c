#include "proto/job_spec.h"

#include "proto/limits.h"

#include <string.h>

static const struct flag scheduling[] = {
    {"workers", "N", "wait for this many workers and use no more (default: all that are there)",
     OPTION_INTEGER, 0, NULL, 1, GANG_SIZE_MAX},
    {"wait", "TIME", "give up if the workers are not there by then", OPTION_DURATION, 0, "30s"},
    {"timeout", "TIME", "fail the job if it has not ended by then", OPTION_DURATION, .min = 1},
    {0},
};

const struct job_schema *job_schema_find(const char *kind, struct error *error) {
    for (const struct job_schema *schema = job_schemas; schema->kind != NULL; schema++)
        if (kind != NULL && strcmp(schema->kind, kind) == 0)
            return schema;
    error_set(error, ERROR_USAGE, "there is no kind of job called \"%.80s\"", kind ? kind : "");
    return NULL;
}

struct job_flags job_flags_of(const struct job_schema *schema) {
    struct job_flags flags = {0};
    for (flag_groups group = schema->groups; *group != NULL; group++)
        flags.groups[flags.count++] = *group;
    flags.groups[flags.count++] = scheduling;
    return flags;
}

bool job_spec_complete(const struct job_schema *schema, json_t *spec, struct error *error) {
    struct job_flags flags = job_flags_of(schema);
    return flags_complete(flags.groups, spec, error) &&
           (!schema->check || schema->check(spec, error));
}
