/* A partition of a frame: an Arrow IPC stream in memory. python/copse/_wire.py declares what its
 * metadata has under "copse". */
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

struct frame {
    struct arrow_ipc *ipc;
    struct ArrowSchema schema;
    struct ArrowArray array;
    struct arrow_columns columns;
    json_t *notes;
    uint64_t batch_row, next_row; /* where the last batch started and ended */
};

static const char *logical_format(const struct reader *reader, int field) {
    return arrow_ipc_logical_format(((const struct frame *)reader->state)->ipc, field);
}

static bool is_list_of(const struct ArrowSchema *field, const char *format) {
    return strcmp(field->format, "+L") == 0 && strcmp(field->children[0]->format, format) == 0;
}

static bool check_sparse(const struct frame *frame, struct error *error) {
    int64_t count = frame->schema.n_children;
    if (count < SPARSE_FIELDS || !is_list_of(frame->schema.children[count - 2], "I") ||
        !is_list_of(frame->schema.children[count - 1], "f"))
        return fail(error, "its sparse rows are damaged");
    return json_get_int(frame->notes, "sparse_width", 0) <= SPARSE_WIDTH_MAX ||
           fail(error, "sparse rows may have at most %s features",
                format_count(SPARSE_WIDTH_MAX).text);
}

static bool open_frame(struct reader *reader, struct error *error) {
    struct frame *frame = reader->state = NEW(struct frame);
    if (!arrow_ipc_open(reader->frame, &frame->ipc, error) ||
        !arrow_ipc_schema(frame->ipc, &frame->schema, error))
        return false;
    frame->notes = json_loads(arrow_ipc_metadata(frame->ipc, "copse"), 0, NULL);
    if (json_get_text(frame->notes, "name") != NULL)
        reader->partition.entry.path = (char *)json_get_text(frame->notes, "name");
    reader->is_sparse = json_get_int(frame->notes, "sparse_width", 0) > 0;
    reader->has_invented_names = json_get_bool(frame->notes, "has_invented_names");
    int count = (int)frame->schema.n_children - (reader->is_sparse ? SPARSE_FIELDS : 0);
    if ((reader->is_sparse && !check_sparse(frame, error)) ||
        !arrow_columns_choose(&frame->columns, reader, &frame->schema, count,
                              arrow_ipc_metadata(frame->ipc, "pandas"), logical_format, error))
        return false;
    for (int field = count; field < frame->schema.n_children; field++)
        array_push(&frame->columns.fields, field);
    return true;
}

static uint64_t batch_rows(const struct reader *reader) {
    const struct frame *frame = reader->state;
    uint64_t cells = MIN(BATCH_CELLS, memory_room() / ROOM_PARTS / CELL_BYTES);
    uint64_t rows = MIN(cells / (frame->columns.fields.count + 1), BATCH_ROWS_MAX);
    size_t asked = reader->options->batch_rows_max;
    return MAX(1, asked > 0 ? MIN(rows, asked) : rows);
}

static struct sparse_rows view_sparse(const struct frame *frame) {
    struct ArrowArray *const *lists =
        frame->array.children + frame->array.n_children - SPARSE_FIELDS;
    const struct ArrowArray *indices = lists[0]->children[0], *values = lists[1]->children[0];
    return (struct sparse_rows){(const uint64_t *)lists[0]->buffers[1] + lists[0]->offset,
                                (const uint32_t *)indices->buffers[1] + indices->offset,
                                (const float *)values->buffers[1] + values->offset,
                                (size_t)json_get_int(frame->notes, "sparse_width", 0)};
}

static void release_array(struct frame *frame) {
    if (frame->array.release != NULL)
        frame->array.release(&frame->array);
}

static bool next_batch(struct reader *reader, struct batch *batch, struct error *error) {
    struct frame *frame = reader->state;
    release_array(frame);
    if (!arrow_ipc_next(frame->ipc, frame->columns.fields.items, frame->columns.fields.count,
                        (int64_t)batch_rows(reader), &frame->array, error))
        return false;
    if (frame->array.release == NULL)
        return true;
    arrow_columns_view(&frame->columns, &frame->array, batch);
    if (reader->is_sparse)
        batch->sparse = view_sparse(frame);
    batch->picks.count = (size_t)frame->array.length;
    frame->batch_row = frame->next_row;
    frame->next_row += batch->picks.count;
    return true;
}

uint64_t frame_batch_row(const struct batch *batch) {
    return ((const struct frame *)batch->reader->state)->batch_row;
}

static struct short_text place(struct reader *reader, size_t row) {
    const struct frame *frame = reader->state;
    struct short_text text;
    snprintf(text.text, sizeof(text.text), "row %llu",
             (unsigned long long)json_get_int(frame->notes, "first_row", 0) + frame->batch_row +
                 row + 1);
    return text;
}

static void close_frame(struct reader *reader) {
    struct frame *frame = reader->state;
    release_array(frame);
    if (frame->schema.release != NULL)
        frame->schema.release(&frame->schema);
    arrow_ipc_close(frame->ipc);
    arrow_columns_free(&frame->columns);
    json_decref(frame->notes);
    free(frame);
}

const struct format frame_format = {open_frame, next_batch, place, close_frame};
