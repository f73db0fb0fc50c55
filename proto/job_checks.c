#include "proto/job_checks.h"

#include "common/conditions.h"
#include "common/text.h"
#include "common/url.h"
#include "proto/frames.h"
#include "proto/requirements.h"
#include "proto/search.h"
#include "proto/user_code.h"

#include <string.h>

static bool has(const json_t *spec, const char *option) {
    const json_t *value = json_object_get(spec, option);
    return value != NULL && !json_is_false(value);
}

const char *spec_dataset(const json_t *spec) {
    const char *first = json_string_value(json_array_get(json_object_get(spec, "data"), 0));
    return first != NULL && first[0] == '@' ? first + 1 : NULL;
}

const char *spec_name(const json_t *spec) {
    const char *name = json_get_text(spec, "name");
    return name + (name[0] == '@');
}

bool spec_wants_json_model(const json_t *spec) {
    const char *path = json_get_text(spec, "model");
    size_t length = path == NULL ? 0 : (size_t)(url_query(path) - path);
    return length >= 5 && memcmp(path + length - 5, ".json", 5) == 0;
}

static bool check_name(const char *name, struct error *error) {
    enum { NAME_CHARACTERS_MAX = 64 };
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
    return (size > 0 && size <= NAME_CHARACTERS_MAX && name[size] == '\0' && name[0] != '-') ||
           fail_usage(error,
                      "\"%.80s\" cannot name a dataset: use up to %d letters, digits, _, . and -",
                      name, NAME_CHARACTERS_MAX);
}

static bool check_frame(const json_t *spec, const char *option, struct error *error) {
    if (strcmp(option, "data") == 0 && json_array_size(json_object_get(spec, option)) > 1)
        return fail_usage(error, "a frame can only be the whole DATA");
    if (has(spec, "from-record"))
        return fail_usage(error, "--from-record: that job read a frame, which it did not keep");
    return !has(spec, "job-key") ||
           fail_usage(error,
                      "--job-key needs files, as it cannot tell whether a frame has changed");
}

static bool check_files(const json_t *spec, const char *option, struct error *error) {
    size_t i;
    const json_t *value;
    json_array_foreach (json_object_get(spec, option), i, value) {
        const char *path = json_string_value(value);
        if (frame_name(path) != NULL && !check_frame(spec, option, error))
            return false;
        if (path[0] == '@')
            return fail_usage(error,
                              "%s: a dataset can only be the whole DATA of train or tune; for a "
                              "file of that name, write ./%s",
                              path, path);
    }
    return true;
}

char spec_separator(const json_t *spec) {
    static const struct {
        const char *spelling;
        char byte;
    } unprintable[] = {{"\\t", '\t'}, {"tab", '\t'},  {"\\x01", 1},
                       {"\\001", 1},  {"\\u0001", 1}, {"^A", 1}};
    const char *separator = json_get_text(spec, "separator");
    for (size_t i = 0; separator != NULL && i < COUNT_OF(unprintable); i++)
        if (strcmp(separator, unprintable[i].spelling) == 0)
            return unprintable[i].byte;
    return separator != NULL && strlen(separator) == 1 ? separator[0] : '\0';
}

static bool check_formats(const json_t *spec, struct error *error) {
    const char *separator = json_get_text(spec, "separator");
    if (separator != NULL && strchr("\"\r\n", spec_separator(spec)) != NULL)
        return fail_usage(error, "--separator \"%s\": give one character, or \\t for a tab",
                          separator);
    if (has(spec, "table-version") && has(spec, "as-of"))
        return fail_usage(error, "give --table-version or --as-of, not both");
    if (has(spec, "table-version") && json_array_size(json_object_get(spec, "data")) > 1)
        return fail_usage(
            error,
            "--table-version is of one table, so DATA must be only that; for several, use --as-of");
    struct conditions conditions = {0};
    bool ok = conditions_parse("where", json_get_text(spec, "where"), NULL, &conditions, error) &&
              conditions_parse("valid-where", json_get_text(spec, "valid-where"), NULL, &conditions,
                               error);
    conditions_free(&conditions);
    return ok;
}

bool spec_wants_gpus(const json_t *spec) {
    char device[8] = "cpu";
    size_t index;
    const json_t *param;
    json_array_foreach (json_object_get(spec, "param"), index, param)
        (void)sscanf(json_string_value(param), "device = %7s", device);
    return strcmp(device, "cuda") == 0 || strcmp(device, "gpu") == 0;
}

bool check_reading(const json_t *spec, struct error *error) {
    return check_files(spec, "data", error) && check_formats(spec, error);
}

static bool check_building(const json_t *spec, struct error *error) {
    if (!check_files(spec, "valid", error) || !check_formats(spec, error))
        return false;
    if (has(spec, "valid-fraction") && has(spec, "valid-where"))
        return fail_usage(error, "give --valid-fraction or --valid-where, not both");
    if (has(spec, "features") && has(spec, "drop"))
        return fail_usage(error, "give --features or --drop, not both");
    size_t index;
    const json_t *param;
    json_array_foreach (json_object_get(spec, "param"), index, param) {
        const char *text = json_string_value(param), *equals = strchr(text, '=');
        if (equals == NULL || equals == text || equals[1] == '\0')
            return fail_usage(error, "-p %s: write KEY=VALUE, such as -p max_depth=8", text);
    }
    return true;
}

bool check_load(const json_t *spec, struct error *error) {
    return check_name(spec_name(spec), error) && check_files(spec, "data", error) &&
           check_building(spec, error);
}

bool check_unload(const json_t *spec, struct error *error) {
    return check_name(spec_name(spec), error);
}

static bool check_folds(const json_t *spec, struct error *error) {
    const char *mode = json_get_text(spec, "fold-mode");
    if (has(spec, "score-training") && has(spec, "folds"))
        return fail_usage(error, "--score-training cannot be combined with --folds");
    if (has(spec, "sample-negatives") && has(spec, "folds"))
        return fail_usage(error, "--sample-negatives cannot be combined with --folds, which would "
                                 "validate on the sample");
    const char *out = json_get_text(spec, "out-of-fold");
    if (out != NULL && !has(spec, "folds"))
        return fail_usage(error, "--out-of-fold needs --folds");
    if (out != NULL && output_form_of(out) != OUTPUT_CSV && output_form_of(out) != OUTPUT_PARQUET)
        return fail_usage(error, "--out-of-fold: the name must end in .csv or .parquet");
    if (mode == NULL)
        return true;
    if (!has(spec, "folds"))
        return fail_usage(error, "--fold-mode needs --folds");
    if (strcmp(mode, "stratified") == 0 && (has(spec, "fold-by") || has(spec, "group")))
        return fail_usage(
            error,
            "--fold-mode stratified deals single rows, so it cannot keep those of --%s together",
            has(spec, "group") ? "group" : "fold-by");
    if (strcmp(mode, "forward") == 0 && has(spec, "group") && !has(spec, "fold-by"))
        return fail_usage(error, "--fold-mode forward needs the queries' times: add --fold-by COL");
    return true;
}

/* What a dataset brings is checked when the scheduler has added it. */
static bool check_validated(const json_t *spec, const char *what, struct error *error) {
    return spec_dataset(spec) != NULL || has(spec, "valid") || has(spec, "valid-fraction") ||
           has(spec, "valid-where") || has(spec, "folds") ||
           fail_usage(error,
                      "%s needs rows to validate on: add --valid-fraction 0.2 or --folds 5, or "
                      "%s--valid DATA",
                      what, has(spec, "name") ? "load the dataset with " : "");
}

/* It is easily taken for the XGBoost parameter of a similar name. */
static bool check_code(const json_t *spec, const char *option, const char *parameter,
                       struct error *error) {
    const char *value = json_get_text(spec, option);
    return value == NULL ||
           (code_function_name(value) != NULL &&
            (strstr(value, ".so") != NULL || text_starts_with(value, PYTHON_CODE_FILE ":"))) ||
           fail_usage(
               error,
               "--%s %.200s: name a plug-in and its function, as in losses.so:focal; for one "
               "of XGBoost's own, write -p %s=%.200s",
               option, value, parameter, value);
}

static bool check_functions(const json_t *spec, struct error *error) {
    return check_code(spec, "objective", "objective", error) &&
           check_code(spec, "metric", "eval_metric", error) &&
           (has(spec, "metric") || !has(spec, "maximize") ||
            fail_usage(error,
                       "--maximize needs --metric; XGBoost's own metrics go by their names"));
}

bool check_train(const json_t *spec, struct error *error) {
    const char *model = json_get_text(spec, "model"), *dataset = spec_dataset(spec);
    bool is_alone = dataset != NULL && json_array_size(json_object_get(spec, "data")) == 1;
    if (!(is_alone ? check_name(dataset, error) : check_files(spec, "data", error)) ||
        !check_building(spec, error) || !check_folds(spec, error) ||
        !check_functions(spec, error) ||
        (has(spec, "early-stopping") && !check_validated(spec, "--early-stopping", error)))
        return false;
    if (has(spec, "sample-negatives") && has(spec, "balance"))
        return fail_usage(
            error, "give --sample-negatives, which keeps the true rate, or --balance, not both");
    if (has(spec, "fold-by") && !has(spec, "folds") && !has(spec, "name"))
        return fail_usage(error, "--fold-by needs --folds");
    if (model != NULL && !path_is_url(model) && !text_ends_with(model, ".ubj") &&
        !text_ends_with(model, ".json"))
        return fail_usage(error, "--model %s: the name must end in .ubj or .json", model);
    return true;
}

bool check_dry_run(const json_t *spec, struct error *error) {
    if (has(spec, "job-key"))
        return fail_usage(error,
                          "a check takes no --job-key, which training would then find in use");
    return check_files(spec, "data", error) && check_train(spec, error);
}

bool check_tune(const json_t *spec, struct error *error) {
    int64_t groups = json_get_int(spec, "parallel", 1),
            workers = json_get_int(spec, "workers", groups);
    if (has(spec, "steered"))
        return fail_usage(error, "a search takes no callbacks");
    if (groups > workers)
        return fail_usage(error, "--parallel %d needs a worker for each group, and --workers is %d",
                          (int)groups, (int)workers);
    json_t *trials = check_train(spec, error) ? search_trials(spec, error) : NULL;
    json_decref(trials);
    return trials != NULL && check_validated(spec, "tuning", error);
}

enum output_form output_form_of(const char *path) {
    static const struct {
        const char *suffix;
        enum output_form form;
    } forms[] = {{".csv", OUTPUT_CSV},     {".parquet", OUTPUT_PARQUET}, {".tsv", OUTPUT_UNKNOWN},
                 {".txt", OUTPUT_UNKNOWN}, {".json", OUTPUT_UNKNOWN},    {".xlsx", OUTPUT_UNKNOWN},
                 {".gz", OUTPUT_UNKNOWN},  {".zst", OUTPUT_UNKNOWN}};
    const char *end = url_query(path);
    if (frame_name(path) != NULL)
        return OUTPUT_PARQUET;
    for (size_t i = 0; i < sizeof(forms) / sizeof(*forms); i++) {
        size_t size = strlen(forms[i].suffix);
        if ((size_t)(end - path) >= size && strncasecmp(end - size, forms[i].suffix, size) == 0)
            return forms[i].form;
    }
    return OUTPUT_FOLDER;
}

static bool check_applying(const json_t *spec, struct error *error) {
    static const char *const known[] = {"device=cpu", "device=cuda", "device=gpu"};
    size_t index;
    const json_t *param;
    json_array_foreach (json_object_get(spec, "param"), index, param) {
        bool is_known = false;
        for (size_t i = 0; i < COUNT_OF(known); i++)
            is_known |= strcmp(json_string_value(param), known[i]) == 0;
        if (!is_known)
            return fail_usage(error,
                              "-p %s: a model is applied as it is, so only device=cuda or "
                              "device=cpu can be given",
                              json_string_value(param));
    }
    return check_reading(spec, error);
}

bool check_predict(const json_t *spec, struct error *error) {
    const json_t *keep = json_object_get(spec, "keep");
    if (has(spec, "margin") + has(spec, "contributions") + has(spec, "leaf") > 1)
        return fail_usage(error, "give only one of --margin, --contributions and --leaf");
    if (has(spec, "reasons") && (has(spec, "contributions") || has(spec, "leaf")))
        return fail_usage(error,
                          "--reasons goes with a score, and not with --contributions or --leaf");
    if (output_form_of(json_get_text(spec, "out")) == OUTPUT_UNKNOWN)
        return fail_usage(error, "--out: a file's name must end in .csv or .parquet");
    if (frame_name(json_get_text(spec, "out")) != NULL && has(spec, "job-key"))
        return fail_usage(error, "--job-key needs --out, as predictions in a frame are not kept");
    for (size_t i = 0; i < json_array_size(keep); i++)
        for (size_t other = 0; other < i; other++)
            if (json_equal(json_array_get(keep, i), json_array_get(keep, other)))
                return fail_usage(error, "--keep names \"%s\" twice",
                                  json_string_value(json_array_get(keep, i)));
    return check_applying(spec, error);
}

bool check_evaluate(const json_t *spec, struct error *error) {
    requirement_list requirements = {0};
    bool ok = requirements_read(spec, &requirements, error);
    requirements_free(&requirements);
    return ok && check_applying(spec, error);
}

bool check_generate(const json_t *spec, struct error *error) {
    if (json_get_int(spec, "partitions", 1) > json_get_int(spec, "rows", 1))
        return fail_usage(error, "--partitions is more than --rows");
    return true;
}
