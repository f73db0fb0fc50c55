/* The passes over the spools that lead to the bin edges. */
#include "executor/boost/matrix.h"
#include "executor/boost/params.h"
#include "executor/memory_budget.h"
#include "executor/parallel.h"
#include "executor/steps/functions.h"
#include "executor/table/cursor.h"
#include "executor/table/cuts.h"
#include "executor/table/spool.h"
#include "executor/table/weighing.h"
#include "executor/team.h"
#include "proto/job_spec.h"

static size_t max_bin_of(const struct dataset *dataset) {
    return params_max_bin(json_object_get(dataset->settled, "params"));
}

static void write_result(void *task, const void *data, size_t size) {
    task_write(task, data, size);
}

static void write_buffer(void *buffer, const void *data, size_t size) {
    buffer_append(buffer, data, size);
}

static void write_weights(struct task *task, const struct weight_sums *sums,
                          void (*write)(const struct weight_sums *sums, struct buffer *out)) {
    struct buffer result = {0};
    write(sums, &result);
    if (result.size > 0)
        task_write(task, result.data, result.size);
    buffer_free(&result);
}

static bool sum_weights(struct task *task, const struct dataset *dataset, struct error *error) {
    struct weight_sums *sums = weight_sums_new(dataset);
    struct cursor *cursor = cursor_new(dataset, SET_TRAIN, false);
    const struct block *block;
    bool ok;
    while ((ok = cursor_next(cursor, &block, error)) && block != NULL)
        weight_sums_add(sums, block);
    write_weights(task, sums, weight_sums_write);
    cursor_free(cursor);
    weight_sums_free(sums);
    return ok;
}

bool weigh_step(struct task *task, const struct worker_rows *arguments, struct error *error) {
    struct dataset dataset;
    bool ok = task_dataset(task, arguments, &dataset, error) && sum_weights(task, &dataset, error);
    dataset_free(&dataset);
    return ok;
}

static bool merge_weights(struct task *task, const struct merge_arguments *arguments,
                          void (*write)(const struct weight_sums *sums, struct buffer *out),
                          struct error *error) {
    struct dataset dataset;
    bool ok = task_dataset(task, &(struct worker_rows){arguments->schema}, &dataset, error);
    if (ok) {
        struct weight_sums *sums = weight_sums_new(&dataset);
        for (size_t i = 0; i < arguments->results.count; i++)
            weight_sums_merge(sums, arguments->results.items[i].bytes);
        write_weights(task, sums, write);
        weight_sums_free(sums);
    }
    dataset_free(&dataset);
    return ok;
}

bool merge_weights_step(struct task *task, const struct merge_arguments *arguments,
                        struct error *error) {
    return merge_weights(task, arguments, weight_sums_write, error);
}

bool scales_step(struct task *task, const struct merge_arguments *arguments, struct error *error) {
    return merge_weights(task, arguments, weight_sums_write_scales, error);
}

/* Each thread has a portion of the worker's training rows. */
struct sampling {
    struct task *task;
    const struct dataset *dataset;
    const double *scales; /* NULL if rows count equally */
    bool samples;
    size_t portions;
    struct buffer *surveys; /* by portion, if there are several */
    _Atomic uint64_t rows;
};

static bool sample_portion(void *context, size_t portion, struct error *error) {
    struct sampling *sampling = context;
    struct dataset own = *sampling->dataset;
    own.portion = portion;
    own.portions = sampling->portions;
    struct survey *survey =
        sampling->samples ? survey_new(&own, max_bin_of(&own), sampling->scales) : NULL;
    struct cursor *cursor = cursor_new(&own, SET_TRAIN, survey != NULL);
    const struct block *block;
    bool ok;
    while ((ok = cursor_next(cursor, &block, error)) && block != NULL) {
        sampling->rows += block->rows;
        if (survey != NULL)
            survey_add(survey, block);
    }
    cursor_free(cursor);
    if (survey != NULL && sampling->portions == 1)
        survey_finish(survey, write_result, sampling->task);
    else if (survey != NULL)
        survey_finish(survey, write_buffer, &sampling->surveys[portion]);
    return ok;
}

static bool sample_rows(struct sampling *sampling, struct error *error) {
    const struct dataset *dataset = sampling->dataset;
    size_t count = sampling->portions;
    struct bytes *surveys = xcalloc(count, sizeof(*surveys));
    sampling->surveys = xcalloc(count, sizeof(struct buffer));
    bool ok = parallel_for(count, count, sample_portion, sampling, error);
    for (size_t i = 0; i < count; i++)
        surveys[i] = buffer_bytes(&sampling->surveys[i]);
    if (ok && count > 1)
        surveys_merge(&dataset->schema, max_bin_of(dataset), surveys, count, write_result,
                      sampling->task);
    for (size_t i = 0; i < count; i++)
        buffer_free(&sampling->surveys[i]);
    free(sampling->surveys);
    free(surveys);
    return ok;
}

/* A thread has a block of rows, and a survey with an entry for each feature. */
static size_t count_sampling_threads(const struct task *task, const struct dataset *dataset) {
    enum { BYTES_PER_THREAD = 32 << 20, BYTES_PER_FEATURE = 512 };
    return memory_threads(task_threads(task),
                          BYTES_PER_THREAD + BYTES_PER_FEATURE * dataset->schema.width);
}

/* Turns `*out` from the count of all spooled rows into that of the validation rows. */
static bool count_valid_rows(const struct dataset *dataset, uint64_t training_rows, uint64_t *out,
                             struct error *error) {
    bool samples = json_object_get(dataset->spec, "sample-negatives") != NULL, ok = true;
    *out -= samples ? dataset_spooled_rows(dataset, SET_TRAIN) : training_rows;
    if (!samples || json_object_get(dataset->spec, "valid-fraction") == NULL)
        return true;
    struct cursor *cursor = cursor_new(dataset, SET_HELD_OUT, false);
    for (const struct block *block; (ok = cursor_next(cursor, &block, error)) && block != NULL;)
        *out += block->rows;
    cursor_free(cursor);
    return ok;
}

bool sample_step(struct task *task, const struct sample_arguments *arguments, struct error *error) {
    struct dataset dataset;
    bool ok = task_dataset(task, &arguments->rows, &dataset, error);
    struct sampling sampling = {
        task, &dataset,
        arguments->scales.is_present ? (const double *)arguments->scales.bytes.data : NULL,
        !spec_has_exact_cuts(task_spec(task)) && !arguments->only_counts,
        count_sampling_threads(task, &dataset)};
    ok = ok && sample_rows(&sampling, error);
    uint64_t all_rows = 0;
    array_each (spool, &dataset.spools)
        all_rows += spool->rows;
    uint64_t valid_rows = all_rows;
    ok = ok && count_valid_rows(&dataset, sampling.rows, &valid_rows, error);
    matrix_remove_stale_pages(task_scratch(task));
    struct scratch_room room = scratch_room(task_scratch(task));
    task_report(task, STEP_REPORT(SAMPLE, sampling.rows, valid_rows, room.free_bytes,
                                  room.is_memory, all_rows - sampling.rows - valid_rows));
    dataset_free(&dataset);
    return ok;
}

/* The caller frees the array. */
static struct bytes *surveys_of(const struct merge_arguments *arguments) {
    struct bytes *surveys = xcalloc(arguments->results.count, sizeof(*surveys));
    for (size_t i = 0; i < arguments->results.count; i++)
        surveys[i] = arguments->results.items[i].bytes;
    return surveys;
}

bool merge_samples_step(struct task *task, const struct merge_arguments *arguments,
                        struct error *error) {
    struct dataset dataset;
    struct bytes *surveys = surveys_of(arguments);
    bool ok = task_dataset(task, &(struct worker_rows){arguments->schema}, &dataset, error);
    if (ok)
        surveys_merge(&dataset.schema, max_bin_of(&dataset), surveys, arguments->results.count,
                      write_result, task);
    free(surveys);
    dataset_free(&dataset);
    return ok;
}

bool cuts_step(struct task *task, const struct merge_arguments *arguments, struct error *error) {
    struct dataset dataset;
    struct bytes *surveys = surveys_of(arguments);
    bool ok = task_dataset(task, &(struct worker_rows){arguments->schema}, &dataset, error);
    if (ok && !spec_has_exact_cuts(task_spec(task))) {
        struct buffer cuts = {0};
        team_set_size(task_threads(task));
        cuts_from_surveys(&dataset, max_bin_of(&dataset), surveys, arguments->results.count, &cuts);
        team_set_size(1);
        size_t bins = cuts.size / sizeof(float);
        if (json_get_bool(dataset.settled, "has_twins"))
            bins += cuts_count_gapped_bins(&dataset, buffer_bytes(&cuts));
        task_report(task, STEP_REPORT(CUTS, bins));
        ok = task_attach_product(task, buffer_bytes(&cuts), error);
        buffer_free(&cuts);
    }
    free(surveys);
    dataset_free(&dataset);
    return ok;
}
