/* Dialect detection, cutting, Arrow's parser and the reading of cells. */
#include "tests/fuzz/table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* Parquet's decoders are Arrow's, and are fuzzed there. */
    if (size > 0 && !is_parquet((struct bytes){data + 1, size - 1}))
        try_table("", data, size);
    return 0;
}
