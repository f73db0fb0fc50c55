/* Specs, and sending the files that they name. */
#include "client/spec.h"

#include "common/files.h"
#include "common/url.h"
#include "proto/job_files.h"
#include "proto/user_code.h"

enum { CODE_BYTES_MAX = 256 * MIB };

copse_status copse_spec_new(const char *kind, copse_spec **out, copse_error *error) {
    struct error cause;
    const struct job_schema *schema = job_schema_find(kind, &cause);
    *out = schema ? xmemdup(&(copse_spec){schema, json_object()}, sizeof(copse_spec)) : NULL;
    return client_result(schema != NULL, &cause, error);
}

void copse_spec_free(copse_spec *spec) {
    if (spec == NULL)
        return;
    json_decref(spec->values);
    array_each (contents, &spec->contents)
        buffer_free(&contents->bytes);
    array_free(&spec->contents);
    free(spec);
}

copse_status copse_spec_set(copse_spec *spec, const char *option, const char *value,
                            copse_error *error) {
    struct error cause;
    struct job_flags flags = job_flags_of(spec->schema);
    const struct flag *flag = flags_find(flags.groups, option, &cause);
    /* The workers have another working folder. @NAME is a dataset. */
    bool is_relative = flag != NULL && flag->type == OPTION_PATH && value != NULL &&
                       value[0] != '\0' && !path_is_url(value) &&
                       !(value[0] == '@' && (flag->traits & OPTION_REPEATS));
    char *absolute = is_relative ? path_absolute(value) : NULL;
    bool ok = flag != NULL && flag_set(flag, absolute ? absolute : value, spec->values, &cause);
    free(absolute);
    return client_result(ok, &cause, error);
}

bool spec_set_contents(copse_spec *spec, const char *option, const char *label, struct bytes bytes,
                       struct error *error) {
    struct job_flags flags = job_flags_of(spec->schema);
    struct spec_contents contents = {flags_find(flags.groups, option, error),
                                     json_array_size(json_object_get(spec->values, option))};
    if (contents.option == NULL || !flag_set(contents.option, label, spec->values, error))
        return false;
    buffer_append(&contents.bytes, bytes.data, bytes.size);
    array_push(&spec->contents, contents);
    return true;
}

/* NULL if the value names a file or a URL. */
static const struct buffer *find_contents(const copse_spec *spec, const struct flag *option,
                                          size_t index) {
    array_each (contents, &spec->contents)
        if (contents->option == option && contents->index == index)
            return &contents->bytes;
    return NULL;
}

static bool read_plugin(const char *value, struct buffer *out, struct error *error) {
    char *path = xstrndup(value, (size_t)(code_function_name(value) - 1 - value));
    bool ok = strcmp(path, PYTHON_CODE_FILE) != 0
                  ? file_read(path, CODE_BYTES_MAX, out, error)
                  : fail_usage(error, "%s was a Python function, which only Python can give again",
                               code_function_name(value));
    ok = ok && ((out->size > 4 && memcmp(out->data, "\177ELF", 4) == 0) ||
                fail_usage(error, "%s is not a shared object", path));
    free(path);
    return ok;
}

static const struct future *upload_code(copse_client *client, const copse_spec *spec,
                                        const struct flag *option, struct error *error) {
    struct buffer file = {0}, sealed = {0};
    const struct buffer *code = find_contents(spec, option, 0);
    if (code == NULL && read_plugin(json_get_text(spec->values, option->name), &file, error))
        code = &file;
    const struct future *upload = NULL;
    if (code != NULL && code->size > CODE_BYTES_MAX) {
        error_set(error, ERROR_USAGE, "it is past the limit of %d MiB", CODE_BYTES_MAX / MIB);
    } else if (code != NULL) {
        struct code_key key = code_seal(&client->key, buffer_bytes(code), &sealed);
        char *key_option = xasprintf("%s-key", option->name);
        json_object_set_new(spec->values, key_option, json_string(key.text));
        free(key_option);
        upload = client_upload(client, buffer_bytes(&sealed), error);
    }
    buffer_free(&file);
    buffer_free(&sealed);
    return upload;
}

static bool upload_values(copse_client *client, const copse_spec *spec, const struct flag *option,
                          json_t *tasks, struct error *error) {
    json_t *values = spec_values(spec->values, option->name);
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(values); i++) {
        const char *path = json_string_value(json_array_get(values, i));
        const struct buffer *contents = find_contents(spec, option, i);
        const struct future *upload = NULL;
        if (option->type == OPTION_CODE)
            ok = (upload = upload_code(client, spec, option, error)) != NULL;
        else if (contents != NULL)
            ok = (upload = client_upload(client, buffer_bytes(contents), error)) != NULL;
        else if (!path_is_url(path))
            ok = (upload = client_upload_file(client, path, error)) != NULL;
        json_array_append_new(tasks, json_integer(upload ? (json_int_t)upload->task : 0));
    }
    json_decref(values);
    return ok;
}

bool spec_upload(copse_client *client, const copse_spec *spec, json_t *uploads,
                 struct error *error) {
    for (flag_groups group = spec->schema->groups; *group != NULL; group++) {
        for (const struct flag *option = *group; option->name != NULL; option++) {
            if ((option->type != OPTION_UPLOAD && option->type != OPTION_CODE) ||
                json_object_get(spec->values, option->name) == NULL)
                continue;
            json_object_set_new(uploads, option->name, json_array());
            if (!upload_values(client, spec, option, json_object_get(uploads, option->name), error))
                return fail_in(error, "--%s", option->name);
        }
    }
    return true;
}
