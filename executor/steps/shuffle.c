/* Packing rows into a parcel for each destination, and fetching those that are for one. */
#include "common/files.h"
#include "common/hash.h"
#include "executor/steps/functions.h"
#include "executor/table/cursor.h"
#include "executor/table/records.h"
#include "executor/table/spool.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

/* Of all parcels together. A thousand cannot all be open files, so each is appended to in turn. */
#define BUFFERED_BYTES_MAX (16U << 20)
#define COPIED_BYTES (4U << 20)

struct parcel {
    struct buffer unwritten;
    bool is_wanted, has_file;
};

struct packing {
    struct task *task;
    const struct pack_arguments *arguments;
    struct dataset dataset;
    struct parcel *parcels; /* by destination */
    size_t parcel_count;
    struct moved_rows packed;
};

/* A worker's parcel for itself stays under this name, since it need not reach its own address. */
static char *parcel_path(const struct task *task, uint64_t run, uint64_t destination) {
    return xasprintf("%s/packed-%" PRIu64 "-%" PRIu64, task_scratch(task), run, destination);
}

static bool flush(struct packing *packing, size_t destination, struct error *error) {
    struct parcel *parcel = &packing->parcels[destination];
    char *path = parcel_path(packing->task, task_run(packing->task), destination);
    int fd =
        open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (parcel->has_file ? O_APPEND : O_TRUNC), 0600);
    bool ok = (fd >= 0 && fd_write_all(fd, parcel->unwritten.data, parcel->unwritten.size)) ||
              fail_errno(error, "cannot write to %s", task_scratch(packing->task));
    if (fd >= 0)
        close(fd);
    free(path);
    parcel->has_file = true;
    parcel->unwritten.size = 0;
    return ok;
}

/* Without a transfer, rows go by their query. */
static bool pack_set(struct packing *packing, size_t set, const struct row_transfer *transfer,
                     struct error *error) {
    struct cursor *cursor = cursor_new(&packing->dataset, set, true);
    size_t buffered_max = MIN(BUFFERED_BYTES_MAX / packing->parcel_count, COPIED_BYTES);
    const struct block *block;
    bool ok = true;
    while (ok && (ok = cursor_next(cursor, &block, error)) && block != NULL) {
        *(set == SET_TRAIN ? &packing->packed.rows : &packing->packed.valid_rows) += block->rows;
        for (size_t row = 0; ok && row < block->rows; row++) {
            size_t to = transfer ? transfer->destination
                                 : hash_u64(block->keys[row]) % packing->parcel_count;
            struct buffer *unwritten = &packing->parcels[to].unwritten;
            record_write(&packing->dataset, set, block, row, unwritten);
            ok = unwritten->size < buffered_max || flush(packing, to, error);
        }
    }
    cursor_free(cursor);
    return ok;
}

static bool pack_transfer(struct packing *packing, const struct row_transfer *transfer,
                          struct error *error) {
    struct dataset *dataset = &packing->dataset;
    dataset->windows.count = 0;
    while (dataset->windows.count <= transfer->set)
        array_push(&dataset->windows, (struct row_window){transfer->first, transfer->end});
    packing->parcels[transfer->destination].is_wanted = true;
    /* The rows that --valid-fraction holds out are among those of the first set's spools. */
    bool has_two_sets =
        transfer->set == SET_TRAIN && json_get_number(dataset->spec, "valid-fraction", 0) > 0;
    return pack_set(packing, transfer->set, transfer, error) &&
           (!has_two_sets || pack_set(packing, SET_HELD_OUT, transfer, error));
}

static bool offer(struct packing *packing, size_t destination, struct error *error) {
    char *path = parcel_path(packing->task, task_run(packing->task), destination);
    bool ok = flush(packing, destination, error) &&
              (destination == packing->arguments->sender ||
               task_offer_parcel(packing->task, (uint32_t)destination, path, error));
    free(path);
    return ok;
}

static bool pack(struct packing *packing, struct error *error) {
    const struct pack_arguments *arguments = packing->arguments;
    bool by_query = arguments->query_destinations > 0, ok = true;
    for (size_t set = 0; ok && by_query && set < spec_set_count(packing->dataset.spec); set++)
        ok = pack_set(packing, set, NULL, error);
    for (size_t i = 0; ok && i < arguments->transfers.count; i++)
        ok = pack_transfer(packing, &arguments->transfers.items[i], error);
    for (size_t to = 0; ok && to < packing->parcel_count; to++)
        ok = !(by_query || packing->parcels[to].is_wanted) || offer(packing, to, error);
    return ok;
}

bool pack_step(struct task *task, const struct pack_arguments *arguments, struct error *error) {
    struct packing packing = {task, arguments, .parcel_count = arguments->query_destinations};
    for (size_t i = 0; i < arguments->transfers.count; i++)
        packing.parcel_count =
            MAX(packing.parcel_count, arguments->transfers.items[i].destination + 1);
    packing.parcels = xcalloc(packing.parcel_count, sizeof(struct parcel));
    task_withdraw_parcels(task);
    bool ok =
        task_dataset(task, &arguments->rows, &packing.dataset, error) && pack(&packing, error);
    struct buffer line = {0};
    record_write_text(
        parcel_sender_layout(),
        &(struct parcel_sender){arguments->sender, arguments->address, task_run(task)}, &line);
    buffer_append(&line, "\n", 1);
    task_write(task, line.data, line.size);
    task_report(task, (struct step_report){STEP_PACK, &packing.packed});
    buffer_free(&line);
    for (size_t i = 0; i < packing.parcel_count; i++)
        buffer_free(&packing.parcels[i].unwritten);
    free(packing.parcels);
    dataset_free(&packing.dataset);
    return ok;
}

bool merge_senders_step(struct task *task, const struct merge_arguments *arguments,
                        struct error *error) {
    (void)error;
    for (size_t i = 0; i < arguments->results.count; i++)
        task_write(task, arguments->results.items[i].bytes.data,
                   arguments->results.items[i].bytes.size);
    return true;
}

struct unpacking {
    struct task *task;
    struct dataset dataset;
    uint64_t destination;
    struct moved_rows moved;
};

/* In stretches, so that the pages of a large parcel leave the process as they are copied. */
static void take_parcel(struct unpacking *unpacking, struct bytes parcel) {
    for (size_t at = 0; at < parcel.size;) {
        struct bytes rest = {parcel.data + at, parcel.size - at};
        size_t size = records_count(&unpacking->dataset, rest, COPIED_BYTES, &unpacking->moved.rows,
                                    &unpacking->moved.valid_rows);
        task_write(unpacking->task, rest.data, size);
        mapped_pages_release((struct bytes){rest.data, size});
        at += size;
    }
}

static bool fetch(struct unpacking *unpacking, const struct parcel_sender *sender,
                  struct error *error) {
    struct bytes parcel = {0};
    struct spool own = {0};
    char *path = parcel_path(unpacking->task, sender->run, unpacking->destination);
    bool is_own = sender->sender == unpacking->destination;
    bool ok = is_own ? spool_open(path, &own, error)
                     : task_fetch_parcel(unpacking->task, sender->address, sender->run,
                                         (uint32_t)unpacking->destination, &parcel, error);
    if (ok)
        take_parcel(unpacking, is_own ? (struct bytes){own.map, own.size} : parcel);
    spool_close(&own);
    if (is_own)
        unlink(path);
    free(path);
    return ok;
}

bool unpack_step(struct task *task, const struct unpack_arguments *arguments, struct error *error) {
    struct unpacking unpacking = {task, .destination = arguments->destination};
    ARRAY(struct bytes) lines = {0};
    for (size_t i = 0; i < arguments->senders.count; i++) {
        struct bytes rest = arguments->senders.items[i].bytes;
        for (const uint8_t *end; rest.size > 0 && (end = memchr(rest.data, '\n', rest.size));) {
            array_push(&lines, (struct bytes){rest.data, (size_t)(end - rest.data)});
            rest = (struct bytes){end + 1, rest.size - (size_t)(end + 1 - rest.data)};
        }
    }
    bool ok =
        task_dataset(task, &(struct worker_rows){arguments->schema}, &unpacking.dataset, error);
    /* Each destination starts at another sender, so that they do not all queue at the first. */
    for (size_t i = 0; ok && i < lines.count; i++) {
        struct decoded sender;
        ok = record_read_text(parcel_sender_layout(),
                              lines.items[(i + arguments->destination) % lines.count], &sender,
                              error) &&
             fetch(&unpacking, sender.record, error);
        decoded_free(&sender);
    }
    task_report(task, (struct step_report){STEP_UNPACK, &unpacking.moved});
    array_free(&lines);
    dataset_free(&unpacking.dataset);
    return ok;
}
