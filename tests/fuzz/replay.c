/* Stands in for libFuzzer: runs a target on each file that is named. */
#include "common/files.h"
#include "tests/fuzz/fuzz.h"

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        struct buffer input = {0};
        struct error error;
        INSIST(file_read(argv[i], 1 << 20, &input, &error));
        LLVMFuzzerTestOneInput(input.data, input.size);
        buffer_free(&input);
    }
    printf("%s: %d inputs replayed\n", argv[0], argc - 1);
    return argc < 2;
}
