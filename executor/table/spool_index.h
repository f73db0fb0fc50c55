/* What a worker needs to know to read its spools back. It is kept beside them, in scratch, so that
 * nothing that grows with threads and columns has to travel. */
#pragma once

#include "executor/table/summary.h"

struct spool_name {
    uint64_t share;
    size_t piece, set;
};

/* The caller frees it. */
char *spool_path(const char *scratch, struct spool_name name);

/* A spool's layout is an array with, for each slot, the column's "name" and the "names" of its
 * local codes. Reading gives NULL on failure. */
bool spool_layout_write(const char *scratch, struct spool_name name, const struct summary *summary,
                        struct error *error);
json_t *spool_layout_read(const char *scratch, struct spool_name name, struct error *error);

/* The summary of all the share's pieces, for the workers that copy it. */
bool share_summary_write(const char *scratch, uint64_t share, struct bytes summary,
                         struct error *error);
bool share_summary_read(const char *scratch, uint64_t share, struct buffer *out,
                        struct error *error);

/* A share's index has the rows of each of its pieces, for one set. Reading appends them. */
bool spool_index_write(const char *scratch, uint64_t share, size_t set, const uint64_t *rows,
                       size_t pieces, struct error *error);
bool spool_index_read(const char *scratch, uint64_t share, size_t set, struct buffer *rows,
                      struct error *error);

/* Calls `visit` for each file of the share, in an order that depends only on their contents. Each
 * is visited before it is read here, so `visit` may be what makes it. */
bool share_files_visit(const char *scratch, uint64_t share, size_t set_count,
                       bool (*visit)(void *context, const char *path, struct error *error),
                       void *context, struct error *error);
/* Even of a share that was not read to its end. */
void share_files_remove(const char *scratch, uint64_t share);
