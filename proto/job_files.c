#include "proto/job_files.h"

#include "common/files.h"
#include "common/manifest_text.h"
#include "common/url.h"
#include "common/walk.h"

#include <string.h>

json_t *spec_values(const json_t *spec, const char *option) {
    json_t *value = json_object_get(spec, option);
    return json_is_array(value) ? json_incref(value) : json_pack("[O*]", value);
}

bool spec_scores_models(const json_t *spec) {
    return json_object_get(spec, "out") != NULL || json_is_array(json_object_get(spec, "model"));
}

struct output {
    const char *flag, *path;
    struct file_id file;
    const char *input; /* what is being compared with it, in words */
    bool clashes;
};

static bool compare(void *context, const char *path, size_t root_size, const struct stat *status,
                    struct error *error) {
    (void)root_size;
    struct output *output = context;
    output->clashes = file_ids_equal(file_id_of(status), output->file);
    return !output->clashes || fail_usage(error, "--%s %s would replace %s %s", output->flag,
                                          output->path, output->input, path);
}

static void compare_file(struct output *output, const char *path, struct error *error) {
    struct stat status;
    if (!output->clashes && stat(path, &status) == 0)
        compare(output, path, 0, &status, error);
}

static void compare_manifest(struct output *output, const char *manifest, struct error *error) {
    struct buffer contents = {0};
    file_read(manifest, MANIFEST_BYTES_MAX, &contents, error);
    compare_file(output, manifest, error);
    char *text = buffer_text(&contents);
    size_t number = 0, folder_size;
    for (char *line; (line = manifest_next_line(&text, &number)) != NULL;) {
        char *path = manifest_locate(manifest, strsep(&line, "\t"), &folder_size);
        compare_file(output, path, error);
        free(path);
    }
    buffer_free(&contents);
}

static void compare_option(struct output *output, const json_t *spec, const char *option,
                           const char *input, struct error *error) {
    json_t *values = spec_values(spec, option);
    output->input = input;
    for (size_t i = 0; !output->clashes && i < json_array_size(values); i++) {
        const char *source = json_string_value(json_array_get(values, i));
        if (path_is_url(source))
            continue;
        if (is_manifest(source))
            compare_manifest(output, source, error);
        else
            walk_source(source, &(struct walk_visitor){compare, output, .is_lenient = true}, error);
    }
    json_decref(values);
}

bool spec_check_spared(const json_t *spec, const char *flag, const char *path,
                       struct error *error) {
    struct output output = {flag, path};
    if (path == NULL || path_is_url(path) || !file_identify(path, &output.file))
        return true;
    compare_option(&output, spec, "data", "the data", error);
    compare_option(&output, spec, "valid", "the --valid data", error);
    if (spec_scores_models(spec))
        compare_option(&output, spec, "model", "the model", error);
    if (strcmp(flag, "model") != 0)
        compare_option(&output, spec, "init", "the --init model", error);
    return !output.clashes;
}
