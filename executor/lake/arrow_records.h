/* The rows of a Parquet file with nested columns, as JSON. */
#pragma once

#include "common/json.h"

struct store_file;

/* Reads the columns that are, or are within, those of `members`, such as "add.path", which ends
 * with NULL. `visit` gets an object for each row, without its nulls. Maps become objects, and
 * values of other types than text, whole numbers and booleans become null. */
bool arrow_read_records(struct store_file *file, const char *const *members,
                        bool (*visit)(void *context, const json_t *row, struct error *error),
                        void *context, struct error *error);
