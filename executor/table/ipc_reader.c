/* Arrow's IPC format: a file, or a partition of a frame, which is a stream in memory.
 * python/copse/_wire.py declares what the metadata of a frame has under "copse". */
#include "executor/memory_budget.h"
#include "executor/table/arrow_columns.h"
#include "executor/table/arrow_ipc.h"

#include <sys/param.h>

#define BATCH_CELLS (2U << 20)
#define BATCH_ROWS_MAX 32768
/* A batch may take this part of the room, at so many bytes for a cell as the job converts it. */
#define ROOM_PARTS 8
#define CELL_BYTES 20
/* Sparse rows are the last two fields: lists of feature numbers, and of their values. */
#define SPARSE_FIELDS 2

struct ipc {
    struct arrow_ipc *arrow;
    struct ArrowSchema schema;
    struct ArrowArray array;
    struct arrow_columns columns;
    json_t *notes;
    uint64_t batch_row, next_row; /* where the last batch started and ended */
};

static const char *logical_format(const struct reader *reader, int field) {
    return arrow_ipc_logical_format(((const struct ipc *)reader->state)->arrow, field);
}

static bool is_list_of(const struct ArrowSchema *field, const char *format) {
    return strcmp(field->format, "+L") == 0 && strcmp(field->children[0]->format, format) == 0;
}

static bool check_sparse(const struct ipc *ipc, struct error *error) {
    int64_t count = ipc->schema.n_children;
    if (count < SPARSE_FIELDS || !is_list_of(ipc->schema.children[count - 2], "I") ||
        !is_list_of(ipc->schema.children[count - 1], "f"))
        return fail(error, "its sparse rows are damaged");
    return json_get_int(ipc->notes, "sparse_width", 0) <= SPARSE_WIDTH_MAX ||
           fail(error, "sparse rows may have at most %s features",
                format_count(SPARSE_WIDTH_MAX).text);
}

bool is_arrow_ipc(struct bytes head) {
    return head.size >= 8 && (memcmp(head.data, "ARROW1\0\0", 8) == 0 ||
                              memcmp(head.data, "\xff\xff\xff\xff", 4) == 0);
}

static bool choose_columns(struct reader *reader, struct error *error) {
    struct ipc *ipc = reader->state;
    /* The lists of sparse rows must stay whole. */
    struct arrow_view view = {.reads_no_rows = reader->is_sparse};
    if (!arrow_ipc_schema(ipc->arrow, &view, &ipc->schema, error))
        return false;
    int count = (int)ipc->schema.n_children - (reader->is_sparse ? SPARSE_FIELDS : 0);
    if ((reader->is_sparse && !check_sparse(ipc, error)) ||
        !arrow_columns_choose(&ipc->columns, reader, &ipc->schema, count,
                              arrow_ipc_metadata(ipc->arrow, "pandas"), logical_format, error))
        return false;
    for (int field = count; field < ipc->schema.n_children; field++)
        array_push(&ipc->columns.fields, field);
    return true;
}

static bool open_frame(struct reader *reader, struct error *error) {
    struct ipc *ipc = reader->state = NEW(struct ipc);
    if (!arrow_ipc_open_memory(reader->frame, &ipc->arrow, error))
        return false;
    ipc->notes = json_loads(arrow_ipc_metadata(ipc->arrow, "copse"), 0, NULL);
    if (json_get_text(ipc->notes, "name") != NULL)
        reader->partition.entry.path = (char *)json_get_text(ipc->notes, "name");
    reader->is_sparse = json_get_int(ipc->notes, "sparse_width", 0) > 0;
    reader->has_invented_names = json_get_bool(ipc->notes, "has_invented_names");
    return choose_columns(reader, error);
}

static bool open_file(struct reader *reader, struct error *error) {
    struct ipc *ipc = reader->state = NEW(struct ipc);
    const struct partition *partition = &reader->partition;
    /* The size that it was listed with may have been a guess. */
    uint64_t end =
        partition->end == partition->entry.size ? store_size(reader->file) : partition->end;
    return arrow_ipc_open_file(reader->file, partition->begin, end, memory_room(), &ipc->arrow,
                               error) &&
           choose_columns(reader, error);
}

static uint64_t batch_rows(const struct reader *reader) {
    const struct ipc *ipc = reader->state;
    uint64_t cells = MIN(BATCH_CELLS, memory_room() / ROOM_PARTS / CELL_BYTES);
    uint64_t rows = MIN(cells / (ipc->columns.fields.count + 1), BATCH_ROWS_MAX);
    size_t asked = reader->options->batch_rows_max;
    return MAX(1, asked > 0 ? MIN(rows, asked) : rows);
}

static struct sparse_rows view_sparse(const struct ipc *ipc) {
    struct ArrowArray *const *lists = ipc->array.children + ipc->array.n_children - SPARSE_FIELDS;
    const struct ArrowArray *indices = lists[0]->children[0], *values = lists[1]->children[0];
    return (struct sparse_rows){(const uint64_t *)lists[0]->buffers[1] + lists[0]->offset,
                                (const uint32_t *)indices->buffers[1] + indices->offset,
                                (const float *)values->buffers[1] + values->offset,
                                (size_t)json_get_int(ipc->notes, "sparse_width", 0)};
}

static bool next_batch(struct reader *reader, struct batch *batch, struct error *error) {
    struct ipc *ipc = reader->state;
    arrow_array_release(&ipc->array);
    if (!arrow_ipc_next(ipc->arrow, ipc->columns.fields.items, ipc->columns.fields.count,
                        (int64_t)batch_rows(reader), &ipc->array, error))
        return reader->format == &ipc_format &&
               fail_in(error, "batch %lld", (long long)arrow_ipc_last_place(ipc->arrow).batch + 1);
    if (ipc->array.release == NULL)
        return true;
    /* A record batch shows its size only once it is read, so other threads wait from then on. */
    uint64_t used = arrow_ipc_used_bytes(ipc->arrow);
    if (reader->format == &ipc_format && !memory_claim_try(used))
        memory_claim_wait(used);
    arrow_columns_view(&ipc->columns, &ipc->array, batch);
    if (reader->is_sparse)
        batch->sparse = view_sparse(ipc);
    batch->picks.count = (size_t)ipc->array.length;
    ipc->batch_row = ipc->next_row;
    ipc->next_row += batch->picks.count;
    return true;
}

uint64_t frame_batch_row(const struct batch *batch) {
    return ((const struct ipc *)batch->reader->state)->batch_row;
}

static struct short_text place_in_file(struct reader *reader, size_t row) {
    struct arrow_ipc_place start = arrow_ipc_last_place(((struct ipc *)reader->state)->arrow);
    struct short_text text;
    snprintf(text.text, sizeof(text.text), "batch %u: row %u", (unsigned)start.batch + 1,
             (unsigned)(start.row + row + 1));
    return text;
}

static struct short_text place_in_frame(struct reader *reader, size_t row) {
    const struct ipc *ipc = reader->state;
    struct short_text text;
    snprintf(text.text, sizeof(text.text), "row %llu",
             (unsigned long long)json_get_int(ipc->notes, "first_row", 0) + ipc->batch_row + row +
                 1);
    return text;
}

static void close_ipc(struct reader *reader) {
    struct ipc *ipc = reader->state;
    arrow_array_release(&ipc->array);
    arrow_schema_release(&ipc->schema);
    arrow_ipc_close(ipc->arrow);
    arrow_columns_free(&ipc->columns);
    json_decref(ipc->notes);
    free(ipc);
}

const struct format frame_format = {open_frame, next_batch, place_in_frame, close_ipc};
const struct format ipc_format = {open_file, next_batch, place_in_file, close_ipc};
