/* A round on a few made-up rows, on every GPU of a job, before anything is loaded. It is trained
 * once from the host's feed, which tries NCCL, and once from the device's, which must agree. */
#include "common/hash.h"
#include "executor/boost/collective.h"
#include "executor/boost/gpu.h"
#include "executor/boost/matrix.h"
#include "executor/boost/params.h"
#include "executor/steps/functions.h"
#include "executor/steps/ranks.h"
#include "executor/table/cursor.h"

#include <math.h>
#include <unistd.h>

enum {
    ROWS = 256,
    STRIDE = ROWS + 16,
    FEATURES = 3,
    VALUES = 4, /* that each feature has */
    PEER_TIMEOUT_S = 120,
    /* A driver that hangs gives no error, so the process ends itself. */
    REHEARSAL_S_MAX = 600,
};

struct rehearsal {
    struct schema schema;
    DMatrixHandle reference;
    float values[FEATURES * STRIDE], labels[ROWS];
    const float *features[FEATURES];
    size_t valid_rows;
};

struct outcome {
    float margins[2 * ROWS]; /* of the training rows, and then of those to validate on */
    json_t *categories;      /* as the model has them */
};

/* Each sort of column that a feed describes: numbers with gaps, text and whole numbers. */
static void make_schema(struct schema *schema) {
    json_t *json = json_pack("{si s[{ss ss} {ss ss s[ssss]} {ss ss s[ssss] si}]}", "width",
                             FEATURES, "features", "name", "number", "kind", kind_name(KIND_REAL),
                             "name", "text", "kind", kind_name(KIND_TEXT), "categories", "a", "bb",
                             "c", "dd", "name", "code", "kind", kind_name(KIND_INTEGER),
                             "categories", "-1", "2", "30", "400", "integer", STORAGE_I64);
    schema_from_json(json, schema);
    json_decref(json);
}

static void make_rows(struct rehearsal *rehearsal, uint64_t rank) {
    for (size_t i = 0; i < FEATURES; i++) {
        float *column = rehearsal->values + i * STRIDE;
        for (size_t row = 0; row < ROWS; row++) {
            uint64_t draw = hash_u64((rank * ROWS + row) * FEATURES + i);
            column[row] = i == 0 && draw % 7 == 0 ? NAN : (float)(draw % VALUES);
            rehearsal->labels[row] += isnan(column[row]) ? -1 : column[row] * (float)(i + 1);
        }
        rehearsal->features[i] = column;
    }
}

static bool make_reference(struct rehearsal *rehearsal, struct error *error) {
    struct {
        uint32_t count;
        float values[VALUES];
    } cuts[FEATURES] = {{VALUES, {0, 1, 2, 3}}, {VALUES, {0, 1, 2, 3}}, {VALUES, {0, 1, 2, 3}}};
    return matrix_from_cuts(&rehearsal->schema, (struct bytes){(uint8_t *)cuts, sizeof(cuts)},
                            &(struct matrix_options){.max_bin = 256, .threads = 1},
                            &rehearsal->reference, error);
}

static bool keep_margins(BoosterHandle booster, DMatrixHandle matrix, size_t rows, float *out,
                         struct error *error) {
    const float *margins;
    size_t count;
    if (rows == 0)
        return true;
    if (!xgb_margins(booster, matrix, &margins, &count, error))
        return false;
    if (count != rows)
        return fail(error, "%zu rows give %zu predictions", rows, count);
    memcpy(out, margins, rows * sizeof(float));
    return true;
}

static bool keep_categories(BoosterHandle booster, json_t **out, struct error *error) {
    static const char *const path[] = {"learner", "gradient_booster", "model", "cats"};
    struct bytes text;
    json_t *model = xgb_save(booster, true, &text, error) ? json_from_bytes(text, error) : NULL;
    json_t *member = model;
    for (size_t i = 0; i < COUNT_OF(path); i++)
        member = json_object_get(member, path[i]);
    *out = json_incref(member);
    json_decref(model);
    return model != NULL && (member != NULL || fail(error, "the model has no categories"));
}

static bool train_a_round(struct rehearsal *rehearsal, struct device_feed feed, struct outcome *out,
                          struct error *error) {
    struct matrix_options options = {256, 1, rehearsal->reference, .device = feed};
    struct block train = {.rows = ROWS, .stride = STRIDE, .features = rehearsal->features};
    struct block valid = train;
    valid.rows = rehearsal->valid_rows;
    DMatrixHandle matrices[2] = {0};
    BoosterHandle booster = NULL;
    json_t *params = json_pack("{ss ss ss}", "device", "cuda", "nthread", "1", "base_score", "0");
    bool ok = matrix_from_block(&rehearsal->schema, &train, true, &options, &matrices[0], error) &&
              xgb_set_info(matrices[0], "label", rehearsal->labels, "<f4", ROWS, 1, error);
    options.reference = matrices[0];
    ok = ok &&
         matrix_from_block(&rehearsal->schema, &valid, false, &options, &matrices[1], error) &&
         params_make_booster(params, matrices, 2, (struct bytes){0}, &booster, error) &&
         xgb_ok(XGBoosterUpdateOneIter(booster, 0, matrices[0]), error) &&
         keep_margins(booster, matrices[0], ROWS, out->margins, error) &&
         keep_margins(booster, matrices[1], valid.rows, out->margins + ROWS, error) &&
         keep_categories(booster, &out->categories, error);
    xgb_replace(&booster, NULL);
    for (size_t i = 0; i < COUNT_OF(matrices); i++)
        if (matrices[i] != NULL)
            XGDMatrixFree(matrices[i]);
    json_decref(params);
    return ok;
}

static bool check_alike(const struct outcome *host, const struct outcome *device,
                        struct error *error) {
    double differences = !json_equal(host->categories, device->categories);
    for (size_t i = 0; i < COUNT_OF(host->margins); i++)
        differences += !(fabsf(host->margins[i] - device->margins[i]) < 1e-4F);
    return sum_over_ranks(&differences, 1, error) &&
           (differences == 0 || fail(error, "it gives another model than the host's feed"));
}

static bool rehearse(struct task *task, struct rehearsal *rehearsal, struct error *error) {
    struct outcome host = {0}, device = {0};
    /* The sum lets no rank go on until all have come this far. */
    bool ok = train_a_round(rehearsal, (struct device_feed){0}, &host, error) &&
              sum_over_ranks(&(double){0}, 1, error);
    if (ok)
        task_note(task, &(struct note){NOTE_COLLECTIVE_WORKS});
    ok = ok &&
         train_a_round(rehearsal, (struct device_feed){.batch_cells = COUNT_OF(rehearsal->values)},
                       &device, error) &&
         check_alike(&host, &device, error);
    json_decref(host.categories);
    json_decref(device.categories);
    return ok;
}

bool rehearse_step(struct task *task, const struct nothing *arguments, struct error *error) {
    (void)arguments;
    /* The second rank has no rows to validate on, which is a case of its own in XGBoost. */
    struct rehearsal rehearsal = {.valid_rows = task_rank(task) == 1 ? 0 : ROWS};
    TrackerHandle tracker = NULL;
    alarm(REHEARSAL_S_MAX);
    xgb_keep_warnings();
    make_schema(&rehearsal.schema);
    make_rows(&rehearsal, task_rank(task));
    bool ok =
        gpu_check_xgboost(task_gang_size(task) > 1, error) && make_reference(&rehearsal, error) &&
        ranks_join(task, PEER_TIMEOUT_S, &tracker, error) && rehearse(task, &rehearsal, error);
    if (ok)
        ranks_leave(tracker);
    else
        ranks_abandon(task, error);
    alarm(0);
    if (rehearsal.reference != NULL)
        XGDMatrixFree(rehearsal.reference);
    schema_free(&rehearsal.schema);
    json_decref(xgb_take_warnings());
    return ok || fail_in(error, "GPU %s of worker %s", getenv("CUDA_VISIBLE_DEVICES"),
                         task_worker_name(task));
}
