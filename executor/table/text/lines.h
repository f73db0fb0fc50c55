/* Where the records of a CSV file end. Arrow parses them, but it cannot start in the middle of a
 * file, and it keeps no line numbers. All text given here must be followed by a zero byte. */
#pragma once

#include "common/array.h"
#include "executor/table/arrow_text.h"

struct record_extent {
    size_t size;      /* with its line end; 0 if it does not end within the text */
    size_t text_size; /* without */
    uint32_t lines;
    uint32_t stray_quotes; /* those that neither start nor end a field */
    bool is_runaway;       /* a quote was never closed, or was closed lines later in mid-field */
    bool has_spaced_quote; /* as in: 1, "a" */
};

/* The record that `text` starts with. If `is_last`, the end of the text ends it. */
struct record_extent record_scan(struct syntax syntax, struct bytes text, bool is_last);
/* Moves each opening quote to the start of its field, where alone Arrow takes it for one. */
void record_mend_quotes(struct syntax syntax, uint8_t *text, size_t size);
/* Whether it holds only spaces, separators, dashes and empty quotes. */
bool record_is_blank(struct syntax syntax, struct bytes record);

struct cells {
    ARRAY(struct bytes) items;
};
/* Sets `out` to the fields, trimmed and without their outer quotes, and returns their number. */
size_t record_split(struct syntax syntax, struct bytes record, struct cells *out);

/* Where a record starts in text taken from the middle of a file, or SIZE_MAX if none is seen. */
size_t records_find_start(struct syntax syntax, size_t width, struct bytes text, bool is_last);
