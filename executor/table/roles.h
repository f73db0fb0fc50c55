/* What a job's options make of each column. */
#pragma once

#include "executor/table/headings.h"
#include "executor/table/schema.h"

enum role {
    ROLE_UNUSED,
    ROLE_FEATURE,
    ROLE_LABEL,
    ROLE_UPPER,
    ROLE_WEIGHT,
    ROLE_MARGIN,
    ROLE_GROUP,
};

#define MANY_CATEGORIES_ADVICE                                                                     \
    "leave it out with --drop, or raise --max-categories or --min-category-count"

struct role_column {
    const char *name;
    enum role role;
};

struct roles {
    /* What XGBoost takes per row besides features: labels, upper bound, weight, margins. */
    ARRAY(struct role_column) info;
    const char *group;
    const char *fold_by;  /* no feature, unless `features` names it */
    const char *fold_key; /* the column whose fold keys are spooled: that one, or a later job's */
    bool label_implied;   /* none was named, which only sparse files allow */
    /* With no `features`, all other columns are features. */
    struct dictionary features, dropped, categorical;
    const struct schema *model; /* if `features` are its features, in their order; or NULL */
    struct markers markers, label_markers;
    size_t max_categories;
    uint64_t min_category_count; /* or 0 */
    bool drop_bad_rows, has_no_header;
};

/* `model` is NULL, or the schema that the data has to follow. Borrows from both. */
void roles_init(struct roles *roles, const json_t *spec, const struct schema *model);
void roles_free(struct roles *roles);

enum role role_of(const struct roles *roles, const char *name);
/* The same for a column that a pattern of --features or --drop covers. */
enum role role_if_covered(const struct roles *roles, const char *name);
enum role role_of_heading(const struct roles *roles, const struct heading *heading);
/* How many of `info` have the role, and where they start. */
size_t roles_count(const struct roles *roles, enum role role);
size_t roles_first(const struct roles *roles, enum role role);
/* For read_options.wants. */
bool roles_want(const void *roles, const struct heading *heading);

/* The sets of a job are numbered: the training set, the rows held out of it if any, and then one
 * for each --valid. */
enum { SET_TRAIN, SET_HELD_OUT };
bool spec_holds_rows_out(const json_t *spec);
size_t spec_set_count(const json_t *spec);
/* "train", and "valid" or, if there are several or folds, "valid1" and so on. The caller frees it.
 */
char *spec_set_name(const json_t *spec, size_t set);
