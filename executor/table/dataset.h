/* The rows that one process holds after the barrier, read back in the settled form. */
#pragma once

#include "executor/table/roles.h"
#include "executor/table/spool_index.h"

struct spool_entry {
    struct spool_name name;
    uint64_t rows, first_number; /* of its rows in the whole set */
};

/* Counted over all of a set's spools here. */
struct row_window {
    uint64_t first, end;
};

struct dataset {
    const char *scratch;
    const json_t *spec;
    json_t *settled; /* what the schema step wrote */
    struct schema schema;
    struct roles roles;
    ARRAY(struct spool_entry) spools; /* those that have rows, in the order of the plan */
    ARRAY(struct row_window) windows; /* by set, the spooled rows that count; if empty, all do */
    ARRAY(struct bytes) moved;        /* rows that came from other workers: see records.h */
    /* Ranks on one worker each read a stretch of every set. `portions` is 1 unless it is changed.
     */
    size_t portion, portions;
};

/* Borrows `scratch` and `spec`. Free the dataset also after a failure. */
bool dataset_init(struct dataset *dataset, const char *scratch, const json_t *spec,
                  struct bytes settled, struct error *error);
/* Adds a share's spools of one set, whose first row has that number. */
bool dataset_add_share(struct dataset *dataset, uint64_t share, size_t set, uint64_t first_number,
                       struct error *error);
uint64_t dataset_spooled_rows(const struct dataset *dataset, size_t set);
void dataset_free(struct dataset *dataset);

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
