#include "executor/boost/out_of_fold.h"

#include "common/text.h"
#include "executor/boost/collective.h"
#include "executor/boost/memory_needs.h"
#include "executor/boost/params.h"
#include "executor/memory_budget.h"
#include "executor/score/cells.h"
#include "executor/store/store.h"
#include "executor/table/cursor.h"
#include "executor/table/parquet_writer.h"
#include "proto/job_options.h"

#include <math.h>
#include <sys/param.h>

enum { SENT_BYTES = 16 << 20, WRITTEN_CELLS = 1 << 20, OWN_COLUMNS = 2 };

/* One is followed by its predictions, and padded to its own alignment. */
struct record {
    int64_t number;
    int32_t fold;
    float values[];
};

struct records {
    struct buffer all;
    size_t outputs;
};

static size_t record_size(size_t outputs) {
    return (offsetof(struct record, values) + outputs * sizeof(float) + 7) / 8 * 8;
}

static struct record *record_at(const struct records *records, size_t index) {
    return (struct record *)(records->all.data + index * record_size(records->outputs));
}

static const char *path_of(const struct trainer *trainer) {
    return json_get_text(trainer->dataset->spec, "out-of-fold");
}

bool out_of_fold_check_memory(const struct trainer *trainer, struct error *error) {
    enum { COPIES = 3 }; /* as the buffer grows, and for sorting */
    size_t outputs = count_outputs(&trainer->dataset->roles, trainer->params);
    uint64_t bytes = COPIES * trainer->rows * record_size(outputs);
    uint64_t room = memory_budget() - MIN(memory_budget(), trainer->inputs.planned_bytes);
    return path_of(trainer) == NULL || XGCommunicatorGetRank() > 0 || bytes <= room ||
           fail(error,
                "--out-of-fold: the %s rows need about %s on one worker, which has %s beside "
                "training",
                format_count(trainer->rows).text, format_bytes(bytes).text,
                format_bytes(room).text);
}

static void softmax(float *margins, size_t count) {
    float most = -INFINITY, total = 0;
    for (size_t i = 0; i < count; i++)
        most = fmaxf(most, margins[i]);
    for (size_t i = 0; i < count; i++)
        total += margins[i] = expf(margins[i] - most);
    for (size_t i = 0; i < count; i++)
        margins[i] /= total;
}

static bool has_classes(const struct trainer *trainer) {
    return trainer->metrics.class_count > 0;
}

static bool predict_own_rows(const struct trainer *trainer, struct records *out,
                             struct error *error) {
    const struct progress *progress = &trainer->progress;
    float_array values = {0};
    bst_ulong rows = 0;
    struct cursor *cursor = cursor_new(trainer->dataset, SET_TRAIN, false);
    const struct block *block;
    /* multi:softmax would give only the class. */
    bool ok =
        folds_predict(trainer->folds,
                      progress->best_round >= 0 ? progress->best_round + 1 : progress->round,
                      has_classes(trainer), &values, error) &&
        xgb_ok(XGDMatrixNumRow(trainer->inputs.matrices->sets.items[SET_TRAIN], &rows), error);
    out->outputs = values.count / MAX(rows, 1);
    size_t size = record_size(out->outputs);
    memset(buffer_reserve(&out->all, rows * size), 0, rows * size);
    out->all.size = rows * size;
    for (size_t row = 0; ok && (ok = cursor_next(cursor, &block, error)) && block != NULL;) {
        for (size_t i = 0; i < block->rows; i++, row++) {
            struct record *record = record_at(out, row);
            record->number = (int64_t)block->numbers[i];
            record->fold = folds_holding_out(trainer->folds, row);
            memcpy(record->values, values.items + row * out->outputs, out->outputs * sizeof(float));
            if (has_classes(trainer))
                softmax(record->values, out->outputs);
        }
    }
    cursor_free(cursor);
    array_free(&values);
    return ok;
}

/* XGBoost's collective has only broadcasts, so the other ranks hear it all and keep none. */
static bool gather(struct buffer *own, struct error *error) {
    int self = XGCommunicatorGetRank();
    uint8_t *unwanted = xcalloc(SENT_BYTES, 1);
    bool ok = true;
    for (int rank = 1; ok && rank < XGCommunicatorGetWorldSize(); rank++) {
        uint64_t size = own->size;
        ok = send_from_rank((size_t)rank, &size, sizeof(size), error);
        for (uint64_t at = 0; ok && at < size; at += SENT_BYTES) {
            size_t count = MIN(size - at, SENT_BYTES);
            uint8_t *place = self == rank ? own->data + at
                             : self == 0  ? buffer_reserve(own, count)
                                          : unwanted;
            ok = send_from_rank((size_t)rank, place, count, error);
            own->size += self == 0 ? count : 0;
        }
    }
    free(unwanted);
    return ok;
}

static int compare_numbers(const void *left, const void *right) {
    const struct record *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

/* As `copse predict` calls it. The caller frees it. */
static char *output_name(const struct trainer *trainer, size_t output, size_t outputs) {
    const struct schema *schema = &trainer->dataset->schema;
    const json_t *names = has_classes(trainer) ? schema->classes : schema->labels;
    if (outputs == 1)
        return xstrdup("prediction");
    char *part = json_array_size(names) == outputs ? class_name(json_array_get(names, output))
                                                   : xasprintf("%zu", output);
    char *name = xasprintf("%s_%s", has_classes(trainer) ? "p" : "prediction", part);
    free(part);
    return name;
}

/* Points the columns at some of the records, which it copies into `room`. */
static void fill_columns(const struct records *records, size_t first, size_t rows,
                         struct column *columns, struct buffer *room) {
    size_t bytes = rows * (sizeof(int64_t) + (1 + records->outputs) * sizeof(float)) + rows / 8 + 1;
    int64_t *numbers = memset(buffer_reserve(room, bytes), 0, bytes);
    int32_t *folds = (int32_t *)(numbers + rows);
    float *values = (float *)(folds + rows);
    uint8_t *valid = (uint8_t *)(values + rows * records->outputs);
    for (size_t row = 0; row < rows; row++) {
        const struct record *record = record_at(records, first + row);
        numbers[row] = record->number;
        folds[row] = record->fold + 1;
        valid[row / 8] |= (record->fold >= 0) << row % 8;
        for (size_t i = 0; i < records->outputs; i++)
            values[i * rows + row] = record->values[i];
    }
    columns[0].values = numbers;
    for (size_t i = 1; i < OWN_COLUMNS + records->outputs; i++) {
        columns[i].values = folds + (i - 1) * rows;
        columns[i].valid = valid;
    }
}

static bool write_rows(const char *path, const struct records *records, struct column *columns,
                       struct error *error) {
    size_t count = OWN_COLUMNS + records->outputs,
           rows = records->all.size / record_size(records->outputs);
    struct store_writer *csv = NULL;
    struct parquet_writer *parquet = NULL;
    struct buffer room = {0}, text = {0};
    for (size_t i = 0; i < count; i++) {
        csv_append_text(&text, bytes_of_text(columns[i].field.name));
        buffer_printf(&text, "%s", i + 1 < count ? "," : "\n");
    }
    bool ok = output_form_of(path) == OUTPUT_CSV
                  ? store_writer_open(path, &csv, error)
                  : parquet_writer_open(path, columns, count, &parquet, error);
    for (size_t first = 0, some; ok && first < rows; first += some, text.size = 0) {
        some = MIN(rows - first, WRITTEN_CELLS / count + 1);
        fill_columns(records, first, some, columns, &room);
        if (csv != NULL)
            csv_append_rows(&text, columns, count, some);
        ok = csv != NULL ? store_writer_write(csv, text.data, text.size, error)
                         : parquet_writer_write(parquet, columns, some, error);
    }
    ok = ok &&
         (csv != NULL ? store_writer_commit(csv, error) : parquet_writer_commit(parquet, error));
    store_writer_close(csv);
    parquet_writer_close(parquet);
    buffer_free(&room);
    buffer_free(&text);
    return ok;
}

static bool write_file(const struct trainer *trainer, struct records *records,
                       struct error *error) {
    size_t size = record_size(records->outputs);
    struct column *columns = xcalloc(OWN_COLUMNS + records->outputs, sizeof(*columns));
    qsort(records->all.data, records->all.size / size, size, compare_numbers);
    columns[0].field = field_make("row", "l");
    columns[1].field = field_make("fold", "i");
    for (size_t i = 0; i < records->outputs; i++)
        columns[OWN_COLUMNS + i].field = field_make(output_name(trainer, i, records->outputs), "f");
    bool ok =
        write_rows(path_of(trainer), records, columns, error) || fail_in(error, "--out-of-fold");
    for (size_t i = 0; i < records->outputs; i++)
        free((char *)columns[OWN_COLUMNS + i].field.name);
    free(columns);
    return ok;
}

bool out_of_fold_write(const struct trainer *trainer, struct error *error) {
    struct records records = {0};
    bool ok = path_of(trainer) == NULL ||
              (predict_own_rows(trainer, &records, error) && gather(&records.all, error) &&
               (XGCommunicatorGetRank() > 0 || write_file(trainer, &records, error)));
    buffer_free(&records.all);
    return ok;
}
