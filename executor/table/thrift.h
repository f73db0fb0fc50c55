/* Just enough of Thrift's compact protocol to tell how large a Parquet footer is once parsed. */
#pragma once

#include "common/buffer.h"

/* How many structs lie within exactly `depth` lists. It counts up to the first damage. */
uint64_t thrift_count_listed(struct bytes encoded, unsigned depth);
