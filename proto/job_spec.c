#include "proto/job_spec.h"

#include "common/url.h"
#include "proto/limits.h"

#include <string.h>

static const struct flag scheduling[] = {
    {"workers", "N", "wait for this many workers and use no more (default: all that are there)",
     OPTION_INTEGER, 0, NULL, 1, GANG_SIZE_MAX},
    {"wait", "TIME", "give up if the workers are not there by then", OPTION_DURATION, 0, "30s"},
    {"timeout", "TIME", "fail the job if it has not ended by then", OPTION_DURATION, .min = 1},
    {"job-key", "KEY", "if a job with this key is running or done, attach to it instead",
     OPTION_TEXT},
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

static json_t *without_secret(const json_t *value) {
    const char *text = json_string_value(value);
    return text != NULL && path_is_url(text) ? json_readable(bytes_of_text(url_shown(text).text))
                                             : json_deep_copy(value);
}

json_t *job_spec_shown(const json_t *spec) {
    json_t *shown = json_object();
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)spec, name, value) {
        json_t *copy = json_is_array(value) ? json_array() : without_secret(value);
        for (size_t i = 0; i < json_array_size(value); i++)
            json_array_append_new(copy, without_secret(json_array_get(value, i)));
        json_object_set_new(shown, name, copy);
    }
    return shown;
}

bool job_specs_agree(const json_t *a, const json_t *b) {
    json_t *shown[] = {job_spec_shown(a), job_spec_shown(b)};
    for (const struct flag *flag = scheduling; flag->name != NULL; flag++) {
        json_object_del(shown[0], flag->name);
        json_object_del(shown[1], flag->name);
    }
    bool agree = json_equal(shown[0], shown[1]);
    json_decref(shown[0]);
    json_decref(shown[1]);
    return agree;
}
