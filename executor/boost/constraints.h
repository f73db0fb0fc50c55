/* Constraints by feature name, as XGBoost's Python package takes them:
 * monotone_constraints={"age":1} and interaction_constraints=[["age","income"]]. */
#pragma once

#include "executor/table/schema.h"

/* Removes those that go by name, which XGBoost itself cannot read. */
void constraints_remove_named(json_t *params);
/* Rewrites them by position. */
bool constraints_resolve(json_t *params, const struct schema *schema, struct error *error);
