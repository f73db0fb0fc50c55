/* Dense blocks as sparse rows. XGBoost tests every cell for a gap in each of four loops, and
 * mispredicts where gaps come at random. Leaving them out here takes no branch. */
#pragma once

#include "executor/table/cursor.h"

/* `out` starts zeroed, and is reused. */
void packing_fill(const struct block *block, size_t width, struct block *out);
void packing_free(struct block *packed);
