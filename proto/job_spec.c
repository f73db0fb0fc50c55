#include "proto/job_spec.h"

#include "common/text.h"
#include "common/url.h"
#include "proto/limits.h"
#include "proto/release.h"

#include <string.h>

static const struct flag scheduling[] = {
    {"workers", "N",
     "wait for this many workers and use no more (default: as many as make it faster)",
     OPTION_INTEGER, 0, NULL, 1, GANG_SIZE_MAX},
    {"priority", "LEVEL", "a higher job takes workers from a lower one (default: normal)",
     OPTION_TEXT, .choices = "low|normal|high"},
    {"wait", "TIME", "give up if the workers are not there by then", OPTION_DURATION, 0, "30s"},
    {"timeout", "TIME", "fail the job if it has not ended by then", OPTION_DURATION, .min = 1},
    {"job-key", "KEY", "if a job with this key is running or done, attach to it instead",
     OPTION_TEXT},
    {"tag", "TEXT", "a word to find the job by, such as team=risk", OPTION_TEXT, OPTION_REPEATS},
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

/* The scheduler has these in memory for every job that it remembers. */
static bool check_tags(const json_t *spec, struct error *error) {
    enum { TAGS_MAX = 16, TAG_BYTES_MAX = 128 };
    const json_t *tags = json_object_get(spec, "tag");
    if (json_array_size(tags) > TAGS_MAX)
        return fail_usage(error, "--tag: a job may have at most %d", TAGS_MAX);
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (json_string_length(json_array_get(tags, i)) > TAG_BYTES_MAX)
            return fail_usage(error, "--tag: each may have at most %d bytes", TAG_BYTES_MAX);
    return true;
}

bool job_spec_complete(const struct job_schema *schema, json_t *spec, struct error *error) {
    struct job_flags flags = job_flags_of(schema);
    return flags_complete(flags.groups, spec, error) && check_tags(spec, error) &&
           (!schema->check || schema->check(spec, error));
}

/* Defaults are filled in before a spec is sent, so one that was typed cannot be told from none. */
static bool is_chosen(const struct flag *flag, const json_t *spec) {
    const json_t *value = json_object_get(spec, flag->name);
    json_t *defaults = json_object();
    struct error unused;
    if (flag->initial != NULL)
        flag_set(flag, flag->initial, defaults, &unused);
    bool is_default = json_equal(value, json_object_get(defaults, flag->name));
    json_decref(defaults);
    return value != NULL && !json_is_false(value) && !is_default;
}

/* Rows that are held out by a fraction share the training rows' spool, so the fraction can change
 * unless other sets are numbered after it. */
static bool may_change(const struct flag *flag, const json_t *load) {
    return strcmp(flag->name, "valid-fraction") == 0 && json_object_get(load, "valid") == NULL &&
           json_object_get(load, "valid-where") == NULL;
}

static bool take_fixed_options(json_t *full, const json_t *load, struct error *error) {
    for (flag_groups group = dataset_fixed_options; *group != NULL; group++) {
        for (const struct flag *flag = *group; flag->name != NULL; flag++) {
            json_t *fixed = json_object_get(load, flag->name);
            if (may_change(flag, load) && is_chosen(flag, full))
                continue;
            if (!(flag->traits & OPTION_OPERAND) && is_chosen(flag, full) &&
                !json_equal(fixed, json_object_get(full, flag->name)))
                return fail_usage(
                    error,
                    "@%s was loaded %s --%s: load the data under another name to change that",
                    spec_name(load), fixed ? "with another" : "without", flag->name);
            json_object_set(full, flag->name, fixed);
        }
    }
    return true;
}

void spec_inherit_params(json_t *spec, const json_t *earlier) {
    json_t *params = json_array();
    json_array_extend(params, json_object_get(earlier, "param"));
    json_array_extend(params, json_object_get(spec, "param"));
    if (json_array_size(params) > 0)
        json_object_set(spec, "param", params);
    json_decref(params);
}

json_t *job_spec_on_dataset(const char *kind, const json_t *spec, const json_t *load,
                            struct error *error) {
    const struct job_schema *schema = job_schema_find(kind, error);
    json_t *full = json_deep_copy(spec);
    spec_inherit_params(full, load);
    if (!is_chosen(flags_find(schema->groups, "cuts", error), spec))
        json_object_set(full, "cuts", json_object_get(load, "cuts"));
    if (json_object_get(spec, "layout") == NULL)
        json_object_set(full, "layout", json_object_get(load, "layout"));
    if (json_object_get(spec, "fold-by") == NULL)
        json_object_set(full, "fold-by", json_object_get(load, "fold-by"));
    json_object_set(full, "name", json_object_get(load, "name"));
    if (take_fixed_options(full, load, error) && schema->check(full, error))
        return full;
    json_decref(full);
    return NULL;
}

static void append_value(struct buffer *out, const struct flag *flag, const json_t *value) {
    struct buffer text = {0};
    const char *given = json_string_value(value);
    if (json_is_integer(value))
        buffer_printf(&text, "%lld%s", json_integer_value(value),
                      flag->type == OPTION_DURATION ? "ms" : "");
    else if (json_is_real(value))
        buffer_printf(&text, "%.15g", json_real_value(value));
    for (; given != NULL && *given != '\0'; given++)
        buffer_printf(&text, "%s%c", *given == ',' && (flag->traits & OPTION_COMMAS) ? "\\" : "",
                      *given);
    if (flag->letter != 0)
        buffer_printf(out, " -%c ", flag->letter);
    else if (flag->traits & OPTION_OPERAND)
        buffer_printf(out, " ");
    else
        buffer_printf(out, " --%s%s", flag->name,
                      flag->type == OPTION_SWITCH    ? ""
                      : buffer_text(&text)[0] == '-' ? "="
                                                     : " ");
    if (flag->type != OPTION_SWITCH)
        text_append_shell_word(out, buffer_text(&text));
    buffer_free(&text);
}

json_t *job_spec_command(const char *kind, const json_t *spec) {
    struct error unused;
    struct buffer text = {0};
    json_t *shown = job_spec_shown(spec);
    buffer_printf(&text, "copse %s", kind);
    for (flag_groups group = job_schema_find(kind, &unused)->groups; *group != NULL; group++) {
        for (const struct flag *flag = *group; flag->name != NULL; flag++) {
            const json_t *value =
                is_chosen(flag, shown) ? json_object_get(shown, flag->name) : NULL;
            for (size_t i = 0; i < json_array_size(value); i++)
                append_value(&text, flag, json_array_get(value, i));
            if (value != NULL && !json_is_array(value))
                append_value(&text, flag, value);
        }
    }
    /* With row sampling, the model depends on how rows are shared. */
    if (json_object_get(spec, "workers") != NULL)
        buffer_printf(&text, " --workers %d", (int)json_get_int(spec, "workers", 0));
    json_t *command = json_readable(buffer_bytes(&text));
    buffer_free(&text);
    json_decref(shown);
    return command;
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
    for (const struct flag *flag = internal_options; flag->name != NULL; flag++)
        json_object_del(shown, flag->name);
    return shown;
}

json_t *job_spec_work(const json_t *spec) {
    json_t *work = job_spec_shown(spec);
    for (const struct flag *flag = scheduling; flag->name != NULL; flag++)
        json_object_del(work, flag->name);
    json_object_del(work, "parallel");
    json_object_del(work, SPEC_RELEASE);
    return work;
}

bool job_specs_agree(const json_t *a, const json_t *b) {
    json_t *work[] = {job_spec_work(a), job_spec_work(b)};
    bool agree = json_equal(work[0], work[1]);
    json_decref(work[0]);
    json_decref(work[1]);
    return agree;
}
