/* A worker reads its share in pieces, on several threads. What each piece gives waits in a scratch
 * file, and is then taken in the order of the rows, so the threads leave no trace in the result. */
#pragma once

#include "executor/table/reader.h"
#include "executor/task.h"

#include <stdatomic.h>
#include <stdio.h>

struct pieces {
    struct task *task;
    json_t *all; /* each has an array of partitions for DATA and for each --valid */
    size_t count;
    const struct share_order *order;
    _Atomic uint64_t read_bytes, told_bytes, told_ms;
};

struct piece {
    struct pieces *pieces;
    size_t index;
    const json_t *sources;
    FILE *out;
};

/* If `may_refine`, a job with --where gets more pieces than it ordered, since some may be quick.
 * Close it also after a failure. */
bool pieces_open(struct pieces *pieces, struct task *task, const struct share_order *order,
                 bool may_refine, struct error *error);
/* Calls `read` for each piece, on as many of the task's threads as there is memory for, if each
 * keeps `thread_bytes` besides its reader. */
bool pieces_read(struct pieces *pieces, uint64_t thread_bytes,
                 bool (*read)(void *context, struct piece *piece, struct error *error),
                 void *context, struct error *error);
/* Calls `take` with what each piece wrote, in order. */
bool pieces_collect(struct pieces *pieces,
                    bool (*take)(void *context, struct bytes written, struct error *error),
                    void *context, struct error *error);
void pieces_close(struct pieces *pieces);

/* Like scan_share on one of its sources. It also tells the job of progress, and stops once another
 * piece has failed. */
bool piece_scan(struct piece *piece, size_t source, const struct read_options *options,
                const struct scan_visitor *visitor, struct error *error);
/* A failed write fails the piece when `read` returns. */
void piece_write(struct piece *piece, const void *data, size_t size);
void piece_write_json(struct piece *piece, const json_t *json);
