#include "executor/score/scorer.h"

#include "executor/memory_budget.h"
#include "executor/score/inputs.h"

#include <stdarg.h>
#include <sys/param.h>

/* Features and scores that are in memory at once, and the part of the room that they may take. */
#define STEP_CELLS (1U << 18)
#define STEP_ROOM_PARTS 8
/* XGBoost copies the model to the GPU for every call. */
#define GPU_STEP_CELLS (1U << 24)
/* A feature is held by column, by row and by XGBoost; a score by XGBoost, by column and as text. */
#define STEP_CELL_BYTES 32
/* XGBoost predicts for this many rows at a time. */
#define XGBOOST_BLOCK_ROWS 64
/* A scorer's own description of a feature, and of a category. */
#define FEATURE_BYTES 512
#define CATEGORY_BYTES 64

void scorer_warn(struct scorer *scorer, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    json_object_set_new(scorer->warnings, buffer_text(&text), json_true());
    buffer_free(&text);
}

static void prepare_inputs(struct scorer *scorer) {
    const struct schema *schema = &scorer->schema;
    roles_init(&scorer->roles, scorer->spec, schema);
    scorer->matching = (struct matching){
        .schema = schema,
        .roles = &scorer->roles,
        .skips_feature_0 = schema->sparse && !scorer->model->uses_first && schema->width > 1,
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
    if (!shared_model_open(model, json_get_bool(spec, "best-round"), NO_GPU, &scorer->model,
                           error) ||
        !model_read_schema(scorer->model->booster, &scorer->schema, error))
        return false;
    scorer->objective = scorer->model->objective;
    if (scorer->model->best_rounds > 0)
        scorer_warn(scorer,
                    "the model has rounds after its best, and all %d are used, as by Python's "
                    "Booster; --best-round uses the first %d",
                    scorer->model->rounds, scorer->model->best_rounds);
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

bool scorer_use_gpu(struct scorer *scorer, struct bytes model, int gpu, struct error *error) {
    const struct shared_model *on_gpu;
    if (scorer->model->is_linear)
        return true;
    if (!cuda_use_gpu(gpu, error) ||
        !shared_model_open(model, json_get_bool(scorer->spec, "best-round"), gpu, &on_gpu, error))
        return false;
    shared_model_close(scorer->model);
    scorer->model = on_gpu;
    scorer->objective = on_gpu->objective;
    return true;
}

void scorer_free(struct scorer *scorer) {
    device_memory_free(&scorer->device_rows);
    array_free(&scorer->host_scores);
    segments_free(&scorer->segments);
    shared_model_close(scorer->model);
    matching_free(&scorer->matching);
    array_each (finder, &scorer->finders)
        category_finder_free(finder);
    array_free(&scorer->finders);
    category_finder_free(&scorer->class_finder);
    feature_free(&scorer->label);
    roles_free(&scorer->roles);
    schema_free(&scorer->schema);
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

uint64_t scorer_scratch_bytes(const struct scorer *scorer) {
    const struct shared_model *model = scorer->model;
    /* For contributions, XGBoost works out a mean for each node. */
    uint64_t bytes =
        (uint64_t)(model->is_linear ? model_loaded_bytes(model->size)
                                    : model->size.numbers / NODE_NUMBERS * sizeof(float));
    array_each (feature, &scorer->schema.features)
        bytes += FEATURE_BYTES + 2 * feature->categories.bytes.size +
                 CATEGORY_BYTES * dictionary_count(&feature->categories);
    return bytes + scorer->schema.width * sizeof(float);
}

struct scoring_step scorer_step(const struct scorer *scorer, size_t scores_per_row,
                                bool is_sparse) {
    size_t row_cells = (is_sparse ? 0 : scorer->schema.width) + scores_per_row;
    uint64_t fitting_cells = memory_room() / STEP_ROOM_PARTS / STEP_CELL_BYTES;
    size_t cells = scorer->model->gpu == NO_GPU ? STEP_CELLS : GPU_STEP_CELLS;
    size_t rows = MIN(XGBOOST_BLOCK_ROWS + cells / row_cells, fitting_cells / row_cells);
    rows = MAX(rows, 1);
    return (struct scoring_step){.rows = rows, .bytes = rows * row_cells * STEP_CELL_BYTES};
}

static bool predict_on_gpu(struct scorer *scorer, size_t rows, const char *config,
                           struct scores *out, struct error *error) {
    size_t width = scorer->schema.width;
    struct bytes cells = {(const uint8_t *)scorer->by_row.items, rows * width * sizeof(float)};
    const bst_ulong *shape;
    const float *device_scores;
    if (!device_memory_fill(&scorer->device_rows, cells, error) ||
        !xgb_ok(XGBoosterPredictFromCudaArray(
                    scorer->model->booster,
                    xgb_array(scorer->device_rows.address, "<f4", rows, width).text, config, NULL,
                    &shape, &(bst_ulong){0}, &device_scores),
                error))
        return false;
    float *scores = array_reserve(&scorer->host_scores, rows * shape[1]);
    *out = (struct scores){scores, shape[1]};
    return cuda_copy_out(scores, device_scores, rows * shape[1] * sizeof(float), error);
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
    bool is_in_place = !is_sparse && type <= SCORE_MARGIN && !scorer->model->is_linear &&
                       scorer->margins.count == 0;
    if (is_in_place && scorer->model->gpu != NO_GPU)
        return predict_on_gpu(scorer, rows, config, out, error);
    if (is_in_place) {
        status = XGBoosterPredictFromDense(scorer->model->booster, dense.text, config, NULL, &shape,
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
            status = XGBoosterPredictFromDMatrix(scorer->model->booster, matrix, config, &shape,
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
    return (is_sparse ? inputs_gather_sparse(scorer, batch, picks, error)
                      : inputs_gather_dense(scorer, batch, picks, error)) &&
           inputs_gather_margins(scorer, batch, picks, error) &&
           predict(scorer, is_sparse, picks.count, type, out, error);
}

bool scorer_run_in_steps(const struct scorer *scorer, const struct batch *batch,
                         size_t scores_per_row,
                         bool (*score)(void *context, const struct batch *batch, struct picks picks,
                                       struct error *error),
                         void *context, struct error *error) {
    size_t step = MIN(scorer_step(scorer, scores_per_row, batch->sparse.starts != NULL).rows,
                      batch->picks.count);
    uint32_t *rows = xcalloc(step + 1, sizeof(uint32_t));
    bool ok = true;
    for (size_t done = 0; ok && done < batch->picks.count; done += step) {
        struct picks picks = {rows, MIN(batch->picks.count - done, step)};
        for (size_t i = 0; i < picks.count; i++)
            rows[i] = picked(batch->picks, done + i);
        ok = score(context, batch, picks, error);
    }
    free(rows);
    return ok;
}

bool scorer_probe(struct scorer *scorer, enum score_type type, struct scores *out,
                  struct error *error) {
    scorer->starts.count = scorer->indices.count = scorer->margins.count = 0;
    array_push(&scorer->starts, 0);
    array_push(&scorer->starts, 0);
    return predict(scorer, true, 1, type, out, error);
}
