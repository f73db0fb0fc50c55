/* Columns as readers give them, laid out as in Apache Arrow. value.h says what their cells mean. */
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
     * "u" text, "tsu:UTC" microseconds since 1970, "n" nothing. Or one of Copse's own for text:
     * see arrow_parquet.h. */
    const char *format;
    enum column_kind kind;
    enum column_storage storage;
    uint32_t width; /* bytes per value; 0 for bits and text */
    double divisor; /* a stored value over this is the number */
    int scale;      /* a decimal's digits after the point */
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

/* The stored number of an integer, a time or a decimal. False for a decimal beyond 128 bits. */
bool column_stored_integer(const struct column *column, size_t row, __int128_t *out);
/* These two are for any column but text. Missing values become NaN. */
void column_to_doubles(const struct column *column, struct picks picks, double *out);
double column_number(const struct column *column, size_t row);
/* The first `count` rows of a float32 column. */
void column_copy_floats(const struct column *column, size_t count, float *out);

/* A column that owns its values. A zeroed one is ready for column_take, and may be used again. */
struct column_copy {
    struct column column;
    struct buffer valid, values, starts;
};

/* Copies the picked rows exactly. The copy borrows the field's strings. */
void column_take(const struct column *column, struct picks picks, struct column_copy *out);
void column_copy_free(struct column_copy *copy);
