#include "worker/score/scorer.h"

#include "worker/table/text/types.h"

#include <float.h>
#include <math.h>

static void warn(struct scorer *scorer, const char *warning) {
    json_object_set_new(scorer->warnings, warning, json_true());
}

bool scorer_open(struct scorer *scorer, struct bytes model, const json_t *spec,
                 struct error *error) {
    *scorer = (struct scorer){.spec = spec, .unseen = json_object(), .warnings = json_object()};
    json_t *config = NULL;
    if (!model_load(model, &scorer->booster, error) ||
        !xgb_ok(XGBoosterSetParam(scorer->booster, "nthread", "1"), error) ||
        !model_read_schema(scorer->booster, &scorer->schema, error) ||
        (scorer->objective = model_objective(scorer->booster, error)) == NULL ||
        (config = xgb_config(scorer->booster, error)) == NULL)
        return false;
    const char *kind = json_get_text(
        json_object_get(json_object_get(config, "learner"), "gradient_booster"), "name");
    scorer->is_linear = kind != NULL && strcmp(kind, "gblinear") == 0;
    json_decref(config);
    roles_init(&scorer->roles, spec, &scorer->schema);
    struct scores margins;
    if (!scorer_probe(scorer, SCORE_MARGIN, &margins, error))
        return false;
    scorer->groups = margins.per_row;
    size_t given = roles_count(&scorer->roles, ROLE_MARGIN);
    if (given == 0 && scorer->schema.margins != NULL)
        warn(scorer, "the model was trained with --base-margin; without that flag here, its "
                     "predictions lack that part");
    return given == 0 || given == scorer->groups ||
           fail_usage(error, "--base-margin needs %zu column%s, one for each output",
                      scorer->groups, plural(scorer->groups));
}

void scorer_free(struct scorer *scorer) {
    if (scorer->booster != NULL)
        XGBoosterFree(scorer->booster);
    roles_free(&scorer->roles);
    schema_free(&scorer->schema);
    free(scorer->objective);
    json_decref(scorer->unseen);
    json_decref(scorer->warnings);
    array_free(&scorer->by_column);
    array_free(&scorer->by_row);
    array_free(&scorer->margins);
    array_free(&scorer->values);
    array_free(&scorer->starts);
    array_free(&scorer->indices);
}

static bool wants(const void *context, const char *name) {
    const struct scorer_set *scorers = context;
    for (size_t i = 0; i < scorers->count; i++) {
        const struct scorer *scorer = &scorers->items[i];
        enum role role = role_of(&scorer->roles, name);
        bool is_target = role != ROLE_FEATURE && role != ROLE_MARGIN && role != ROLE_UNUSED;
        if (role != ROLE_UNUSED && (!is_target || scorers->wants_labels))
            return true;
    }
    return false;
}

struct read_options scorer_options(const struct scorer_set *scorers) {
    json_t *spec = json_deep_copy(scorers->items->spec), *types = json_object(),
           *words = json_array();
    for (size_t i = 0; i < scorers->count; i++) {
        const struct scorer *scorer = &scorers->items[i];
        json_object_update_missing_new(types, types_for_schema(&scorer->schema));
        if (json_is_string(json_array_get(scorer->schema.classes, 0)))
            json_object_set_new(types, scorer->roles.info.items[0].name, json_string("text"));
        /* A reader must know the words that stand among numbers; each scorer applies the rest. */
        for (size_t m = 0; m < json_array_size(scorer->schema.missing); m++) {
            json_t *marker = json_array_get(scorer->schema.missing, m);
            if (scorers->count == 1 || !text_to_number(json_string_value(marker), &(double){0}))
                json_array_append(words, marker);
        }
    }
    json_object_update_missing_new(spec, json_pack("{so}", "missing", words));
    return (struct read_options){spec, types, wants, scorers,
                                 .verbatim = json_object_get(spec, "keep")};
}

void scorer_options_free(struct read_options *options) {
    json_decref((json_t *)options->spec);
    json_decref((json_t *)options->types);
}

/* The number in a name such as "f12", or SIZE_MAX. */
static size_t feature_number(const char *name) {
    int64_t number;
    bool is_numbered =
        name[0] == 'f' && name[1] >= '0' && name[1] <= '9' && text_to_integer(name + 1, &number);
    return is_numbered ? (size_t)number : SIZE_MAX;
}

/* For a model whose features have no names: f0, f1 and so on, or else the columns in their order.
 */
static bool match_numbered(struct scorer *scorer, const struct batch *batch,
                           const struct column **columns, struct error *error) {
    size_t width = scorer->schema.width, numbered = 0, others = 0;
    for (size_t i = 0; i < batch->column_count; i++) {
        size_t number = feature_number(batch->columns[i].field.name);
        numbered += number < width;
        if (number < width)
            columns[number] = &batch->columns[i];
    }
    if (scorer->schema.sparse && !json_has_text(json_object_get(scorer->spec, "missing"), "0"))
        warn(scorer, "the model was trained on LIBSVM rows, where an absent value is missing; if "
                     "the zeros of this table stand for those, add --missing 0");
    /* LIBSVM indices often start at 1. */
    if (numbered == width || (scorer->schema.sparse && columns[0] == NULL && numbered + 1 == width))
        return true;
    for (size_t i = 0; i < batch->column_count; i++) {
        const char *name = batch->columns[i].field.name;
        if (role_of(&scorer->roles, name) != ROLE_FEATURE ||
            json_has_text(json_object_get(scorer->spec, "keep"), name))
            continue;
        if (others < width)
            columns[others] = &batch->columns[i];
        others++;
    }
    warn(scorer, "the model has no feature names, so the columns are taken in their order");
    return others == width ||
           fail(error,
                "the model has no feature names, so it needs the columns f0 to f%zu, or just %zu "
                "columns besides those of --keep and the label; the data has %zu",
                width - 1, width, others) ||
           batch_fail_at(batch, picked(batch->picks, 0), error);
}

static bool match_named(const struct scorer *scorer, const struct batch *batch,
                        const struct column **columns, struct error *error) {
    for (size_t i = 0; i < batch->column_count; i++) {
        uint32_t index =
            dictionary_find(&scorer->roles.features, bytes_of_text(batch->columns[i].field.name));
        if (index != NO_CODE)
            columns[index] = &batch->columns[i];
    }
    for (size_t i = 0; i < scorer->schema.width; i++)
        if (columns[i] == NULL)
            return batch_fail_absent(batch, scorer->schema.features.items[i].name, error);
    return true;
}

static bool read_feature(struct scorer *scorer, const struct batch *batch, struct picks picks,
                         size_t index, const struct column *column, float *out,
                         struct error *error) {
    const struct column absent = {field_make("", "n")};
    if (column == NULL)
        column = &absent;
    const struct feature plain = {(char *)column->field.name, KIND_REAL};
    const struct feature *feature =
        scorer->schema.features.count > 0 ? &scorer->schema.features.items[index] : &plain;
    uint64_t unseen = 0;
    if (!feature_read(feature, column, picks, &scorer->roles.markers, out, &unseen, error))
        return batch_fail_at(batch, picked(picks, 0), error);
    if (unseen > 0)
        json_object_set_new(
            scorer->unseen, feature->name,
            json_integer(json_get_int(scorer->unseen, feature->name, 0) + (json_int_t)unseen));
    return true;
}

/* XGBoost's matrices refuse infinity, and no split tells it from the largest number. */
static float finite_or_nan(float value) {
    return value > FLT_MAX ? FLT_MAX : value < -FLT_MAX ? -FLT_MAX : value;
}

static bool gather_dense(struct scorer *scorer, const struct batch *batch, struct picks picks,
                         struct error *error) {
    enum { TILE_ROWS = 16 };
    size_t width = scorer->schema.width, rows = picks.count;
    const struct column **columns = xcalloc(width, sizeof(*columns));
    float *by_column = array_reserve(&scorer->by_column, width * rows);
    float *by_row = array_reserve(&scorer->by_row, width * rows);
    bool ok = scorer->schema.features.count > 0 ? match_named(scorer, batch, columns, error)
                                                : match_numbered(scorer, batch, columns, error);
    for (size_t i = 0; ok && i < width; i++)
        ok = read_feature(scorer, batch, picks, i, columns[i], by_column + i * rows, error);
    free(columns);
    for (size_t first = 0; ok && first < rows; first += TILE_ROWS)
        for (size_t i = 0; i < width; i++)
            for (size_t row = first; row < first + TILE_ROWS && row < rows; row++)
                by_row[row * width + i] = finite_or_nan(by_column[i * rows + row]);
    return ok;
}

static bool gather_sparse(struct scorer *scorer, const struct batch *batch, struct picks picks,
                          struct error *error) {
    const struct sparse_rows *sparse = &batch->sparse;
    for (size_t i = 0; i < scorer->schema.features.count; i++)
        if (feature_number(scorer->schema.features.items[i].name) != i)
            return fail(error,
                        "the model takes named columns, such as \"%s\", but these rows are sparse",
                        scorer->schema.features.items[i].name) ||
                   batch_fail_at(batch, picked(picks, 0), error);
    if (scorer->schema.labels != NULL && !scorer->schema.sparse &&
        !json_has_text(scorer->schema.missing, "0"))
        warn(scorer, "the model was trained on a table, where 0 is a value, but what these LIBSVM "
                     "rows leave out is missing");
    scorer->starts.count = scorer->indices.count = scorer->values.count = 0;
    array_push(&scorer->starts, 0);
    for (size_t i = 0; i < picks.count; i++) {
        size_t row = picked(picks, i);
        for (size_t at = sparse->starts[row]; at < sparse->starts[row + 1]; at++) {
            /* No tree asks about a feature that training did not see. */
            bool is_used = sparse->indices[at] < scorer->schema.width;
            array_each (marker, &scorer->roles.markers.numbers)
                is_used &= sparse->values[at] != (float)*marker;
            if (is_used) {
                array_push(&scorer->indices, sparse->indices[at]);
                array_push(&scorer->values, finite_or_nan(sparse->values[at]));
            }
        }
        array_push(&scorer->starts, scorer->indices.count);
    }
    return true;
}

static bool gather_margins(struct scorer *scorer, const struct batch *batch, struct picks picks,
                           struct error *error) {
    size_t count = roles_count(&scorer->roles, ROLE_MARGIN),
           first = roles_first(&scorer->roles, ROLE_MARGIN);
    scorer->margins.count = count * picks.count;
    array_reserve(&scorer->margins, scorer->margins.count + 1);
    for (size_t i = 0; i < count; i++) {
        const char *name = scorer->roles.info.items[first + i].name;
        const struct column *column = batch_column(batch, name);
        if (column == NULL)
            return batch_fail_absent(batch, name, error);
        for (size_t row = 0; row < picks.count; row++) {
            float margin = scorer->margins.items[row * count + i] =
                (float)column_number(column, picked(picks, row));
            if (!isfinite(margin))
                return fail(error, "column \"%s\": the margin is not a number", name) ||
                       batch_fail_at(batch, picked(picks, row), error);
        }
    }
    return true;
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
    return (is_sparse ? gather_sparse : gather_dense)(scorer, batch, picks, error) &&
           gather_margins(scorer, batch, picks, error) &&
           predict(scorer, is_sparse, picks.count, type, out, error);
}

bool scorer_probe(struct scorer *scorer, enum score_type type, struct scores *out,
                  struct error *error) {
    scorer->starts.count = scorer->indices.count = scorer->margins.count = 0;
    array_push(&scorer->starts, 0);
    array_push(&scorer->starts, 0);
    return predict(scorer, true, 1, type, out, error);
}
