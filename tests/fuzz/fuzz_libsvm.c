/* Good first lines have the rest taken for LIBSVM, whatever it is. */
#include "tests/fuzz/table.h"

#define TEN(line) line line line line line line line line line line

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool has_queries = size > 0 && data[0] & 4;
    try_table(has_queries ? "1:1 qid:1\n" TEN("1:1 qid:1\n") : TEN("1 1:1\n"), data, size);
    return 0;
}
