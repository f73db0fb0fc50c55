/* Turns the cells of one text column into a typed column, batch by batch. */
#pragma once

#include "executor/table/reader.h"
#include "executor/table/text/types.h"

struct dialect;

struct converter {
    const char *name;
    const struct read_options *options;
    /* TYPE_UNKNOWN reads each batch as whatever fits it, and leaves the verdict to the census. */
    struct column_type settled;
    bool has_default_markers; /* NA and the like are missing even among text */
    bool is_provisional;      /* a verdict will follow, so strays can be left out for now */
    bool is_tolerant;         /* a stray is only missing */
    bool drops_bad_rows;
    bool is_verbatim;        /* text, with nothing trimmed and only empty cells missing */
    unsigned known, proven;  /* conventions: in force, and shown by the cells so far */
    unsigned trained;        /* conventions of the model, for a file that proves none */
    struct dialect *dialect; /* may be NULL */
    size_t index;            /* among the dialect's columns */

    struct census census;
    struct column_copy result;
};

/* One batch's cells, and room that the columns of a batch use in turn. */
struct cell_batch {
    size_t count;
    struct bytes *cells;   /* trimmed in place */
    const bool *quoted;    /* of each cell; NULL where no text is read as text */
    const uint64_t *lines; /* of each row; NULL where no verdict follows */
    const struct markers *markers;
    bool *bad_rows; /* set for rows that are to be left out */
    size_t failed_row;
    ARRAY(uint8_t) classes;
    ARRAY(int64_t) integers;
};

struct converter converter_make(const char *name, const struct read_options *options);
/* Fills in converter->result, which borrows nothing from the cells. */
bool converter_run(struct converter *converter, struct cell_batch *batch, struct error *error);
/* Converts the picked rows of a text column, for a settled type that is not text. The result has
 * the column's rows, and the others are missing. On failure, sets `*failed_row`. */
bool converter_run_column(struct converter *converter, const struct column *text,
                          struct picks picks, const struct markers *markers, size_t *failed_row,
                          struct error *error);
void cell_batch_free(struct cell_batch *batch);
