/* The compression of Iceberg's metadata. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Of a file of metadata, and of one of Avro's blocks. */
#define UNPACKED_BYTES_MAX (256U << 20)

/* Replaces the contents of `out`. `codec` is one of Avro's names, or "gzip". */
bool unpack_bytes(const char *codec, struct bytes packed, struct buffer *out, struct error *error);
