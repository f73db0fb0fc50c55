/* What the CSV and LIBSVM readers share: a partition's text, a block of whole records at a time. */
#pragma once

#include "executor/table/reader.h"
#include "executor/table/text/converter.h"
#include "executor/table/text/dialect.h"

struct text_reader {
    struct reader *reader;
    struct source source;
    struct dialect dialect;
    uint64_t begin; /* of the partition's first record, in the text */
    uint64_t lines; /* before the block, within the partition */
    size_t block_size;
    bool is_last_block;

    /* The block is the start of the window. These are for each of its rows. */
    ARRAY(struct bytes) rows;
    ARRAY(uint64_t) row_lines;
    ARRAY(bool) bad_rows;
    ARRAY(uint32_t) picks;

    const struct text_kind *kind;
    void *state;
};

struct text_kind {
    /* Looks at the start of the text, and fills in the dialect and the reader's headings. */
    bool (*open)(struct text_reader *text, struct error *error);
    /* Fills in all but the picks. It may remove rows from the block. */
    bool (*convert)(struct text_reader *text, struct batch *batch, struct error *error);
    /* May be NULL. Called after the partition's last block. */
    void (*finish)(struct text_reader *text);
    void (*close)(struct text_reader *text);
};

extern const struct text_kind csv_kind, libsvm_kind;

bool libsvm_recognises(struct bytes head);

/* For a row that `error` finds fault with. Marks it as bad under --drop-bad-rows, and otherwise
 * fails with its line. */
bool text_reject_row(struct text_reader *text, size_t row, struct error *error);
/* Puts the row's line before the message, and returns false. */
bool text_fail_at(struct text_reader *text, size_t row, struct error *error);
