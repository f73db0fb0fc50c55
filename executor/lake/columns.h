/* How a table's columns are described to the readers of its files, for Delta and Iceberg alike.
 *
 * An entry's `table` is {"fields": [FIELD, ...], "keys": {ID: FIELD, ...}}. The keys are the
 * columns that equality deletes match on. A FIELD has:
 *
 *   name          what users call it
 *   id            its Parquet field id, if it is found by that in a file that has ids
 *   stored        the names by which it is found otherwise
 *   format        its type in Arrow's C data interface. Without one, it has the file's.
 *   is_uuid       its format is text, but the metadata has its bytes
 *   fields        the members of a struct
 *   is_opaque     it is a variant or the like, whose parts in the file mean nothing alone
 *   slots         Spark's "ml_attr" of a vector
 *   key           what its value is called among a file's constants
 *   is_partition  that value counts even if the file has the column
 *   default       its value in a file that has neither
 *
 * An entry's `table_notes` is the text of {"constants": {KEY: VALUE, ...}, "deletes": [...]}, where
 * both may be absent. A VALUE is text to parse, a number in the
 * format's own unit, a boolean, null, or {"hex": DIGITS} for bytes. deletions.h describes the
 * deletes. */
#pragma once

#include "executor/table/value.h"

/* A column, after the structs that it is in. */
typedef ARRAY(const json_t *) field_path;

/* Refuses the "fields" of a struct in a table's own schema, unless they are an array and not too
 * deep. */
bool table_check_fields(const json_t *fields, int depth, struct error *error);
/* Finds a column as readers do. The path is empty if there is none. The caller frees it. */
field_path table_find_column(const json_t *fields, const char *name);
/* NULL for text that is no such type. Gives a format for "decimal(10, 2)". */
json_t *decimal_format(const char *type);
/* A constant or a statistic as a cell of the field would be, or KIND_EMPTY if that is not sure.
 * Borrows any text. */
struct value field_value(const json_t *field, const json_t *given);
