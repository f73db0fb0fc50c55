/* What one cell means, whatever format and type held it. Training, filters and scoring all compare,
 * name and convert cells through this file, so that they cannot disagree. */
#pragma once

#include "executor/table/column.h"

struct value {
    /* KIND_EMPTY if it is missing. A number that is exactly whole is KIND_INTEGER in any type. */
    enum column_kind kind;
    __int128_t whole;  /* of a boolean or an integer; of a time, microseconds */
    double number;     /* of all but text; of a time, seconds */
    struct bytes text; /* of text */
};

struct value value_at(const struct column *column, size_t row);
/* What text spells, or the text without its padding. `conventions` are bits of text/token.h. */
struct value value_of_text(struct bytes text, unsigned conventions);

static inline bool value_is_number(struct value value) {
    return value.kind == KIND_BOOLEAN || value.kind == KIND_INTEGER || value.kind == KIND_REAL;
}

/* Less than, equal to or more than 0. Both are numbers, both are times, or both are text. */
int value_compare(struct value left, struct value right);

/* The values that --missing names. */
struct markers {
    ARRAY(struct bytes) texts;
    ARRAY(struct value) values; /* those that spell a number or a time */
};

/* Borrows from `texts`, an array of strings or NULL. */
struct markers markers_make(const json_t *texts);
/* The same for labels, weights and query ids, which `--missing 0` spares. */
struct markers markers_make_for_labels(const json_t *texts);
void markers_free(struct markers *markers);
bool markers_have_text(const struct markers *markers, struct bytes text);
/* For the entries of sparse rows. */
bool markers_have_float(const struct markers *markers, float number);

/* As value_at, but missing also where a marker says so. `markers` may be NULL. */
struct value value_unless_marked(const struct column *column, size_t row,
                                 const struct markers *markers);

/* For any column but text. Missing values become NaN, and what is too large becomes infinite.
 * Returns false if an integer lost digits. */
bool column_to_floats(const struct column *column, struct picks picks,
                      const struct markers *markers, float *out);

enum cell_state { CELL_PRESENT, CELL_MISSING, CELL_NOT_WHOLE };

#define CELL_DIGITS_BYTES 48
/* A value as an exact name, for categories and keys: text as it is, and a whole number or whole
 * seconds in decimal, written into `digits`. */
enum cell_state value_name(struct value value, char digits[CELL_DIGITS_BYTES], struct bytes *out);

static inline enum cell_state column_name(const struct column *column, size_t row,
                                          const struct markers *markers,
                                          char digits[CELL_DIGITS_BYTES], struct bytes *out) {
    return value_name(value_unless_marked(column, row, markers), digits, out);
}
