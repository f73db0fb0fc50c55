/* --where and --valid-where, applied to folders, row groups and rows. A missing value passes no
 * test, as in SQL. */
#pragma once

#include "common/conditions.h"
#include "executor/table/reader.h"

/* A zeroed one passes every row and holds none out. */
struct filter {
    struct conditions where, valid_where;
    struct markers markers;
    unsigned conventions; /* with which the values of the tests are read */
    ARRAY(uint32_t) passed, held;
    ARRAY(bool) held_out;
};

/* Free it either way. */
bool filter_init(struct filter *filter, const json_t *spec, struct error *error);
void filter_free(struct filter *filter);

/* Narrows the batch's picks, perhaps to none, and sets its `held_out`. */
bool filter_apply(struct filter *filter, struct batch *batch, struct error *error);
/* Whether a test of --where leaves nothing of rows whose values lie between the column's rows 0
 * and 1. */
bool filter_excludes_range(const struct filter *filter, const struct condition *condition,
                           const struct column *bounds);
/* Removes the files whose folders --where excludes. Fails if that leaves none. */
bool filter_listing(const json_t *spec, struct store_listing *listing, struct error *error);
