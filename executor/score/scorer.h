/* A model applied to batches of any format, with columns converted as in its training. */
#pragma once

#include "executor/boost/model.h"
#include "executor/cuda.h"
#include "executor/score/matching.h"
#include "executor/score/segments.h"
#include "executor/score/shared_model.h"
#include "executor/table/categories.h"

/* XGBoost's numbers. */
enum score_type { SCORE_VALUE = 0, SCORE_MARGIN = 1, SCORE_CONTRIBUTIONS = 2, SCORE_LEAF = 6 };

struct scorer {
    const struct shared_model *model;
    struct schema schema;
    struct roles roles;
    const json_t *spec;
    const char *objective;
    size_t groups; /* margins for each row: one, or one for each class, target or quantile */

    struct matching matching;
    ARRAY(struct category_finder) finders; /* by feature */
    struct feature label;                  /* its classes, if it has any */
    struct category_finder class_finder;

    struct segments segments; /* that it has met in evaluating */
    json_t *unseen;           /* by feature: values that were not among its categories */
    json_t *warnings;         /* an object, whose keys are the warnings */
    json_t *withdrawn;        /* the same, of those that some row has shown to be wrong */

    ARRAY(float) by_column, by_row, margins, values;
    ARRAY(uint64_t) starts;
    ARRAY(uint32_t) indices;
    struct device_memory device_rows;
    ARRAY(float) host_scores;
};

/* Borrows `spec`. Free the scorer also after a failure. */
bool scorer_open(struct scorer *scorer, struct bytes model, const json_t *spec,
                 struct error *error);
/* From now on it predicts on that GPU, and only this thread may use it. A linear model stays. */
bool scorer_use_gpu(struct scorer *scorer, struct bytes model, int gpu, struct error *error);
void scorer_free(struct scorer *scorer);

/* Gives a model from elsewhere the label columns and classes that it does not store. Takes a
 * reference to each that is not NULL. */
void scorer_adopt_labels(struct scorer *scorer, json_t *labels, json_t *classes);
void scorer_warn(struct scorer *scorer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* What one scorer keeps, and what XGBoost takes for any call of it, besides the shared model. */
uint64_t scorer_scratch_bytes(const struct scorer *scorer);

/* How many rows to score at once, and the memory that takes, for scores to be written as text. */
struct scoring_step {
    size_t rows;
    uint64_t bytes;
};
struct scoring_step scorer_step(const struct scorer *scorer, size_t scores_per_row, bool is_sparse);

/* Valid until this thread's next prediction. */
struct scores {
    const float *values; /* by row */
    size_t per_row;
};

bool scorer_run(struct scorer *scorer, const struct batch *batch, struct picks picks,
                enum score_type type, struct scores *out, struct error *error);
/* Calls `score` for the batch's rows, as many at a time as scorer_step allows. */
bool scorer_run_in_steps(const struct scorer *scorer, const struct batch *batch,
                         size_t scores_per_row,
                         bool (*score)(void *context, const struct batch *batch, struct picks picks,
                                       struct error *error),
                         void *context, struct error *error);
/* Scores one row with nothing in it, which shows the shape of the results. */
bool scorer_probe(struct scorer *scorer, enum score_type type, struct scores *out,
                  struct error *error);
