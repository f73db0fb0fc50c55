/* The part of a source that `copse check` reads. */
#pragma once

#include "executor/store/store.h"

/* Gives a share of about `bytes`: files from the first to the last at even distances, or the middle
 * of large ones. `is_filtered_out` is NULL, or marks those that count for nothing. Sets
 * `*all_bytes` to the size of all others. */
json_t *sample_of_listing(const struct store_listing *listing, const bool *is_filtered_out,
                          uint64_t bytes, uint64_t *all_bytes);
