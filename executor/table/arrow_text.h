/* Apache Arrow's CSV parser, number conversions, time zones and decompressors behind a C header. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* How the records of a CSV file are written. */
struct syntax {
    char separator;
    bool escaping; /* a quote inside quotes follows a backslash */
    bool keeps_empty_lines;
};

struct arrow_csv;

/* Parses whole records. A record that has not `columns` fields is skipped,
 * after a call to `misfit` with where it starts in `block`. */
bool arrow_csv_parse(struct syntax syntax, size_t columns, struct bytes block,
                     void (*misfit)(void *context, size_t offset, size_t fields), void *context,
                     struct arrow_csv **out, struct error *error);
size_t arrow_csv_rows(const struct arrow_csv *csv);
/* Fills in a cell for each row, without its quotes. They are valid until `csv` is freed. */
void arrow_csv_column(const struct arrow_csv *csv, size_t column, struct bytes *cells,
                      bool *quoted);
/* Accepts NULL. */
void arrow_csv_free(struct arrow_csv *csv);

/* The whole of `text`, correctly rounded. Takes exponents, "inf" and "nan". */
bool arrow_parse_double(struct bytes text, double *out);

#define ARROW_NUMBER_BYTES 64
/* The shortest text that reads back the same. They return its size, and add no terminator. */
size_t arrow_format_float(float value, char out[ARROW_NUMBER_BYTES]);
size_t arrow_format_double(double value, char out[ARROW_NUMBER_BYTES]);

/* How far a zone such as Europe/Oslo is ahead of UTC at a local time; in an hour that comes twice,
 * the first. False if the machine's time zone database lacks the zone. */
bool arrow_zone_offset(struct bytes zone, int64_t local_seconds, int64_t *offset_seconds);

enum codec { CODEC_GZIP, CODEC_ZSTD };

struct arrow_inflater;

bool arrow_inflater_open(enum codec codec, struct arrow_inflater **out, struct error *error);
/* Advances `in`, and appends up to `room` bytes to `out`. `*ended` says whether a stream ended
 * there; another may follow. */
bool arrow_inflate(struct arrow_inflater *inflater, struct bytes *in, size_t room,
                   struct buffer *out, bool *ended, struct error *error);
/* Accepts NULL. */
void arrow_inflater_free(struct arrow_inflater *inflater);
