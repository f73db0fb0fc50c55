/* Columns as readers give them, laid out as in Apache Arrow, and their conversion to numbers. */
#pragma once

#include "common/array.h"
#include "common/json.h"

/* What values mean, whatever their width. */
enum column_kind {
    KIND_EMPTY, /* nothing but missing values */
    KIND_BOOLEAN,
    KIND_INTEGER,
    KIND_REAL,
    KIND_TIME, /* as a number, seconds: since 1970 UTC, since midnight, or elapsed */
    KIND_TEXT,
    KIND_NESTED, /* lists, structs and the like, whose values are never decoded */
    KIND_COUNT
};

const char *kind_name(enum column_kind kind);
/* KIND_COUNT for NULL or an unknown name. */
enum column_kind kind_from_name(const char *name);

/* How values are held. The letters are Arrow's. */
enum column_storage {
    STORAGE_NONE = 'n',
    STORAGE_BITS = 'b',
    STORAGE_I8 = 'c',
    STORAGE_U8 = 'C',
    STORAGE_I16 = 's',
    STORAGE_U16 = 'S',
    STORAGE_I32 = 'i',
    STORAGE_U32 = 'I',
    STORAGE_I64 = 'l',
    STORAGE_U64 = 'L',
    STORAGE_F32 = 'f',
    STORAGE_F64 = 'g',
    STORAGE_DECIMAL = 'd',
    STORAGE_TEXT = 'u',
};

struct field {
    const char *name;
    /* A format of Arrow's C data interface: "f" float32, "g" float64, "l" int64, "b" boolean,
     * "u" text, "tsu:UTC" microseconds since 1970, "n" nothing. */
    const char *format;
    enum column_kind kind;
    enum column_storage storage;
    uint32_t width; /* bytes per value; 0 for bits and text */
    double divisor; /* a stored value over this is the number */
};

/* Borrows both strings. */
struct field field_make(const char *name, const char *format);

struct column {
    struct field field;
    const uint8_t *valid;  /* a bit per row, lowest first; NULL if none is missing */
    const void *values;    /* for text, the bytes of all rows */
    const int32_t *starts; /* for text, where each row starts, and then the end */
    size_t offset;         /* of row 0 in `valid` and in `values` or `starts` */
};

/* Some rows of a batch, in rising order. */
struct picks {
    const uint32_t *rows; /* NULL: the first `count` */
    size_t count;
};

static inline size_t picked(struct picks picks, size_t index) {
    return picks.rows ? picks.rows[index] : index;
}

static inline bool column_has(const struct column *column, size_t row) {
    size_t bit = column->offset + row;
    return column->field.storage != STORAGE_NONE &&
           (column->valid == NULL || (column->valid[bit / 8] >> (bit % 8) & 1));
}

static inline struct bytes column_text(const struct column *column, size_t row) {
    const int32_t *start = column->starts + column->offset + row;
    return (struct bytes){(const uint8_t *)column->values + start[0], start[1] - start[0]};
}

/* The values that --missing names. */
struct markers {
    ARRAY(struct bytes) texts;
    ARRAY(double) numbers; /* those that read as numbers */
};

/* Borrows from `texts`, an array of strings or NULL. */
struct markers markers_make(const json_t *texts);
void markers_free(struct markers *markers);

/* The next three are for any column but text. Missing values become NaN. */
void column_to_doubles(const struct column *column, struct picks picks, double *out);
/* What is too large for float32 becomes infinite. Returns false if an integer lost digits. */
bool column_to_floats(const struct column *column, struct picks picks,
                      const struct markers *markers, float *out);
double column_number(const struct column *column, size_t row);

enum cell_state { CELL_PRESENT, CELL_MISSING, CELL_NOT_WHOLE };

#define CELL_DIGITS_BYTES 24
/* A value as an exact name, for categories and keys: text as it is, and a whole number in decimal,
 * written into `digits`. `markers` may be NULL. */
enum cell_state column_name(const struct column *column, size_t row, const struct markers *markers,
                            char digits[CELL_DIGITS_BYTES], struct bytes *out);

/* A column that owns its values. A zeroed one is ready for column_take, and may be used again. */
struct column_copy {
    struct column column;
    struct buffer valid, values, starts;
};

/* Copies the picked rows exactly. The copy borrows the field's strings. */
void column_take(const struct column *column, struct picks picks, struct column_copy *out);
void column_copy_free(struct column_copy *copy);
