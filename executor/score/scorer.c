#include "executor/score/scorer.h"

#include "executor/score/inputs.h"

#include <stdarg.h>

void scorer_warn(struct scorer *scorer, const char *format, ...) {
    char text[ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    json_object_set_new(scorer->warnings, text, json_true());
}

/* Python's early stopping notes the best round, and keeps the rounds after it. */
static bool choose_rounds(struct scorer *scorer, struct error *error) {
    const char *noted;
    int found, rounds;
    int64_t best;
    if (!xgb_ok(XGBoosterGetAttr(scorer->booster, "best_iteration", &noted, &found), error) ||
        !xgb_ok(XGBoosterBoostedRounds(scorer->booster, &rounds), error))
        return false;
    if (!found || !text_to_integer(noted, &best) || best < 0 || best + 1 >= rounds)
        return true;
    if (!json_get_bool(scorer->spec, "best-round")) {
        scorer_warn(scorer,
                    "the model has rounds after its best, and all %d are used, as by Python's "
                    "Booster; --best-round uses the first %d",
                    rounds, (int)best + 1);
        return true;
    }
    BoosterHandle sliced;
    if (!xgb_ok(XGBoosterSlice(scorer->booster, 0, (int)best + 1, 1, &sliced), error))
        return fail_in(error, "--best-round");
    XGBoosterFree(scorer->booster);
    scorer->booster = sliced;
    return true;
}

/* Which end features a model without names splits on shows how its indices were counted. */
static bool find_used_ends(struct scorer *scorer, struct error *error) {
    bst_ulong count, dimensions;
    const bst_ulong *shape;
    const char **names;
    const float *scores;
    if (!xgb_ok(XGBoosterFeatureScore(scorer->booster, "{\"importance_type\":\"weight\"}", &count,
                                      &names, &dimensions, &shape, &scores),
                error))
        return false;
    for (size_t i = 0; i < count; i++) {
        scorer->uses_first |= invented_name_number(names[i]) == 0;
        scorer->uses_last |= invented_name_number(names[i]) == scorer->schema.width - 1;
    }
    return true;
}

static void prepare_inputs(struct scorer *scorer) {
    const struct schema *schema = &scorer->schema;
    roles_init(&scorer->roles, scorer->spec, schema);
    scorer->matching = (struct matching){.schema = schema,
                                         .roles = &scorer->roles,
                                         .skips_feature_0 = schema->sparse && !scorer->uses_first &&
                                                            schema->width > 1,
                                         .warnings = scorer->warnings};
    scorer->label = feature_of_classes(schema->classes);
    scorer->class_finder.feature = &scorer->label;
    array_each (feature, &schema->features) {
        array_push(&scorer->finders, (struct category_finder){feature});
        if (feature->lacks_categories)
            scorer_warn(scorer, "column \"%s\": " LACKING_CATEGORIES_WARNING, feature->name);
    }
    if (schema->takes_unnamed_codes)
        scorer_warn(scorer, LACKING_CATEGORIES_WARNING);
}

void scorer_adopt_labels(struct scorer *scorer, json_t *labels, json_t *classes) {
    scorer->schema.labels = json_incref(labels);
    scorer->schema.classes = json_incref(classes);
    roles_free(&scorer->roles);
    roles_init(&scorer->roles, scorer->spec, &scorer->schema);
    feature_free(&scorer->label);
    scorer->label = feature_of_classes(classes);
}

bool scorer_open(struct scorer *scorer, struct bytes model, const json_t *spec,
                 struct error *error) {
    *scorer = (struct scorer){.spec = spec,
                              .unseen = json_object(),
                              .warnings = json_object(),
                              .withdrawn = json_object()};
    json_t *config = NULL;
    if (!model_load(model, &scorer->booster, error) ||
        !model_read_schema(scorer->booster, &scorer->schema, error) ||
        !choose_rounds(scorer, error) ||
        !xgb_ok(XGBoosterSetParam(scorer->booster, "nthread", "1"), error) ||
        !find_used_ends(scorer, error) ||
        (scorer->objective = model_objective(scorer->booster, error)) == NULL ||
        (config = xgb_config(scorer->booster, error)) == NULL)
        return false;
    const char *kind = json_get_text(
        json_object_get(json_object_get(config, "learner"), "gradient_booster"), "name");
    scorer->is_linear = kind != NULL && strcmp(kind, "gblinear") == 0;
    json_decref(config);
    prepare_inputs(scorer);
    struct scores margins;
    if (!scorer_probe(scorer, SCORE_MARGIN, &margins, error))
        return false;
    scorer->groups = margins.per_row;
    size_t given = roles_count(&scorer->roles, ROLE_MARGIN);
    if (given == 0 && scorer->schema.margins != NULL)
        scorer_warn(scorer, "the model was trained with --base-margin; without that flag here, its "
                            "predictions lack that part");
    return given == 0 || given == scorer->groups ||
           fail_usage(error, "--base-margin needs %zu column%s, one for each output",
                      scorer->groups, plural(scorer->groups));
}

void scorer_free(struct scorer *scorer) {
    if (scorer->booster != NULL)
        XGBoosterFree(scorer->booster);
    matching_free(&scorer->matching);
    array_each (finder, &scorer->finders)
        category_finder_free(finder);
    array_free(&scorer->finders);
    category_finder_free(&scorer->class_finder);
    feature_free(&scorer->label);
    roles_free(&scorer->roles);
    schema_free(&scorer->schema);
    free(scorer->objective);
    json_decref(scorer->unseen);
    json_decref(scorer->warnings);
    json_decref(scorer->withdrawn);
    array_free(&scorer->by_column);
    array_free(&scorer->by_row);
    array_free(&scorer->margins);
    array_free(&scorer->values);
    array_free(&scorer->starts);
    array_free(&scorer->indices);
}

static bool predict(struct scorer *scorer, bool is_sparse, size_t rows, enum score_type type,
                    struct scores *out, struct error *error) {
    char config[160];
    snprintf(config, sizeof(config),
             "{\"type\":%d,\"training\":false,\"iteration_begin\":0,\"iteration_end\":0,"
             "\"strict_shape\":true,\"missing\":NaN,\"nthread\":1}",
             type);
    size_t width = scorer->schema.width;
    struct xgb_array dense = xgb_array(scorer->by_row.items, "<f4", rows, width);
    const bst_ulong *shape = NULL;
    bst_ulong dimensions = 0;
    DMatrixHandle matrix = NULL;
    int status;
    if (!is_sparse && type <= SCORE_MARGIN && !scorer->is_linear && scorer->margins.count == 0) {
        status = XGBoosterPredictFromDense(scorer->booster, dense.text, config, NULL, &shape,
                                           &dimensions, &out->values);
    } else {
        size_t entries = scorer->indices.count;
        status =
            is_sparse
                ? XGDMatrixCreateFromCSR(xgb_array(scorer->starts.items, "<u8", rows + 1, 0).text,
                                         xgb_array(scorer->indices.items, "<u4", entries, 0).text,
                                         xgb_array(scorer->values.items, "<f4", entries, 0).text,
                                         width, config, &matrix)
                : XGDMatrixCreateFromDense(dense.text, config, &matrix);
        if (status == 0 && scorer->margins.count > 0)
            status = XGDMatrixSetInfoFromInterface(
                matrix, "base_margin",
                xgb_array(scorer->margins.items, "<f4", rows, scorer->groups).text);
        if (status == 0)
            status = XGBoosterPredictFromDMatrix(scorer->booster, matrix, config, &shape,
                                                 &dimensions, &out->values);
    }
    bool ok = xgb_ok(status, error);
    out->per_row = 1;
    for (size_t i = 1; ok && i < dimensions; i++)
        out->per_row *= shape[i];
    if (matrix != NULL)
        XGDMatrixFree(matrix);
    return ok;
}

bool scorer_run(struct scorer *scorer, const struct batch *batch, struct picks picks,
                enum score_type type, struct scores *out, struct error *error) {
    bool is_sparse = batch->sparse.starts != NULL;
    return (is_sparse ? inputs_gather_sparse : inputs_gather_dense)(scorer, batch, picks, error) &&
           inputs_gather_margins(scorer, batch, picks, error) &&
           predict(scorer, is_sparse, picks.count, type, out, error);
}

bool scorer_probe(struct scorer *scorer, enum score_type type, struct scores *out,
                  struct error *error) {
    scorer->starts.count = scorer->indices.count = scorer->margins.count = 0;
    array_push(&scorer->starts, 0);
    array_push(&scorer->starts, 0);
    return predict(scorer, true, 1, type, out, error);
}
