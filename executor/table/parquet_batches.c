#include "executor/table/parquet_batches.h"

#include "common/text.h"
#include "executor/memory_budget.h"

#include <sys/param.h>

#define BATCH_CELLS (2U << 20)
#define BATCH_ROWS_MIN 4096
#define BATCH_ROWS_MAX 32768
#define BATCH_TEXT_BYTES (16U << 20)
/* A batch's cells, and its text, may each take this part of the room. */
#define ROOM_PARTS 8
/* A cell as Arrow decodes it, and as the job converts it. */
#define DECODED_CELL_BYTES 12
#define CONVERTED_CELL_BYTES 8
/* Text may be copied, quoted for the output, and moved as those buffers grow. */
#define TEXT_COPIES 3
/* Arrow's objects for a column, which are not in its pool. */
#define COLUMN_BYTES 4096
#define SHRINK_FACTOR 8
#define PATIENCE_MIN 8

static uint64_t own_room(const struct parquet_batches *batches) {
    uint64_t room = memory_room();
    return room - MIN(room, batches->footer_bytes);
}

static uint64_t rows_max(const struct parquet_batches *batches) {
    uint64_t columns = batches->field_count + 1;
    uint64_t rows = MIN(MAX(BATCH_CELLS / columns, BATCH_ROWS_MIN), BATCH_ROWS_MAX);
    uint64_t cells = own_room(batches) / ROOM_PARTS / (DECODED_CELL_BYTES + CONVERTED_CELL_BYTES);
    rows = batches->batch_rows_max > 0 ? MIN(rows, batches->batch_rows_max) : rows;
    return MAX(1, MIN(rows, cells / columns));
}

static uint64_t text_bytes_max(const struct parquet_batches *batches) {
    return MIN(BATCH_TEXT_BYTES, own_room(batches) / ROOM_PARTS / (TEXT_COPIES + 1));
}

void parquet_batches_start(struct parquet_batches *batches, int group, uint64_t first_row) {
    batches->group = group;
    batches->first_row = first_row;
    batches->is_decoding = false;
    batches->given_rows = 0;
    if (batches->batch_rows == 0) {
        batches->batch_rows = rows_max(batches);
        batches->patience = PATIENCE_MIN;
    }
}

static uint64_t text_bytes_of(const struct ArrowArray *batch) {
    uint64_t bytes = 0;
    for (int64_t i = 0; i < batch->n_children; i++) {
        const struct ArrowArray *column = batch->children[i];
        const int32_t *starts = column->n_buffers == 3 ? column->buffers[1] : NULL;
        if (starts != NULL)
            bytes += starts[column->offset + column->length] - starts[column->offset];
    }
    return bytes;
}

/* Pages and dictionaries take at most a few times what the footer says, so beyond this it is the
 * batch that is too large, however much room there is. */
static uint64_t limit_for(const struct parquet_batches *batches, uint64_t other_bytes) {
    enum { MARGIN = 4 };
    uint64_t cells = batches->batch_rows * batches->field_count;
    uint64_t plausible = other_bytes + MARGIN * (batches->sizes.whole_bytes + BATCH_TEXT_BYTES +
                                                 cells * DECODED_CELL_BYTES);
    return batches->batch_rows > 1 ? MIN(plausible, own_room(batches)) : own_room(batches);
}

static bool decode(struct parquet_batches *batches, struct ArrowArray *out, struct error *error) {
    struct arrow_meter *meter = arrow_parquet_meter(batches->file);
    if (!batches->is_decoding &&
        !arrow_parquet_sizes(batches->file, batches->group, batches->fields, batches->field_count,
                             &batches->sizes, error))
        return false;
    uint64_t rows =
        MIN(batches->batch_rows, (uint64_t)arrow_parquet_group_rows(batches->file, batches->group));
    uint64_t other_bytes = batches->visitor_bytes +
                           batches->field_count * (COLUMN_BYTES + rows * CONVERTED_CELL_BYTES);
    *meter = (struct arrow_meter){.other_bytes = other_bytes,
                                  .limit_bytes = limit_for(batches, other_bytes)};
    if (!batches->is_decoding) {
        batches->decoded_rows = 0;
        if (!arrow_parquet_start(batches->file, batches->group, (int64_t)batches->first_row,
                                 batches->fields, batches->field_count,
                                 (int64_t)batches->batch_rows, error))
            return false;
        batches->is_decoding = true;
    }
    /* After a new start, the rows that were given before are passed over. */
    for (;;) {
        uint64_t behind = batches->given_rows - batches->decoded_rows;
        rows = behind > 0 ? MIN(behind, batches->batch_rows) : batches->batch_rows;
        if (!arrow_parquet_next(batches->file, (int64_t)rows, out, error))
            return false;
        if (out->release == NULL)
            return true;
        batches->decoded_rows += out->length;
        if (behind == 0)
            break;
        out->release(out);
    }
    uint64_t wanted =
        arrow_parquet_used_bytes(batches->file) + other_bytes + TEXT_COPIES * text_bytes_of(out);
    if (wanted <= own_room(batches) && memory_claim_try(wanted))
        return true;
    out->release(out);
    meter->limit_bytes = own_room(batches);
    meter->refused_bytes = wanted;
    return false;
}

static void adapt_to_text(struct parquet_batches *batches, const struct ArrowArray *batch) {
    uint64_t bytes = text_bytes_of(batch), bytes_max = text_bytes_max(batches);
    if (bytes > bytes_max)
        batches->batch_rows = MAX(1, batch->length * bytes_max / bytes);
    batches->small_batches = bytes < bytes_max / 4 ? batches->small_batches + 1 : 0;
    if (batches->small_batches >= batches->patience)
        batches->batch_rows = MIN(2 * batches->batch_rows, rows_max(batches));
}

/* Frees the decoder, and gets ready for another try. Fails if not even one row fits. */
static bool make_room(struct parquet_batches *batches, struct error *error) {
    struct arrow_meter meter = *arrow_parquet_meter(batches->file);
    arrow_parquet_stop(batches->file);
    batches->is_decoding = false;
    if (meter.refused_bytes <= meter.limit_bytes) {
        memory_claim_wait(MIN(2 * meter.refused_bytes, meter.limit_bytes));
        return true;
    }
    if (batches->batch_rows > 1) {
        batches->batch_rows = MAX(1, batches->batch_rows / SHRINK_FACTOR);
        batches->small_batches = 0;
        batches->patience += batches->patience / 2;
        return true;
    }
    /* More would have been asked for after what was refused. */
    uint64_t needed = MAX(2 * meter.refused_bytes, batches->sizes.usual_bytes + meter.other_bytes);
    return memory_check(batches->footer_bytes + needed, error, "decoding its %s column%s",
                        format_count(batches->field_count).text, plural(batches->field_count));
}

bool parquet_batches_next(struct parquet_batches *batches, struct ArrowArray *out,
                          struct error *error) {
    struct arrow_meter *meter = arrow_parquet_meter(batches->file);
    for (meter->refused_bytes = 0; !decode(batches, out, error); meter->refused_bytes = 0)
        if (meter->refused_bytes == 0 || !make_room(batches, error))
            return false;
    if (out->release != NULL) {
        batches->given_rows += out->length;
        adapt_to_text(batches, out);
    }
    return true;
}
