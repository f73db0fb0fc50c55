/* The passes over the spools that come between the barrier and the matrix. */
#include "common/hash.h"
#include "executor/boost/matrix.h"
#include "executor/boost/params.h"
#include "executor/steps/builtins.h"
#include "executor/table/cuts.h"
#include "executor/table/records.h"
#include "executor/table/spool.h"
#include "executor/table/weighing.h"

#include <malloc.h>

static bool cuts_are_sampled(const struct task *task) {
    const char *cuts = json_get_text(task_spec(task), "cuts");
    return cuts == NULL || strcmp(cuts, "sampled") == 0;
}

static size_t max_bin_of(const struct dataset *dataset) {
    return params_max_bin(json_object_get(dataset->settled, "params"));
}

static void write_result(void *task, const void *data, size_t size) {
    task_write(task, data, size);
}

static bool sum_weights(const struct dataset *dataset, struct buffer *out, struct error *error) {
    struct weight_sums *sums = weight_sums_new(dataset);
    struct cursor *cursor = cursor_new(dataset, SET_TRAIN, false);
    const struct block *block;
    bool ok;
    while ((ok = cursor_next(cursor, &block, error)) && block != NULL)
        weight_sums_add(sums, block);
    weight_sums_write(sums, out);
    cursor_free(cursor);
    weight_sums_free(sums);
    return ok;
}

bool weigh_task(struct task *task, struct error *error) {
    struct dataset dataset;
    struct buffer result = {0};
    bool ok = task_dataset(task, 1, task_input_count(task) - 1, &dataset, error) &&
              sum_weights(&dataset, &result, error);
    if (ok && result.size > 0)
        task_write(task, result.data, result.size);
    buffer_free(&result);
    dataset_free(&dataset);
    return ok;
}

bool scales_task(struct task *task, struct error *error) {
    struct dataset dataset;
    bool ok = task_dataset(task, 1, 0, &dataset, error);
    if (ok) {
        struct weight_sums *sums = weight_sums_new(&dataset);
        struct buffer result = {0};
        for (size_t i = 1; i < task_input_count(task); i++)
            weight_sums_merge(sums, task_input(task, i));
        weight_sums_write_scales(sums, &result);
        task_write(task, result.data, result.size);
        buffer_free(&result);
        weight_sums_free(sums);
    }
    dataset_free(&dataset);
    return ok;
}

/* A copy, since an input need not be aligned. NULL if rows count equally. */
static double *read_scales(const struct task *task) {
    enum { INPUT_SCALES = 2 };
    if (task_input_count(task) <= INPUT_SCALES)
        return NULL;
    struct bytes scales = task_input(task, INPUT_SCALES);
    return xmemdup(scales.data, scales.size);
}

static bool survey_share(struct task *task, const struct dataset *dataset, struct error *error) {
    bool samples = cuts_are_sampled(task) && !json_get_bool(task_arguments(task), "has_cuts");
    double *scales = read_scales(task);
    struct survey *survey = samples ? survey_new(dataset, max_bin_of(dataset), scales) : NULL;
    struct cursor *cursor = cursor_new(dataset, SET_TRAIN, survey != NULL);
    const struct block *block;
    int64_t rows = 0, all_rows = 0;
    bool ok;
    while ((ok = cursor_next(cursor, &block, error)) && block != NULL) {
        rows += (int64_t)block->rows;
        if (survey != NULL)
            survey_add(survey, block);
    }
    cursor_free(cursor);
    if (survey != NULL)
        survey_finish(survey, write_result, task);
    free(scales);
    const json_t *sets = json_object_get(dataset->loads.items[0], "sets");
    for (size_t set = 0; set < json_array_size(sets); set++)
        all_rows += json_get_int(json_array_get(sets, set), "rows", 0);
    matrix_remove_stale_pages(task_scratch(task));
    struct scratch_room room = scratch_room(task_scratch(task));
    task_report(task, json_pack("{sI sI sI sb}", "rows", (json_int_t)rows, "valid_rows",
                                (json_int_t)(all_rows - rows), "scratch_free",
                                (json_int_t)room.free_bytes, "scratch_is_memory", room.is_memory));
    return ok;
}

bool survey_task(struct task *task, struct error *error) {
    struct dataset dataset;
    bool ok = task_dataset(task, 1, 1, &dataset, error) && survey_share(task, &dataset, error);
    dataset_free(&dataset);
    malloc_trim(0);
    return ok;
}

bool cuts_task(struct task *task, struct error *error) {
    struct dataset dataset;
    bool ok = task_dataset(task, 1, 0, &dataset, error);
    if (ok && cuts_are_sampled(task)) {
        ARRAY(struct bytes) surveys = {0};
        struct buffer cuts = {0};
        for (size_t i = 1; i < task_input_count(task); i++)
            array_push(&surveys, task_input(task, i));
        cuts_from_surveys(&dataset.schema, max_bin_of(&dataset), surveys.items, surveys.count,
                          &cuts);
        task_report(task, json_pack("{sI}", "bins", (json_int_t)(cuts.size / sizeof(float))));
        task_write(task, cuts.data, cuts.size);
        ok = task_attach(task, "cuts", buffer_bytes(&cuts), error);
        buffer_free(&cuts);
        array_free(&surveys);
    }
    dataset_free(&dataset);
    return ok;
}

static bool move_set(struct task *task, const struct dataset *dataset, size_t set, int64_t *rows,
                     struct error *error) {
    uint64_t part = json_get_int(task_arguments(task), "part", 0);
    uint64_t parts = json_get_int(task_arguments(task), "parts", 1);
    struct cursor *cursor = cursor_new(dataset, set, true);
    struct buffer records = {0};
    const struct block *block;
    bool ok;
    while ((ok = cursor_next(cursor, &block, error)) && block != NULL) {
        for (size_t row = 0; row < block->rows; row++) {
            if (hash_u64(block->keys[row]) % parts != part)
                continue;
            record_write(dataset, set, block, row, &records);
            *rows += set == SET_TRAIN;
        }
        if (records.size > 0)
            task_write(task, records.data, records.size);
        records.size = 0;
    }
    buffer_free(&records);
    cursor_free(cursor);
    return ok;
}

bool move_task(struct task *task, struct error *error) {
    struct dataset dataset;
    int64_t rows = 0;
    bool ok = task_dataset(task, 1, task_input_count(task) - 1, &dataset, error);
    for (size_t set = 0; ok && set < spec_set_count(dataset.spec); set++)
        ok = move_set(task, &dataset, set, &rows, error);
    task_report(task, json_pack("{sI}", "rows", (json_int_t)rows));
    dataset_free(&dataset);
    return ok;
}
