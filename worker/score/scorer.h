/* A model applied to batches of any format, with columns converted as in its training. */
#pragma once

#include "worker/boost/model.h"
#include "worker/table/reader.h"
#include "worker/table/roles.h"

/* XGBoost's numbers. */
enum score_type { SCORE_VALUE = 0, SCORE_MARGIN = 1, SCORE_CONTRIBUTIONS = 2, SCORE_LEAF = 6 };

struct scorer {
    BoosterHandle booster;
    struct schema schema;
    struct roles roles;
    const json_t *spec;
    char *objective;
    bool is_linear;
    size_t groups; /* margins for each row: one, or one for each class, target or quantile */

    json_t *unseen;   /* by feature: values that were not among its categories */
    json_t *warnings; /* an object, whose keys are the warnings */

    ARRAY(float) by_column, by_row, margins, values;
    ARRAY(uint64_t) starts;
    ARRAY(uint32_t) indices;
};

/* Borrows `spec`. Free the scorer also after a failure. */
bool scorer_open(struct scorer *scorer, struct bytes model, const json_t *spec,
                 struct error *error);
void scorer_free(struct scorer *scorer);

/* Options that read what all these scorers need. Free them with scorer_options_free. */
struct scorer_set {
    struct scorer *items;
    size_t count;
    bool wants_labels;
};
struct read_options scorer_options(const struct scorer_set *scorers);
void scorer_options_free(struct read_options *options);

/* Valid until this thread's next prediction. */
struct scores {
    const float *values; /* by row */
    size_t per_row;
};

bool scorer_run(struct scorer *scorer, const struct batch *batch, struct picks picks,
                enum score_type type, struct scores *out, struct error *error);
/* Scores one row with nothing in it, which shows the shape of the results. */
bool scorer_probe(struct scorer *scorer, enum score_type type, struct scores *out,
                  struct error *error);
