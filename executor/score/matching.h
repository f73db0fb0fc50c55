/* Which column of a file is which input of a model: by name where both have names, and otherwise by
 * position. docs/predicting.md has the rules. */
#pragma once

#include "executor/table/reader.h"
#include "executor/table/roles.h"

struct matching {
    const struct schema *schema;
    const struct roles *roles;
    bool needs_targets;   /* labels, weights and queries, as for evaluating */
    bool skips_feature_0; /* the model was trained on LIBSVM, and does not use index 0 */
    json_t *warnings;     /* an object that gets each as a key */
    /* For the open partition: headings, or NULL for what it lacks and need not have. */
    ARRAY(struct heading *) features, info; /* as in the schema, and in roles.info */
    struct heading *group;
};

bool matching_run(struct matching *matching, struct reader *reader, struct error *error);
void matching_free(struct matching *matching);
