/* Apache Arrow's IPC stream behind a C header. Types are those of arrow_parquet.h. */
#pragma once

#include "executor/table/arrow_parquet.h"

struct arrow_ipc;

/* Borrows the bytes, which must be aligned to 8. */
bool arrow_ipc_open(struct bytes stream, struct arrow_ipc **out, struct error *error);
/* Accepts NULL. */
void arrow_ipc_close(struct arrow_ipc *ipc);
bool arrow_ipc_schema(const struct arrow_ipc *ipc, struct ArrowSchema *out, struct error *error);
const char *arrow_ipc_logical_format(const struct arrow_ipc *ipc, int field);
/* The schema's value for a key, or empty text. It is valid until the stream is closed. */
const char *arrow_ipc_metadata(const struct arrow_ipc *ipc, const char *key);
/* Those fields of the next rows, which are at least one. At the end, out->release is NULL. */
bool arrow_ipc_next(struct arrow_ipc *ipc, const int *fields, size_t count, int64_t rows_max,
                    struct ArrowArray *out, struct error *error);
