#include "proto/job_options.h"

#include "common/conditions.h"
#include "common/text.h"
#include "common/url.h"
#include "proto/search.h"

#include <stdio.h>
#include <string.h>

#define LIST (OPTION_REPEATS | OPTION_COMMAS)

/* What to read, for every kind that reads tables. */
static const struct flag reading[] = {
    {"data", "DATA", "files, folders, globs or URLs; for train and tune, also @NAME", OPTION_PATH,
     OPTION_REQUIRED | OPTION_REPEATS | OPTION_OPERAND},
    {"missing", "TEXT", "a value that means missing, such as ? or -999", OPTION_TEXT,
     OPTION_REPEATS},
    {"where", "TEST", "read only these rows, as in \"day >= 2026-01-01 and country = NO\"",
     OPTION_TEXT},
    {"separator", "CHAR", "of CSV fields; \\t for a tab (default: as the file shows)", OPTION_TEXT},
    {"encoding", "NAME", "of text files, such as windows-1252 (default: UTF-8)", OPTION_TEXT},
    {"no-header", NULL, "CSV files start with data; call the columns f0, f1 and so on",
     OPTION_SWITCH},
    {"decimal", "MARK", "what the mark in 1,234 or 1.234 is, where a file leaves it open",
     OPTION_TEXT, .choices = "point|comma"},
    {"date-order", "ORDER", "what 01/02/2026 is, where a file leaves it open", OPTION_TEXT,
     .choices = "dmy|mdy"},
    {0},
};

/* What is to be learnt from each row. */
static const struct flag targets[] = {
    {"label", "COL", "the column to predict; several for several targets", OPTION_TEXT, LIST},
    {"label-upper", "COL", "for survival:aft, the upper bound; --label is then the lower",
     OPTION_TEXT},
    {"weight", "COL", "the column of row weights", OPTION_TEXT},
    {"group", "COL", "for ranking, the column of query ids", OPTION_TEXT},
    {"base-margin", "COL", "the column of starting margins; one for each output", OPTION_TEXT,
     LIST},
    {"drop-bad-rows", NULL, "drop and count malformed rows, and those without a label",
     OPTION_SWITCH},
    {0},
};

static const struct flag features[] = {
    {"features", "A,B", "use only these columns", OPTION_TEXT, LIST},
    {"drop", "A,B", "leave out these columns", OPTION_TEXT, LIST},
    {"categorical", "A,B", "treat these columns of whole numbers as categories", OPTION_TEXT, LIST},
    {"max-categories", "N", "refuse a column with more categories", OPTION_INTEGER, 0, "10000", 1,
     1 << 24},
    {0},
};

static const struct flag validating[] = {
    {"valid", "DATA", "a validation set; the last decides early stopping", OPTION_PATH,
     OPTION_REPEATS},
    {"valid-fraction", "F", "hold out this share of the rows for validation", OPTION_NUMBER, 0,
     NULL, 0.0001, 0.9},
    {"valid-where", "TEST", "hold out these rows for validation, as in \"day >= 2026-03-01\"",
     OPTION_TEXT},
    {0},
};

/* What a dataset is built for, and each job on it may change. */
static const struct flag building[] = {
    {"param", "KEY=VALUE", "an XGBoost parameter", OPTION_TEXT, OPTION_REPEATS, .letter = 'p'},
    {"cuts", "HOW", "take bin edges from a sample, or from XGBoost's sketch of all rows",
     OPTION_TEXT, 0, "sampled", .choices = "sampled|exact"},
    {"fold-by", "COL", "for --folds, the column of groups that stay together, or of times",
     OPTION_TEXT},
    {"attempts", "N", "give up when so many attempts in a row lose a worker before a checkpoint",
     OPTION_INTEGER, 0, "5", 1, 1000},
    {0},
};

static const struct flag training[] = {
    {"model", "OUT", "where to write the model: a .ubj or .json file", OPTION_DOWNLOAD},
    {"rounds", "N", "boosting rounds", OPTION_INTEGER, 0, "100", 1, 1e7},
    {"positive", "CLASS", "the positive class (default: the second in order)", OPTION_TEXT},
    {"balance", NULL, "weigh rows so that all classes count equally", OPTION_SWITCH},
    {"early-stopping", "N", "stop after N rounds without a better validation score", OPTION_INTEGER,
     0, NULL, 1, 1e7},
    {"folds", "K", "cross-validate on so many folds", OPTION_INTEGER, 0, NULL, 2, 100},
    {"fold-mode", "HOW", "deal rows at random, evenly by class, or forward in time", OPTION_TEXT,
     .choices = "random|stratified|forward"},
    {0},
};

static const struct flag continuing[] = {
    {"score-training", NULL, "also score the training rows each round, to compare the curves",
     OPTION_SWITCH},
    {"init", "MODEL", "add rounds to this model", OPTION_UPLOAD},
    {"checkpoint", "PATH", "also keep checkpoints in this folder or bucket, and resume from there",
     OPTION_PATH},
    {0},
};

static const struct flag searching[] = {
    {"search", "KEY=VALUES", "a parameter to vary: A,B,C or LOW..HIGH or LOW..HIGH:log",
     OPTION_TEXT, OPTION_REQUIRED | OPTION_REPEATS},
    {"trials", "N", "draw so many at random (default: the whole grid; with a range, 20)",
     OPTION_INTEGER, 0, NULL, 1, SEARCH_TRIALS_MAX},
    {"seed", "N", "the same seed draws the same trials", OPTION_INTEGER, 0, "0", 0, 1e15},
    {"halving", NULL, "drop the poorer trials after a few rounds", OPTION_SWITCH},
    {0},
};

static const struct flag naming[] = {
    {"name", "NAME", "what later jobs call the dataset, as @NAME", OPTION_TEXT, OPTION_REQUIRED},
    {0},
};

static const struct flag unloading[] = {
    {"name", "NAME", "the dataset, as `copse status` shows it", OPTION_TEXT,
     OPTION_REQUIRED | OPTION_OPERAND},
    {0},
};

static const struct flag predicting[] = {
    {"model", "MODEL", "an XGBoost model, from Copse or from elsewhere", OPTION_UPLOAD,
     OPTION_REQUIRED},
    {"out", "PATH", "a .csv or .parquet file, or an empty folder for Parquet files", OPTION_PATH,
     OPTION_REQUIRED},
    {"keep", "A,B", "copy these columns into the output", OPTION_TEXT, LIST},
    {"margin", NULL, "give raw margins", OPTION_SWITCH},
    {"contributions", NULL, "give each feature's SHAP contribution to the margin", OPTION_SWITCH},
    {"leaf", NULL, "give the leaf that each tree reaches", OPTION_SWITCH},
    {"base-margin", "COL", "the column of starting margins, if the model was trained with one",
     OPTION_TEXT, LIST},
    {0},
};

static const struct flag evaluating[] = {
    {"model", "MODEL", "an XGBoost model; several are shown side by side", OPTION_UPLOAD,
     OPTION_REQUIRED | OPTION_REPEATS},
    {"metric", "A,B", "XGBoost's metrics (default: the usual ones for the objective)", OPTION_TEXT,
     LIST},
    {0},
};

static const struct flag generating[] = {
    {"out", "OUT", "the folder to write", OPTION_PATH, OPTION_REQUIRED | OPTION_OPERAND},
    {"rows", "N", "rows in all", OPTION_INTEGER, OPTION_REQUIRED, NULL, 1, 1e13},
    {"features", "N", "columns besides the label", OPTION_INTEGER, OPTION_REQUIRED, NULL, 1, 1e5},
    {"partitions", "N", "files (default: at least 8, of up to 64 MiB)", OPTION_INTEGER, 0, NULL, 1,
     1e6},
    {"seed", "N", "the same seed gives the same bytes", OPTION_INTEGER, 0, "0", 0, 1e15},
    {0},
};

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
    size_t length = path == NULL ? 0 : strstr(path, "://") ? strcspn(path, "?") : strlen(path);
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

static bool check_files(const json_t *spec, const char *option, struct error *error) {
    size_t i;
    const json_t *value;
    json_array_foreach (json_object_get(spec, option), i, value) {
        const char *path = json_string_value(value);
        if (path[0] == '@')
            return fail_usage(error,
                              "%s: a dataset can only be the whole DATA of train or tune; for a "
                              "file of that name, write ./%s",
                              path, path);
    }
    return true;
}

static bool check_formats(const json_t *spec, struct error *error) {
    const char *separator = json_get_text(spec, "separator");
    bool is_tab =
        separator != NULL && (strcmp(separator, "\\t") == 0 || strcmp(separator, "tab") == 0);
    if (separator != NULL && !is_tab &&
        (strlen(separator) != 1 || strchr("\"\r\n", *separator) != NULL))
        return fail_usage(error, "--separator \"%s\": give one character, or \\t for a tab",
                          separator);
    struct conditions conditions = {0};
    bool ok =
        conditions_parse("where", json_get_text(spec, "where"), &conditions, error) &&
        conditions_parse("valid-where", json_get_text(spec, "valid-where"), &conditions, error);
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

static bool check_reading(const json_t *spec, struct error *error) {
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

static bool check_load(const json_t *spec, struct error *error) {
    return check_name(spec_name(spec), error) && check_files(spec, "data", error) &&
           check_building(spec, error);
}

static bool check_unload(const json_t *spec, struct error *error) {
    return check_name(spec_name(spec), error);
}

static bool check_folds(const json_t *spec, struct error *error) {
    const char *mode = json_get_text(spec, "fold-mode");
    if (has(spec, "score-training") && has(spec, "folds"))
        return fail_usage(error, "--score-training cannot be combined with --folds");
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

static bool check_train(const json_t *spec, struct error *error) {
    const char *model = json_get_text(spec, "model"), *dataset = spec_dataset(spec);
    bool is_alone = dataset != NULL && json_array_size(json_object_get(spec, "data")) == 1;
    if (!(is_alone ? check_name(dataset, error) : check_files(spec, "data", error)) ||
        !check_building(spec, error) || !check_folds(spec, error) ||
        (has(spec, "early-stopping") && !check_validated(spec, "--early-stopping", error)))
        return false;
    if (has(spec, "fold-by") && !has(spec, "folds") && !has(spec, "name"))
        return fail_usage(error, "--fold-by needs --folds");
    if (model != NULL && strstr(model, "://") == NULL && !text_ends_with(model, ".ubj") &&
        !text_ends_with(model, ".json"))
        return fail_usage(error, "--model %s: the name must end in .ubj or .json", model);
    return true;
}

static bool check_tune(const json_t *spec, struct error *error) {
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
    for (size_t i = 0; i < sizeof(forms) / sizeof(*forms); i++) {
        size_t size = strlen(forms[i].suffix);
        if ((size_t)(end - path) >= size && strncasecmp(end - size, forms[i].suffix, size) == 0)
            return forms[i].form;
    }
    return OUTPUT_FOLDER;
}

static bool check_predict(const json_t *spec, struct error *error) {
    const json_t *keep = json_object_get(spec, "keep");
    if (has(spec, "margin") + has(spec, "contributions") + has(spec, "leaf") > 1)
        return fail_usage(error, "give only one of --margin, --contributions and --leaf");
    if (output_form_of(json_get_text(spec, "out")) == OUTPUT_UNKNOWN)
        return fail_usage(error, "--out: a file's name must end in .csv or .parquet");
    for (size_t i = 0; i < json_array_size(keep); i++)
        for (size_t other = 0; other < i; other++)
            if (json_equal(json_array_get(keep, i), json_array_get(keep, other)))
                return fail_usage(error, "--keep names \"%s\" twice",
                                  json_string_value(json_array_get(keep, i)));
    return check_reading(spec, error);
}

static bool check_generate(const json_t *spec, struct error *error) {
    if (json_get_int(spec, "partitions", 1) > json_get_int(spec, "rows", 1))
        return fail_usage(error, "--partitions is more than --rows");
    return true;
}

#define GROUPS(...) ((const struct flag *const[]){__VA_ARGS__, NULL})

const flag_groups dataset_fixed_options = GROUPS(reading, targets, features, validating);

const struct job_schema job_schemas[] = {
    {"train", "Train an XGBoost model",
     GROUPS(reading, targets, features, training, building, validating, continuing), check_train},
    {"tune", "Search for the best parameters, and train a model with them",
     GROUPS(reading, targets, features, searching, training, building, validating), check_tune},
    {"load", "Keep data ready on the workers, for later jobs to use as @NAME",
     GROUPS(reading, naming, targets, features, building, validating), check_load},
    {"unload", "Free a dataset", GROUPS(unloading), check_unload},
    {"predict", "Score data with a model", GROUPS(reading, predicting), check_predict},
    {"evaluate", "Compare models by their metrics on the same data",
     GROUPS(reading, targets, evaluating), check_reading},
    {"inspect", "Show how training would read the data, and what would stop it",
     GROUPS(reading, targets, features), check_reading},
    {"generate", "Write a classification data set as Parquet", GROUPS(generating), check_generate},
    {0},
};
