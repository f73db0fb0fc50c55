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

/* Gives an array with a share for each thread of each worker, in order. A share is an array of
 * partitions, and may be empty. The shares follow the listing, so rows keep their order. */
json_t *plan_shares(const struct store_listing *listing, const uint32_t *threads,
                    size_t worker_count);

/* Borrows from an element of a share. */
struct partition partition_from_json(const json_t *json);

/* The stretch of a share between two fractions of its bytes. Stretches that meet cover it once. */
json_t *plan_piece(const json_t *share, double from, double to);
