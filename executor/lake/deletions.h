/* The rows that a table has deleted from one of its data files.
 *
 * The "deletes" of the file's notes are objects of these forms:
 *
 *   {"vector": PATH, "offset", "bytes", "count"}   a framed bitmap of `count` positions
 *   {"inline": Z85, "bytes", "count"}              the same in the log itself
 *   {"positions": PATH, "size", "of": TEXT}        a Parquet file's positions for the path TEXT
 *   {"equality": PATH, "size", "ids": [ID, ...]}   a Parquet file of values of the table's keys */
#pragma once

#include "executor/store/store.h"
#include "executor/table/column.h"

/* For one thread. It keeps what the next file of the table is likely to need too. */
struct deletions;

struct deletions *deletions_new(void);
/* Replaces those of the file before. This thread must have no Parquet file open. */
bool deletions_load(struct deletions *deletions, const struct store_entry *entry,
                    struct error *error);
/* These three accept NULL. */
bool deletions_are_any(const struct deletions *deletions);
/* An array of the fields whose values deletions_have needs, or NULL. */
json_t *deletions_key_fields(const struct deletions *deletions);
/* `position` counts from the start of the file, and `row` is that row in `keys`. */
bool deletions_have(struct deletions *deletions, uint64_t position, const struct column *keys,
                    size_t row);
/* Accepts NULL. */
void deletions_free(struct deletions *deletions);
