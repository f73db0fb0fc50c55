/* The input as a deletion vector in each of its forms. It is given a right frame, which a fuzzer
 * would never find. */
#include "executor/lake/deletion_vector.h"
#include "tests/fuzz/fuzz.h"

#include <endian.h>
#include <zlib.h>

static void try_bitmap(roaring64_bitmap_t *bitmap) {
    INSIST(bitmap == NULL || roaring64_bitmap_is_empty(bitmap) ||
           roaring64_bitmap_contains(bitmap, roaring64_bitmap_minimum(bitmap)));
    roaring64_bitmap_free(bitmap);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct buffer framed = {0};
    struct error error;
    char *text = bytes_to_text((struct bytes){data, size});
    buffer_append(&framed, &(uint32_t){htobe32((uint32_t)size)}, sizeof(uint32_t));
    buffer_append(&framed, data, size);
    buffer_append(&framed, &(uint32_t){htobe32((uint32_t)crc32_z(0, data, size))},
                  sizeof(uint32_t));
    try_bitmap(deletion_vector_read_framed(buffer_bytes(&framed), &error));
    try_bitmap(deletion_vector_read_framed((struct bytes){data, size}, &error));
    try_bitmap(deletion_vector_read_inline(text, size / 5 * 4, &error));
    free(deletion_vector_file_name(text));
    buffer_free(&framed);
    free(text);
    return 0;
}
