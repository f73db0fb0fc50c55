/* Several models that score one reading of the data. */
#pragma once

#include "executor/score/scorer.h"

struct scorer_set {
    struct scorer *items;
    size_t count;
    bool wants_labels;
    struct read_options options; /* made by scorer_set_prepare */
};

/* Once the scorers are open: lends labels and classes to those that lack them, and makes the
 * options that read what all need. */
bool scorer_set_prepare(struct scorer_set *scorers, struct error *error);
/* Also frees the scorers, and the array of them. */
void scorer_set_free(struct scorer_set *scorers);
