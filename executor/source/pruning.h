/* Which files --where leaves nothing of, by their statistics, so that the rest is dealt evenly. */
#pragma once

#include "executor/store/store.h"

/* Gives a flag for each entry, which the caller frees, or NULL if there is nothing to learn. A file
 * that cannot be read is not marked, and its reader will say why. */
bool *listing_find_filtered_out(const json_t *spec, const struct store_listing *listing);
