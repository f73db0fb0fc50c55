/* The types with which text is read, in CSV, in Hive folders and in Parquet's text columns. As JSON
 * they are an object with a column_type for each column. Under "", which names no column, are the
 * conventions of a model's training data. */
#pragma once

#include "executor/table/schema.h"
#include "executor/table/summary.h"
#include "executor/table/text/census.h"

struct column_type {
    enum text_type type;
    /* An array of the known categories that CSV's rules would lose: NA, empty text, padded names.
     * May be NULL. */
    json_t *fragile_categories;
    bool had_no_gaps;  /* so an empty cell is the empty category, if that is known */
    bool is_indicator; /* a number that may also be spelt as a boolean */
};

/* Borrows from `types`. TYPE_UNKNOWN for a column that has none. */
struct column_type types_get(const json_t *types, const char *column);
/* Whether the column is settled as numbers, booleans or times. */
bool types_convert(const json_t *types, const char *column);
/* Reads the column as this feature's training did. If it already has another type, as for another
 * model, it becomes text, which each model then converts in its own way. */
void types_add_feature(json_t *types, const char *column, const struct feature *feature);
void types_add_conventions(json_t *types, const struct schema *schema);
/* For read_options.types: reads all columns as the model's training did. */
json_t *types_for_schema(const struct schema *schema);

/* Keeps --decimal and --date-order, for later files that leave them open. */
void schema_keep_conventions(struct schema *schema, const json_t *spec);

/* What the first reading of all files found. */
struct type_evidence {
    const json_t *findings;     /* of all rows */
    const struct summary *sets; /* to make formats agree; none if the types are already given */
    size_t set_count;
};

/* If some cells were read wrongly, sets `*types` to the read_options.types with which everything
 * must be read again. Appends {"say": ...} and {"warn": ...} to `notes`. With `problems`, an array,
 * it appends every message there instead of failing with the first. */
bool types_settle(struct type_evidence evidence, const json_t *spec, json_t *notes,
                  json_t *problems, json_t **types, struct error *error);
