/* Constraints by feature name, as XGBoost's Python package takes them:
 * monotone_constraints={"age":1} and interaction_constraints=[["age","income"]]. */
#pragma once

#include "executor/table/schema.h"

/* Removes those that go by name, which XGBoost itself cannot read. */
void constraints_remove_named(json_t *params);
/* Rewrites them by position. */
bool constraints_resolve(json_t *params, const struct schema *schema, struct error *error);

/* Whether those by position are such as constraints_spread can read. XGBoost refuses the others. */
bool constraints_can_spread(const json_t *params, size_t width);
/* Rewrites them for twin columns, given the feature of each column: see twins.h. */
void constraints_spread(json_t *params, const size_t *features, size_t columns);
