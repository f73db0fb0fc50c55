/* Apache Arrow's Parquet code behind a C header. Data crosses in Arrow's C data interface. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <arrow/c/abi.h>
#include <stddef.h>

/* Formats for text that has a logical type in Parquet. They start as Arrow's for text does. */
#define FORMAT_UUID "uuid"
#define FORMAT_JSON "ujson"

struct json_t;
struct store_entry;
struct store_file;
struct store_writer;

/* Several threads may use one at once. */
struct arrow_footer;

bool arrow_footer_parse(struct bytes encoded, struct arrow_footer **out, struct error *error);
/* Accepts NULL. */
void arrow_footer_free(struct arrow_footer *footer);

/* What decoding may take. It raises the thread's claim as it goes: see memory_budget.h. */
struct arrow_meter {
    uint64_t other_bytes;   /* counted besides Arrow's own */
    uint64_t limit_bytes;   /* for both together */
    uint64_t refused_bytes; /* set to both together, if they pass the limit or cannot be claimed */
};

/* Which columns a file is seen to have. With a zeroed one they are its own. Either way, structs,
 * lists of numbers and Spark's vectors are taken apart into flat fields. */
struct arrow_view {
    const struct json_t *fields;    /* a table's: see lake/columns.h */
    const struct json_t *constants; /* the file's partition values, by their fields' keys */
    bool reads_no_rows;             /* so lists, whose length only rows show, are left whole */
};

/* For one thread. */
struct arrow_parquet;

/* Borrows what `view` points to. */
bool arrow_parquet_open(struct store_file *file, const struct arrow_footer *footer,
                        const struct arrow_view *view, struct arrow_parquet **out,
                        struct error *error);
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
/* Calls store_announce for what those fields of a row group need. */
bool arrow_parquet_announce(const struct arrow_parquet *parquet, const struct store_entry *entry,
                            int group, const int *fields, size_t count, struct error *error);
/* Two rows, with a flat field's least and greatest value in a row group. False if not known. */
bool arrow_parquet_bounds(const struct arrow_parquet *parquet, int group, int field,
                          struct ArrowArray *out, struct ArrowSchema *type);

struct arrow_group_sizes {
    uint64_t whole_bytes; /* of all pages, packed and unpacked */
    uint64_t usual_bytes; /* what decoding takes if pages have the usual size */
};

bool arrow_parquet_sizes(const struct arrow_parquet *parquet, int group, const int *fields,
                         size_t count, struct arrow_group_sizes *out, struct error *error);
struct arrow_meter *arrow_parquet_meter(struct arrow_parquet *parquet);
uint64_t arrow_parquet_used_bytes(const struct arrow_parquet *parquet);
/* Starts reading flat fields of a row group, which begins at that row of the file. */
bool arrow_parquet_start(struct arrow_parquet *parquet, int group, int64_t first_row,
                         const int *fields, size_t count, int64_t batch_rows, struct error *error);
/* At the group's end, out->release is NULL. With no fields, batches keep their first size. */
bool arrow_parquet_next(struct arrow_parquet *parquet, int64_t rows, struct ArrowArray *out,
                        struct error *error);
/* Frees what reading the group took. */
void arrow_parquet_stop(struct arrow_parquet *parquet);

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
