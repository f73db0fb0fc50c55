/* Twin columns keep a table with gaps in XGBoost's dense layout, which is quicker than its sparse
 * one and less than half as large.
 *
 * A feature with gaps becomes two columns of bin numbers without any. The first counts its bins
 * upwards, the second downwards, and in both "missing" is the bin after the last. A split on the
 * first sends missing values right, and one on the second is the mirror image of a split that sends
 * them left. These are the two scans that XGBoost itself makes of such a feature. The twins are
 * neighbours, so it even meets the candidates in the same order, and breaks ties alike.
 *
 * Only matrices and the boosters that train on them have twins. See twin_models.h for the way out.
 */
#pragma once

#include "executor/table/cursor.h"

struct twin_feature {
    size_t column; /* the first, if it has two */
    size_t bins;   /* 0 unless it has two */
    float *bounds; /* the threshold with i bins to its left, for each i up to `bins` */
    float *lasts;  /* the highest value of each bin but the last */
};

struct twins {
    ARRAY(struct twin_feature) features;
    ARRAY(size_t) features_by_column;
    struct schema columns; /* as if each column were a feature; it borrows the names */
    struct buffer cuts;    /* of the columns, in the form of cuts_from_surveys */
};

/* Gives NULL if the job's plan has no twins. Makes a small matrix, so it must come before joining
 * other ranks. Free `*out` also after a failure. */
bool twins_new(const struct dataset *dataset, struct bytes cuts, struct twins **out,
               struct error *error);
/* Accepts NULL. */
void twins_free(struct twins *twins);

/* Rewrites the parameters that go by column, or count bins. */
void twins_adapt_params(const struct twins *twins, json_t *params);

/* Fills `out` with the columns of the block's features. It starts zeroed, and is reused. */
void twins_spread(const struct twins *twins, const struct block *block, struct block *out);
void twins_free_block(struct block *block);
