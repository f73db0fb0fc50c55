/* Writing columns out: as CSV, or gathered into one type for Parquet. */
#pragma once

#include "executor/table/value.h"

/* A field, quoted if need be. Text that a spreadsheet would run gets a ' before it. */
void csv_append_text(struct buffer *out, struct bytes text);
void csv_append_rows(struct buffer *out, const struct column *columns, size_t count, size_t rows);

/* Adds to the keys of `formats` what these rows need. Untyped text counts as int64 if it holds only
 * whole numbers, written so that they come back the same. */
void formats_note(json_t *formats, const struct column *column, size_t rows, bool is_untyped);
/* A format that holds, exactly, the values of all the formats that are keys of `formats`. */
const char *format_covering(const json_t *formats);

/* Empties a column and gives it a field. */
void builder_start(struct column_copy *builder, struct field field);
/* Appends to a builder that has `filled` rows. The column's format is the builder's, or one that it
 * covers; or it is text that spells integers. */
void builder_append(struct column_copy *builder, size_t filled, const struct column *column,
                    size_t rows);
