/* The tests of --where and --valid-where. docs/data.md has their grammar. */
#pragma once

#include "common/array.h"
#include "common/error.h"

/* The outcomes of a comparison, as bits. */
enum order { ORDER_LESS = 1, ORDER_EQUAL = 2, ORDER_GREATER = 4, ORDER_MISSING = 8 };

struct condition {
    char *column;
    char *value;     /* NULL in "is null" and "is not null" */
    unsigned passes; /* the orders of the column's value against `value` that pass */
};

/* Whether it is one of <, <=, > and >=. */
static inline bool condition_is_ordering(const struct condition *condition) {
    return !(condition->passes & ORDER_LESS) != !(condition->passes & ORDER_GREATER);
}

/* There is no clause for "not": it is carried down into what the conditions let pass. So a missing
 * value passes neither a comparison nor its opposite, as in SQL. */
struct clause {
    enum { CLAUSE_ALL, CLAUSE_ANY, CLAUSE_CONDITION } kind;
    size_t condition; /* its index */
    ARRAY(struct clause) parts;
};

/* A zeroed one passes everything. */
struct conditions {
    ARRAY(struct condition) all;
    struct clause whole;
    /* A "not" or a bracket in it could also be the start of a column's name. */
    bool depends_on_columns;
};

struct column_lookup {
    bool (*has)(const void *context, const char *name);
    const void *context;
};

/* Replaces `*out` with those of `text`, which may be NULL. `columns` is NULL if they are not known
 * yet. Fails with ERROR_USAGE, naming `flag`. */
bool conditions_parse(const char *flag, const char *text, const struct column_lookup *columns,
                      struct conditions *out, struct error *error);
void conditions_free(struct conditions *conditions);

/* Whether no row can pass, given which conditions no row passes. */
bool conditions_exclude(const struct conditions *conditions,
                        bool (*excludes)(const void *context, const struct condition *condition),
                        const void *context);
