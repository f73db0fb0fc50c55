#include "executor/steps/pieces.h"

#include "common/clock.h"
#include "executor/memory_budget.h"
#include "executor/parallel.h"
#include "executor/table/spool.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum { PROGRESS_INTERVAL_MS = 200, REFINED_PER_PIECE = 4 };

static bool has_partitions(const json_t *sources) {
    for (size_t source = 0; source < json_array_size(sources); source++)
        if (json_array_size(json_array_get(sources, source)) > 0)
            return true;
    return false;
}

/* A partition of a frame is one piece, which has no partitions of files. */
static void add_frame_piece(struct pieces *pieces) {
    json_t *sources = json_array();
    while (json_array_size(sources) <= pieces->order->source)
        json_array_append_new(sources, json_array());
    json_array_append_new(pieces->all, sources);
    pieces->count = 1;
}

bool pieces_open(struct pieces *pieces, struct task *task, const struct share_order *order,
                 bool may_refine, struct error *error) {
    *pieces = (struct pieces){task, json_array(), .order = order, .told_ms = clock_ms()};
    if (order->partition.is_present) {
        add_frame_piece(pieces);
        return true;
    }
    json_t *plan = plan_read(order->plan.bytes, error), *by_source = json_array(), *share;
    bool refines = may_refine && order->pieces > 1 && json_object_get(task_spec(task), "where");
    size_t source;
    json_array_foreach (plan, source, share) {
        json_t *stretch = plan_stretch(share, order->from, order->to);
        json_array_append_new(by_source,
                              plan_pieces(stretch, order->pieces, refines ? REFINED_PER_PIECE : 1));
        json_decref(stretch);
    }
    for (size_t i = 0; i < json_array_size(json_array_get(by_source, 0)); i++) {
        json_t *sources = json_array();
        json_array_foreach (by_source, source, share)
            json_array_append(sources, json_array_get(share, i));
        if (has_partitions(sources))
            json_array_append(pieces->all, sources);
        json_decref(sources);
    }
    pieces->count = json_array_size(pieces->all);
    json_decref(by_source);
    json_decref(plan);
    return plan != NULL;
}

static char *piece_path(const struct pieces *pieces, size_t index) {
    return xasprintf("%s/piece-%" PRIu64 "-%zu", task_scratch(pieces->task), task_run(pieces->task),
                     index);
}

static void tell_progress(struct pieces *pieces) {
    uint64_t read = pieces->read_bytes, told = pieces->told_bytes;
    if (read > told && atomic_compare_exchange_strong(&pieces->told_bytes, &told, read))
        task_note(pieces->task, &(struct note){NOTE_PROGRESS, .progress = {read - told}});
    pieces->told_ms = clock_ms();
}

struct reading {
    struct pieces *pieces;
    bool (*read)(void *context, struct piece *piece, struct error *error);
    void *context;
};

static bool read_piece(void *context, size_t index, struct error *error) {
    const struct reading *reading = context;
    struct pieces *pieces = reading->pieces;
    char *path = piece_path(pieces, index);
    struct piece piece = {pieces, index, json_array_get(pieces->all, index), fopen(path, "we")};
    free(path);
    if (piece.out == NULL)
        return fail_errno(error, "cannot write to %s", task_scratch(pieces->task));
    bool ok = reading->read(reading->context, &piece, error);
    bool is_written = !ferror(piece.out);
    is_written &= fclose(piece.out) == 0;
    return ok &&
           (is_written || fail_errno(error, "cannot write to %s", task_scratch(pieces->task)));
}

bool pieces_read(struct pieces *pieces, uint64_t thread_bytes,
                 bool (*read)(void *context, struct piece *piece, struct error *error),
                 void *context, struct error *error) {
    /* At least half of the room is left to the readers. */
    size_t threads =
        MIN(pieces->count, memory_threads(task_threads(pieces->task), 2 * thread_bytes));
    memory_hold((int64_t)(threads * thread_bytes));
    bool ok = parallel_for(pieces->count, threads, read_piece,
                           &(struct reading){pieces, read, context}, error);
    memory_hold(-(int64_t)(threads * thread_bytes));
    tell_progress(pieces);
    return ok;
}

bool pieces_collect(struct pieces *pieces,
                    bool (*take)(void *context, struct bytes written, struct error *error),
                    void *context, struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < pieces->count; i++) {
        char *path = piece_path(pieces, i);
        struct spool file = {0};
        ok = spool_open(path, &file, error) &&
             take(context, (struct bytes){file.map, file.size}, error);
        spool_close(&file);
        unlink(path);
        free(path);
    }
    return ok;
}

void pieces_close(struct pieces *pieces) {
    for (size_t i = 0; i < pieces->count; i++) {
        char *path = piece_path(pieces, i);
        unlink(path);
        free(path);
    }
    json_decref(pieces->all);
}

struct watched_scan {
    struct pieces *pieces;
    const struct scan_visitor *visitor;
};

static bool take_batch(void *context, const struct batch *batch, struct error *error) {
    const struct scan_visitor *visitor = ((struct watched_scan *)context)->visitor;
    return parallel_may_go_on(error) && visitor->batch(visitor->context, batch, error);
}

static bool end_partition(void *context, struct reader *reader, struct error *error) {
    const struct watched_scan *scan = context;
    scan->pieces->read_bytes += reader->partition.end - reader->partition.begin;
    if (clock_ms() >= scan->pieces->told_ms + PROGRESS_INTERVAL_MS)
        tell_progress(scan->pieces);
    return parallel_may_go_on(error) &&
           scan->visitor->partition_done(scan->visitor->context, reader, error);
}

bool piece_scan(struct piece *piece, size_t source, const struct read_options *options,
                const struct scan_visitor *visitor, struct error *error) {
    const struct share_order *order = piece->pieces->order;
    if (order->partition.is_present && source == order->source)
        return scan_frame(order->partition.bytes, options, visitor, error);
    struct watched_scan scan = {piece->pieces, visitor};
    return scan_share(json_array_get(piece->sources, source), options,
                      &(struct scan_visitor){take_batch, end_partition, &scan}, error);
}

void piece_write(struct piece *piece, const void *data, size_t size) {
    if (size > 0)
        fwrite(data, 1, size, piece->out);
}

void piece_write_json(struct piece *piece, const json_t *json) {
    json_dumpf(json, piece->out, JSON_COMPACT);
}
