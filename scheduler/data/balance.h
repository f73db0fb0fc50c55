/* Which rows have to move so that no worker holds up the others. It is arithmetic alone. */
#pragma once

#include "proto/steps/steps.h"

struct worker_load {
    uint32_t threads;
    uint64_t rows;   /* of one set, in its spools */
    bool may_keep;   /* any at all; true for at least one worker */
    uint64_t target; /* how many it is to have */
    double left_out; /* the share of the rows that --sample-negatives may leave out */
};

/* Fills in the targets. Rows stay where they are unless a worker has clearly more than is due to
 * its threads, or may keep none. */
void balance_targets(struct worker_load *loads, size_t count);
/* The same, but a small set is left uneven. */
void balance_validation_targets(struct worker_load *loads, size_t count);
/* Whether the rows would be shared by threads if every worker may keep some. */
bool balance_is_worthwhile(const struct worker_load *loads, size_t count);

typedef ARRAY(struct row_transfer) transfer_list;

/* Appends to `transfers[i]` what worker i gives away, which is the end of its rows. There are fewer
 * transfers than workers. */
void balance_transfers(const struct worker_load *loads, size_t count, uint64_t set,
                       transfer_list *transfers);
