/* `copse predict --reasons`: the features whose contributions moved a row's margin most, either
 * way. */
#pragma once

#include "executor/score/scorer.h"

struct reasons {
    size_t count, width;        /* `count` is 0 without the flag */
    struct column_copy names;   /* of all features */
    struct column_copy *chosen; /* by place */
    ARRAY(uint32_t) features;   /* by place, and then by row */
    ARRAY(float) contributions;
};

/* Free them also after a failure. */
bool reasons_open(struct reasons *reasons, const struct scorer *scorer, struct error *error);
/* `classes` says whose margin is explained for each row. Gives values to two columns for each
 * place: the feature's name, and its contribution. */
void reasons_fill(struct reasons *reasons, struct scores contributions, const uint32_t *classes,
                  size_t rows, struct column *columns);
void reasons_free(struct reasons *reasons);
