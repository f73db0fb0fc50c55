/* The columns of a reader whose batches are arrays of Arrow's C data interface. */
#pragma once

#include "executor/table/arrow_parquet.h"
#include "executor/table/reader.h"

struct arrow_columns {
    ARRAY(struct column) wanted;
    ARRAY(int) fields; /* the flat ones among them, which are what an array has */
};

/* Gives the reader the first `count` fields as headings, and chooses among them. `pandas` is that
 * member of the metadata, which may be empty. */
bool arrow_columns_choose(struct arrow_columns *columns, struct reader *reader,
                          const struct ArrowSchema *schema, int count, const char *pandas,
                          const char *(*logical_format)(const struct reader *reader, int field),
                          struct error *error);
/* Points the batch's columns at the array. */
void arrow_columns_view(struct arrow_columns *columns, const struct ArrowArray *array,
                        struct batch *batch);
void arrow_columns_free(struct arrow_columns *columns);

void column_view_array(struct column *column, const struct ArrowArray *array);

/* Both accept one that is zeroed, or has been released. */
static inline void arrow_array_release(struct ArrowArray *array) {
    if (array->release != NULL)
        array->release(array);
}
static inline void arrow_schema_release(struct ArrowSchema *schema) {
    if (schema->release != NULL)
        schema->release(schema);
}
