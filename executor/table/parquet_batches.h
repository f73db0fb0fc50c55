/* Decodes row groups in batches that fit in memory.
 *
 * A footer does not tell what its rows come to: a dictionary may repeat one long text in each. So
 * Arrow's allocations are metered. When one is refused, the group is started again, with fewer rows
 * in a batch or, if other threads have the memory, after a wait. */
#pragma once

#include "executor/table/arrow_parquet.h"

struct parquet_batches {
    /* Set these six, and zero the rest. */
    struct arrow_parquet *file;
    const int *fields;
    size_t field_count;
    uint64_t footer_bytes;
    uint64_t visitor_bytes, batch_rows_max; /* see read_options */

    int group;
    uint64_t first_row; /* of the group, in the file */
    bool is_decoding;
    uint64_t given_rows, decoded_rows; /* of the group */
    struct arrow_group_sizes sizes;
    uint64_t batch_rows;
    /* Batches grow again after so many small ones, which is more after each failure. */
    uint64_t small_batches, patience;
};

void parquet_batches_start(struct parquet_batches *batches, int group, uint64_t first_row);
/* Release the array before the next call. At the group's end, out->release is NULL. */
bool parquet_batches_next(struct parquet_batches *batches, struct ArrowArray *out,
                          struct error *error);
