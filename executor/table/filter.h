/* --where and --valid-where, applied to folders, row groups and rows. A missing value passes no
 * comparison, as in SQL. */
#pragma once

#include "common/conditions.h"
#include "executor/table/reader.h"

/* A zeroed one passes every row and holds none out. */
struct filter {
    const json_t *spec;
    struct conditions where, valid_where;
    struct markers markers;
    unsigned conventions; /* with which the values of the tests are read */
    ARRAY(uint32_t) passed, held;
    ARRAY(bool) held_out;
};

/* Free it either way. */
bool filter_init(struct filter *filter, const json_t *spec, struct error *error);
/* Reads the tests again if their meaning depends on which columns there are. */
bool filter_bind(struct filter *filter, struct column_lookup columns, struct error *error);
void filter_free(struct filter *filter);

/* Narrows the batch's picks, perhaps to none, and sets its `held_out`. */
bool filter_apply(struct filter *filter, struct batch *batch, struct error *error);

/* What is known of a column in some rows without reading them. */
struct bounds {
    struct value low, high; /* of those that are present; KIND_EMPTY if that is not known */
    bool is_float32;
    bool are_all_missing;
};

/* Whether none of those rows passes the condition. */
bool filter_excludes_range(const struct filter *filter, const struct condition *condition,
                           struct bounds bounds);
/* The same where text may yet be read as what it spells, as for a model that takes numbers. */
bool filter_excludes_unread_range(const struct filter *filter, const struct condition *condition,
                                  struct bounds bounds);
/* Removes the files whose folders --where excludes. Fails if that leaves none. */
bool filter_listing(const json_t *spec, struct store_listing *listing, struct error *error);
