/* Deciding, once all loads have ended, what the features are. */
#pragma once

#include "executor/table/roles.h"
#include "executor/table/summary.h"

/* The merged summaries of a job's sets. */
struct settling {
    const struct roles *roles;
    const struct summary *sets; /* the training set first */
    size_t set_count;
    json_t *notes; /* gets {"say": ...} and {"warn": ...} */
};

void settling_note(const struct settling *settling, const char *how, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fills in the width and features of `schema` or, if it has a width, checks the data against it. */
bool settle_features(const struct settling *settling, struct schema *schema, struct error *error);
/* The kind that covers a column in all sets. Fails if files disagree, or one lacks it. */
bool settle_kind(const struct settling *settling, const char *name, enum column_kind *out,
                 struct error *error);
/* A column's names in the order of its categories or classes: by value if they are integers. */
struct dictionary settle_names(const struct dictionary *names, bool integers);

/* How many training rows have the feature. */
uint64_t feature_present(const struct summary *train, const struct schema *schema, size_t feature);
