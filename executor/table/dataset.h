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
