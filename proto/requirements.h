/* The tests of `copse evaluate --require`, such as "auc > 0.8" and "aucpr >= first + 0.005". */
#pragma once

#include "common/array.h"
#include "common/json.h"

struct requirement {
    const char *text; /* borrowed from the spec */
    char *metric;
    unsigned passes;  /* as in conditions.h */
    bool is_relative; /* `bound` is added to the first model's score */
    double bound;
};

typedef ARRAY(struct requirement) requirement_list;

/* Fails with ERROR_USAGE. Free the list either way. */
bool requirements_read(const json_t *spec, requirement_list *out, struct error *error);
void requirements_free(requirement_list *requirements);
