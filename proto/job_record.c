#include "proto/job_record.h"

#include "common/files.h"
#include "proto/job_options.h"
#include "proto/job_spec.h"
#include "proto/limits.h"

enum { RECORD_BYTES_MAX = 512 * MIB };

json_t *job_record_read(const char *path, struct error *error) {
    struct buffer text = {0};
    json_t *record = file_read(path, RECORD_BYTES_MAX, &text, error)
                         ? json_from_bytes(buffer_bytes(&text), error)
                         : NULL;
    int64_t format = json_get_int(record, RECORD_FORMAT_KEY, 0);
    buffer_free(&text);
    if (format == RECORD_FORMAT)
        return record;
    if (format > RECORD_FORMAT)
        error_set(error, ERROR_USAGE, "it has format %d, from a later release", (int)format);
    else if (record != NULL)
        error_set(error, ERROR_USAGE, "it is no record; `copse show JOB --record FILE` writes one");
    error->code = ERROR_USAGE;
    json_decref(record);
    return NULL;
}

static bool take_recipe(json_t *spec, const json_t *record, struct error *error) {
    json_t *recipe = json_object_get(record, "recipe");
    if (!json_is_object(recipe))
        return fail_usage(error, "its job trained no model");
    if (!json_is_array(json_object_get(record, "inputs")))
        return fail_usage(error, "it lists no inputs, so they cannot be checked; `copse show` "
                                 "gives a command that trains without that check");
    spec_inherit_params(spec, recipe);
    json_object_update_missing(spec, recipe);
    return spec_dataset(spec) == NULL ||
           fail_usage(error, "it reads the record's files, so leave out @%s", spec_dataset(spec));
}

bool spec_take_record(json_t *spec, struct error *error) {
    const char *path = json_get_text(spec, "from-record");
    if (path == NULL)
        return true;
    json_t *record = job_record_read(path, error);
    bool ok = record != NULL && take_recipe(spec, record, error);
    json_decref(record);
    return ok || fail_in(error, "--from-record %s", path);
}
