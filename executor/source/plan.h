/* Sharing a listing among workers and their threads. */
#pragma once

#include "executor/store/store.h"

/* A stretch of a file. Its reader moves both ends to where rows start, by a rule that depends only
 * on the position, so that neighbours lose and repeat nothing. A file that cannot be cut belongs to
 * the partition that holds its middle. */
struct partition {
    struct store_entry entry;
    uint64_t begin, end;
    /* How far a cut may move to reach a cheaper place. The same for all partitions of a file. */
    uint64_t slack;
};

static inline bool partition_is_whole(const struct partition *partition) {
    return partition->begin == 0 && partition->end == partition->entry.size;
}

static inline bool partition_holds_middle(const struct partition *partition) {
    return partition->begin <= partition->entry.size / 2 &&
           partition->entry.size / 2 < partition->end;
}

/* A share is an array of partitions, and may be empty. All that is made of one keeps its order, so
 * rows keep theirs. */

/* The partition of a file. One that `has_no_rows` gets only its first byte: it is opened as any
 * other, and so has the same say in the columns, but weighs nothing. */
json_t *plan_whole_file(const struct store_entry *entry, bool has_no_rows);
json_t *plan_whole_files(const struct store_listing *listing);
/* Gives an array with a share for each worker, in proportion to its threads. */
json_t *plan_deal(const json_t *share, const uint32_t *threads, size_t worker_count);
/* Gives an array of `threads` times `refinement` shares. Only the threads are worth cutting a file
 * for: the refinement separates whole partitions. */
json_t *plan_pieces(const json_t *share, size_t threads, size_t refinement);
/* The stretch of a share between two fractions of its bytes. Stretches that meet cover it once. */
json_t *plan_stretch(const json_t *share, double from, double to);

/* A worker's plan is an array with its share of each source. Its text has a table's columns once.
 */
void plan_write(const json_t *plan, struct buffer *out);
json_t *plan_read(struct bytes text, struct error *error);

uint64_t plan_bytes(const json_t *share);
/* Borrows from an element of a share. */
struct partition partition_from_json(const json_t *json);
