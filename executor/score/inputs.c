#include "executor/score/inputs.h"

#include "executor/table/text/converter.h"

#include <float.h>
#include <math.h>

#define NO_INDEX_0_WARNING                                                                         \
    "no row has index 0, which the model uses; if its training counted indices from 1, as Spark "  \
    "and scikit-learn do, every feature is shifted"
#define NO_LAST_INDEX_WARNING                                                                      \
    "rows have index 0, which the model does not use, and none has the model's last; if its "      \
    "training data counted indices from 1, every feature is shifted"

struct feature_input {
    struct scorer *scorer;
    const struct batch *batch;
    struct picks picks;
    const struct feature *feature;
    const struct column *column;
    float *out;
};

static bool read_categories(struct feature_input input, struct category_finder *finder,
                            struct error *error) {
    struct scorer *scorer = input.scorer;
    json_int_t unseen = 0;
    for (size_t i = 0; i < input.picks.count; i++) {
        size_t row = picked(input.picks, i);
        uint32_t code = 0;
        enum category_match match = category_find(
            finder, value_unless_marked(input.column, row, &scorer->roles.markers), &code);
        if (match == CATEGORY_AMBIGUOUS)
            return category_fail_ambiguous(input.column, row, error) ||
                   batch_fail_at(input.batch, row, error);
        unseen += match == CATEGORY_UNSEEN;
        input.out[i] = match == CATEGORY_FOUND ? (float)code : NAN;
    }
    const char *name = input.feature->name;
    if (unseen > 0)
        json_object_set_new(scorer->unseen, name,
                            json_integer(json_get_int(scorer->unseen, name, 0) + unseen));
    return true;
}

/* The reader has left it as text, since another model takes it differently. */
static bool read_text(struct feature_input input, struct error *error) {
    const struct markers *markers = &input.scorer->roles.markers;
    const char *name = input.column->field.name;
    json_t *types = json_object();
    types_add_feature(types, name, input.feature);
    types_add_conventions(types, &input.scorer->schema);
    struct read_options options = {input.scorer->spec, types};
    struct converter converter = converter_make(name, &options);
    size_t row;
    bool ok = converter_run_column(&converter, input.column, input.picks, markers, &row, error) ||
              batch_fail_at(input.batch, row, error);
    if (ok)
        column_to_floats(&converter.result.column, input.picks, markers, input.out);
    column_copy_free(&converter.result);
    json_decref(types);
    return ok;
}

/* A number in place of a time would be in some unknown unit, and so would the reverse. */
static bool read_numbers(struct feature_input input, struct error *error) {
    enum column_kind kind = input.column->field.kind, trained = input.feature->kind;
    column_to_floats(input.column, input.picks, &input.scorer->roles.markers, input.out);
    bool differs = (kind == KIND_TIME) != (trained == KIND_TIME);
    if (!differs && (trained != KIND_BOOLEAN || kind == KIND_BOOLEAN))
        return true;
    if (input.scorer->schema.is_foreign) {
        scorer_warn(input.scorer, FOREIGN_TIME_WARNING, input.column->field.name);
        return true;
    }
    for (size_t i = 0; i < input.picks.count; i++) {
        size_t row = picked(input.picks, i);
        if (isnan(input.out[i]) || (!differs && (input.out[i] == 0 || input.out[i] == 1)))
            continue;
        error_set(error, ERROR_FAILED, "column \"%s\" is %s (%.15g), but the model takes a %s",
                  input.column->field.name, kind_name(kind), column_number(input.column, row),
                  kind_name(trained == KIND_INTEGER ? KIND_REAL : trained));
        return batch_fail_at(input.batch, row, error);
    }
    return true;
}

static bool read_feature(struct feature_input input, size_t index, struct error *error) {
    static const struct feature plain = {.kind = KIND_REAL};
    struct scorer *scorer = input.scorer;
    input.feature =
        scorer->schema.features.count > 0 ? &scorer->schema.features.items[index] : &plain;
    if (input.column == NULL || input.feature->kind == KIND_EMPTY) {
        for (size_t i = 0; i < input.picks.count; i++)
            input.out[i] = NAN;
        return true;
    }
    if (input.column->field.kind == KIND_NESTED)
        return fail(error, "column \"%s\" is nested, but the model takes %s",
                    input.column->field.name,
                    input.feature->categorical ? "categories" : "numbers") ||
               batch_fail_at(input.batch, picked(input.picks, 0), error);
    if (input.feature->categorical)
        return read_categories(input, &scorer->finders.items[index], error);
    return input.column->field.kind == KIND_TEXT ? read_text(input, error)
                                                 : read_numbers(input, error);
}

/* XGBoost's matrices refuse infinity, and no split tells it from the largest number. */
static float finite_or_nan(float value) {
    return value > FLT_MAX ? FLT_MAX : value < -FLT_MAX ? -FLT_MAX : value;
}

bool inputs_gather_dense(struct scorer *scorer, const struct batch *batch, struct picks picks,
                         struct error *error) {
    enum { TILE_ROWS = 16 };
    size_t width = scorer->schema.width, rows = picks.count;
    const struct heading *headings = batch->reader->headings.items;
    const struct column **by_heading = xcalloc(batch->reader->headings.count, sizeof(*by_heading));
    for (size_t i = 0; i < batch->column_count; i++)
        by_heading[heading_index_exact(&batch->reader->index, batch->columns[i].field.name)] =
            &batch->columns[i];
    if (scorer->schema.sparse && !markers_have_float(&scorer->roles.markers, 0))
        scorer_warn(scorer,
                    "the model was trained on LIBSVM rows, where an absent value is missing; "
                    "if the zeros of this table stand for those, add --missing 0");
    float *by_column = array_reserve(&scorer->by_column, width * rows);
    float *by_row = array_reserve(&scorer->by_row, width * rows);
    bool ok = true;
    for (size_t i = 0; ok && i < width; i++) {
        const struct heading *heading = scorer->matching.features.items[i];
        struct feature_input input = {scorer, batch, picks, .out = by_column + i * rows};
        input.column = heading != NULL ? by_heading[heading - headings] : NULL;
        ok = read_feature(input, i, error);
    }
    free(by_heading);
    for (size_t first = 0; ok && first < rows; first += TILE_ROWS)
        for (size_t i = 0; i < width; i++)
            for (size_t row = first; row < first + TILE_ROWS && row < rows; row++)
                by_row[row * width + i] = finite_or_nan(by_column[i * rows + row]);
    return ok;
}

/* What some sparse rows show of how their indices are counted. */
struct index_signs {
    bool has_first, has_last, has_gaps;
    bool has_beyond; /* an index past the model's last */
};

static void doubt_indices(struct scorer *scorer, struct index_signs signs) {
    const struct schema *schema = &scorer->schema;
    if (signs.has_beyond)
        scorer_warn(scorer,
                    "rows have indices beyond the model's last, %zu, which are ignored; if its "
                    "training counted indices from 1, every feature is shifted",
                    schema->width - 1);
    /* A model that Copse trained on LIBSVM has the indices as they stood. */
    if (scorer->model->uses_first && !schema->sparse)
        json_object_set_new(signs.has_first ? scorer->withdrawn : scorer->warnings,
                            NO_INDEX_0_WARNING, json_true());
    if (!scorer->model->uses_first && scorer->model->uses_last &&
        (signs.has_first || signs.has_last))
        json_object_set_new(signs.has_last ? scorer->withdrawn : scorer->warnings,
                            NO_LAST_INDEX_WARNING, json_true());
    if (!signs.has_gaps || schema->sparse || markers_have_float(&scorer->roles.markers, 0))
        return;
    scorer_warn(scorer, "%s, but what these LIBSVM rows leave out is missing",
                schema->is_foreign ? "the model does not say whether 0 was a value in its training"
                                   : "the model was trained on a table, where 0 is a value");
}

bool inputs_gather_sparse(struct scorer *scorer, const struct batch *batch, struct picks picks,
                          struct error *error) {
    const struct sparse_rows *sparse = &batch->sparse;
    size_t width = scorer->schema.width;
    for (size_t i = 0; i < scorer->schema.features.count; i++)
        if (invented_name_number(scorer->schema.features.items[i].name) != i)
            return fail(error,
                        "the model takes named columns, such as \"%s\", but these rows are sparse",
                        scorer->schema.features.items[i].name) ||
                   batch_fail_at(batch, picked(picks, 0), error);
    struct index_signs signs = {0};
    scorer->starts.count = scorer->indices.count = scorer->values.count = 0;
    array_push(&scorer->starts, 0);
    for (size_t i = 0; i < picks.count; i++) {
        size_t row = picked(picks, i);
        signs.has_gaps |=
            sparse->starts[row + 1] - sparse->starts[row] + !scorer->model->uses_first < width;
        for (size_t at = sparse->starts[row]; at < sparse->starts[row + 1]; at++) {
            uint32_t index = sparse->indices[at];
            signs.has_first |= index == 0;
            signs.has_last |= index == width - 1;
            signs.has_beyond |= index >= width;
            if (index < width && !markers_have_float(&scorer->roles.markers, sparse->values[at])) {
                array_push(&scorer->indices, index);
                array_push(&scorer->values, finite_or_nan(sparse->values[at]));
            }
        }
        array_push(&scorer->starts, scorer->indices.count);
    }
    doubt_indices(scorer, signs);
    return true;
}

bool inputs_gather_margins(struct scorer *scorer, const struct batch *batch, struct picks picks,
                           struct error *error) {
    size_t count = roles_count(&scorer->roles, ROLE_MARGIN),
           first = roles_first(&scorer->roles, ROLE_MARGIN);
    scorer->margins.count = count * picks.count;
    array_reserve(&scorer->margins, scorer->margins.count + 1);
    for (size_t i = 0; i < count; i++) {
        const struct column *column =
            batch_column(batch, scorer->matching.info.items[first + i]->name);
        for (size_t row = 0; row < picks.count; row++) {
            struct value cell =
                value_unless_marked(column, picked(picks, row), &scorer->roles.label_markers);
            float margin = scorer->margins.items[row * count + i] = (float)cell.number;
            if (!isfinite(margin))
                return fail(error, "column \"%s\": the margin is missing or not a number",
                            column->field.name) ||
                       batch_fail_at(batch, picked(picks, row), error);
        }
    }
    return true;
}
