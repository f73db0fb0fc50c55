/* Apache Arrow's IPC files and streams behind a C header. Types are those of arrow_parquet.h. */
#pragma once

#include "executor/table/arrow_parquet.h"

struct arrow_ipc;

/* Borrows the bytes, which must be aligned to 8. */
bool arrow_ipc_open_memory(struct bytes stream, struct arrow_ipc **out, struct error *error);
/* Gives the record batches between those two parts of the file's size. A stream cannot be cut, and
 * has them all in its middle. Decoding a batch may take `limit_bytes`. */
bool arrow_ipc_open_file(struct store_file *file, uint64_t begin, uint64_t end,
                         uint64_t limit_bytes, struct arrow_ipc **out, struct error *error);
/* Accepts NULL. */
void arrow_ipc_close(struct arrow_ipc *ipc);
/* The schema's value for a key, or empty text. It is valid until the stream is closed. */
const char *arrow_ipc_metadata(const struct arrow_ipc *ipc, const char *key);
/* Call it once, before those below. */
bool arrow_ipc_schema(struct arrow_ipc *ipc, const struct arrow_view *view, struct ArrowSchema *out,
                      struct error *error);
const char *arrow_ipc_logical_format(const struct arrow_ipc *ipc, int field);
/* Those fields, always the same, of the next rows, which are at least one. At the end, out->release
 * is NULL. */
bool arrow_ipc_next(struct arrow_ipc *ipc, const int *fields, size_t count, int64_t rows_max,
                    struct ArrowArray *out, struct error *error);

/* Where those rows start, counted from 0. */
struct arrow_ipc_place {
    int64_t batch, row; /* the row is within that record batch */
};
struct arrow_ipc_place arrow_ipc_last_place(const struct arrow_ipc *ipc);
/* What the record batch that it holds takes. */
uint64_t arrow_ipc_used_bytes(const struct arrow_ipc *ipc);
