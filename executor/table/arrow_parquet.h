/* Apache Arrow's Parquet code behind a C header. Data crosses in Arrow's C data interface. */
#pragma once

#include "common/error.h"

#include <arrow/c/abi.h>
#include <stddef.h>

/* Formats for text that has a logical type in Parquet. They start as Arrow's for text does. */
#define FORMAT_UUID "uuid"
#define FORMAT_JSON "ujson"

struct store_file;
struct store_writer;

struct arrow_parquet;

bool arrow_parquet_open(struct store_file *file, struct arrow_parquet **out, struct error *error);
/* Accepts NULL. */
void arrow_parquet_close(struct arrow_parquet *parquet);
/* Dictionaries are decoded, text and bytes of every layout are "u" and "z", float16 is "f", and
 * a UUID is text in its standard spelling. */
bool arrow_parquet_schema(struct arrow_parquet *parquet, struct ArrowSchema *out,
                          struct error *error);
/* FORMAT_UUID or FORMAT_JSON for a field of that logical type, and otherwise NULL. */
const char *arrow_parquet_logical_format(const struct arrow_parquet *parquet, int field);
/* The footer's value for a key, or empty text. It is valid until the file is closed. */
const char *arrow_parquet_metadata(const struct arrow_parquet *parquet, const char *key);
int arrow_parquet_group_count(const struct arrow_parquet *parquet);
int64_t arrow_parquet_group_rows(const struct arrow_parquet *parquet, int group);
/* Where a flat field of a row group lies in the file. */
bool arrow_parquet_locate(const struct arrow_parquet *parquet, int group, int field,
                          uint64_t *offset, uint64_t *size, struct error *error);
/* Two rows, with a flat field's least and greatest value in a row group. False if not known. */
bool arrow_parquet_bounds(const struct arrow_parquet *parquet, int group, int field,
                          struct ArrowArray *out, struct ArrowSchema *type);
/* Starts reading flat fields of a row group. */
bool arrow_parquet_start(struct arrow_parquet *parquet, int group, const int *fields, size_t count,
                         int64_t batch_rows, struct error *error);
/* At the group's end, out->release is NULL. */
bool arrow_parquet_next(struct arrow_parquet *parquet, struct ArrowArray *out, struct error *error);

struct arrow_parquet_writer;

/* These release the schema or array that they are given. Text of FORMAT_UUID or FORMAT_JSON gets
 * that logical type. */
bool arrow_parquet_create(struct store_writer *sink, struct ArrowSchema *schema,
                          struct arrow_parquet_writer **out, struct error *error);
/* Writes one row group. */
bool arrow_parquet_write(struct arrow_parquet_writer *writer, struct ArrowArray *rows,
                         struct error *error);
bool arrow_parquet_finish(struct arrow_parquet_writer *writer, struct error *error);
/* Accepts NULL. */
void arrow_parquet_writer_free(struct arrow_parquet_writer *writer);
