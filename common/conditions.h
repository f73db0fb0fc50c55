/* The tests of --where and --valid-where: comparisons of a column with a value, joined by "and". */
#pragma once

#include "common/array.h"
#include "common/error.h"

/* The outcomes of a comparison, as bits. */
enum order { ORDER_LESS = 1, ORDER_EQUAL = 2, ORDER_GREATER = 4 };

struct condition {
    char *column, *value;
    unsigned passes; /* the orders of the column's value against `value` that pass */
};

struct conditions {
    ARRAY(struct condition) all;
};

/* Appends those of `text`, which may be NULL. Fails with ERROR_USAGE, naming `flag`. */
bool conditions_parse(const char *flag, const char *text, struct conditions *out,
                      struct error *error);
void conditions_free(struct conditions *conditions);
