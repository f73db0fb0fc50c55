/* How a CSV file is laid out, as its first rows show. Every partition of a file looks at the same
 * rows, and so agrees with the others. */
#pragma once

#include "executor/table/text/lines.h"
#include "executor/table/text/source.h"

struct dialect {
    struct syntax syntax;
    size_t width;        /* fields in a row; 0 if the file is blank */
    ARRAY(char *) names; /* fewer than `width` if rows end with unnamed, empty fields */
    bool has_row_names;  /* as R writes: a first column that the header leaves out */
    bool keeps_empty_rows;
    bool is_spaced;      /* a space follows each separator */
    uint64_t data_start; /* in the text */
    uint64_t lines_above_data, title_lines;
    bool has_comments;   /* lines that start with # are no rows */
    struct bytes header; /* within `head`; empty with --no-header */

    struct buffer head;
    bool head_is_all;
    ARRAY(struct bytes) sample; /* the data rows within `head` */
    uint8_t *proven;            /* conventions by column, and then for all; NULL until asked for */
    uint8_t *quoting;           /* by column; NULL until asked for */
};

/* How the first rows quote a column, as bits. */
enum quoting { QUOTES_ALL_TEXT = 1, HAS_QUOTED_EMPTY = 2, HAS_BARE_EMPTY = 4 };

/* Copies the start of `source`, without moving its window, into a zeroed dialect. */
bool dialect_read_head(struct dialect *dialect, struct source *source, struct error *error);
/* Without a byte order mark. */
struct bytes dialect_head(const struct dialect *dialect);
/* Fills in the rest from the head, the spec's flags and `keeps_empty_rows`. */
bool dialect_sniff(struct dialect *dialect, const json_t *spec, struct error *error);
void dialect_free(struct dialect *dialect);
/* The conventions that the first rows prove in a column or, for `width`, in any column. */
unsigned dialect_proven(struct dialect *dialect, size_t column);
unsigned dialect_quoting(struct dialect *dialect, size_t column);
