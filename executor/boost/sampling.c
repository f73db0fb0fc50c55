#include "executor/boost/sampling.h"

#include "executor/boost/intercept.h"

#include <math.h>

static double share_of(const json_t *spec) {
    return json_get_number(spec, "sample-negatives", 1);
}

static double count_positives(const struct column_summary *label, const json_t *classes,
                              double rows) {
    const json_t *positive = json_array_get(classes, 1);
    if (label->counts.count == 0) {
        double negative = class_number(json_array_get(classes, 0));
        return (label->sum - rows * negative) / (class_number(positive) - negative);
    }
    char *name = class_name(positive);
    uint32_t code = dictionary_find(&label->names, bytes_of_text(name));
    free(name);
    return code != NO_CODE ? (double)label->counts.items[code] : 0;
}

double sampling_kept_share(const json_t *spec, const struct summary *train,
                           const struct schema *schema) {
    if (share_of(spec) == 1)
        return 1;
    const struct column_summary *label =
        summary_find(train, json_string_value(json_array_get(schema->labels, 0)));
    double positives =
        count_positives(label, schema->classes, (double)train->rows) / (double)train->rows;
    return positives + (1 - positives) * share_of(spec);
}

/* XGBoost writes it as a list of one. */
static double read_base_score(const char *text) {
    return text != NULL ? strtod(text + (*text == '['), NULL) : 0.5;
}

bool sampling_settle_intercept(const json_t *spec, const struct row_info *info, json_t *params,
                               struct error *error) {
    if (json_object_get(params, "base_score") != NULL)
        return true;
    if (!intercept_settle(info, params, error))
        return false;
    double sampled = read_base_score(json_get_text(params, "base_score"));
    if (sampled <= 0 || sampled >= 1)
        return fail_usage(error, "--sample-negatives leaves rows of only one class; raise it");
    double positives = sampled * share_of(spec);
    json_object_set_new(params, "base_score",
                        json_sprintf("[%.9g]", positives / (positives + 1 - sampled)));
    return true;
}

bool sampling_raise_margins(const json_t *spec, BoosterHandle booster, DMatrixHandle matrix,
                            struct error *error) {
    if (share_of(spec) == 1)
        return true;
    json_t *config = xgb_config(booster, error);
    const json_t *model =
        json_object_get(json_object_get(config, "learner"), "learner_model_param");
    double base = read_base_score(json_get_text(model, "base_score"));
    bst_ulong rows = 0, given_count = 0;
    const float *given;
    bool ok = config != NULL && xgb_ok(XGDMatrixNumRow(matrix, &rows), error) &&
              xgb_ok(XGDMatrixGetFloatInfo(matrix, "base_margin", &given_count, &given), error);
    json_decref(config);
    /* Any margin replaces the model's base score. */
    double intercept = log(base / (1 - base)), raised = -log(share_of(spec));
    float *margins = xcalloc(rows + 1, sizeof(float));
    for (size_t row = 0; ok && row < rows; row++)
        margins[row] = (float)((given_count > 0 ? given[row] : intercept) + raised);
    ok = ok && xgb_set_info(matrix, "base_margin", margins, "<f4", rows, 1, error);
    free(margins);
    return ok;
}
