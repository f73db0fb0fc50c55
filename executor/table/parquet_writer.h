/* Writes a Parquet file through the store. Nothing is at the path until it is committed. */
#pragma once

#include "executor/table/column.h"

struct parquet_writer;

/* Takes the names and formats from `columns`, and none of their values. */
bool parquet_writer_open(const char *path, const struct column *columns, size_t count,
                         struct parquet_writer **out, struct error *error);
/* Writes the first `rows` of columns with the same fields, as one row group. */
bool parquet_writer_write(struct parquet_writer *writer, const struct column *columns, size_t rows,
                          struct error *error);
bool parquet_writer_commit(struct parquet_writer *writer, struct error *error);
/* Accepts NULL. */
void parquet_writer_close(struct parquet_writer *writer);
