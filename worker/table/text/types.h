/* The types with which text is read: an object of names from text_type_name, by column.
 * Under "", which names no column, are the conventions of a model's training data. */
#pragma once

#include "worker/table/schema.h"

/* For read_options.types: reads text as the model's training read it. */
json_t *types_for_schema(const struct schema *schema);

/* Keeps --decimal and --date-order, for later files that leave them open. */
void schema_keep_conventions(struct schema *schema, const json_t *spec);

/* Judges the findings of all shares, an array in the order of the plan. If some cells were read
 * wrongly, sets `*types` to the read_options.types with which everything must be read again.
 * Appends {"say": ...} and {"warn": ...} to `notes`. With `problems`, an array, it appends every
 * message there instead of failing with the first. */
bool types_settle(const json_t *findings, const json_t *spec, json_t *notes, json_t *problems,
                  json_t **types, struct error *error);
