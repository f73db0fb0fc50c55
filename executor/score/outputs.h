/* The columns that `copse predict` adds, from XGBoost's rows of scores. */
#pragma once

#include "executor/score/reasons.h"

struct outputs {
    enum score_type type;
    size_t per_row;   /* the most scores that a row needs at once */
    bool names_class; /* the first column is the likeliest class */
    bool needs_softmax;
    ARRAY(struct column) columns;
    ARRAY(char *) names;

    struct column_copy classes, chosen;
    ARRAY(uint32_t) best;
    ARRAY(float) values;
    struct reasons reasons; /* whose columns are the last */
};

/* Names the columns. Free the outputs also after a failure. */
bool outputs_open(struct outputs *outputs, struct scorer *scorer, struct error *error);
/* Gives the columns the values of so many rows. */
void outputs_fill(struct outputs *outputs, struct scores scores, size_t rows);
/* After that, gives the reasons theirs from the same rows' contributions. */
void outputs_fill_reasons(struct outputs *outputs, struct scores contributions, size_t rows);
void outputs_free(struct outputs *outputs);
