/* Reading a dataset in blocks of rows. */
#pragma once

#include "executor/table/dataset.h"

/* Some rows: features with the model's codes, labels as class numbers, NaN where missing. */
struct block {
    size_t rows;
    float *info;             /* columns as in roles.info, and then room for the features */
    size_t stride;           /* floats from one of those to the next */
    const float **features;  /* columns as in schema.features: in that room, or in the spool */
    uint64_t *keys;          /* query ids */
    uint64_t *fold_keys;     /* see fold_key.h */
    uint64_t *numbers;       /* of the rows in the whole set, whatever the workers */
    uint64_t *starts;        /* of sparse rows, and then the end */
    ARRAY(uint32_t) indices; /* of sparse rows */
    ARRAY(float) values;
};

struct cursor;

/* Reads one set: spools in the order of the plan, and then moved rows, sorted by query. Without
 * `features`, blocks have only what is known per row, which is much quicker. */
struct cursor *cursor_new(const struct dataset *dataset, size_t set, bool features);
/* With features, in blocks of about `cells`, however the rows were spooled. */
struct cursor *cursor_new_paged(const struct dataset *dataset, size_t set, size_t cells);
/* The `cells` with which a block has room for so many rows. */
size_t cursor_cells_for(const struct dataset *dataset, size_t rows);
/* Gives NULL at the end. The block is valid until the next call. */
bool cursor_next(struct cursor *cursor, const struct block **out, struct error *error);
void cursor_rewind(struct cursor *cursor);
/* Accepts NULL. */
void cursor_free(struct cursor *cursor);
