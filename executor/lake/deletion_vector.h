/* The bitmaps of deleted rows, which Delta and Iceberg store alike. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <roaring/roaring64.h>

/* Of a size, the vector itself and a checksum. */
enum { VECTOR_FRAME_BYTES = 8 };

/* NULL after a failure. */
roaring64_bitmap_t *deletion_vector_read_framed(struct bytes framed, struct error *error);
/* Of Delta: a vector of `size` bytes in Z85, without a frame. */
roaring64_bitmap_t *deletion_vector_read_inline(const char *text, size_t size, struct error *error);
/* Of Delta: the file within the table that a folder and a UUID in Z85 name. NULL if they are
 * malformed. The caller frees it. */
char *deletion_vector_file_name(const char *text);
