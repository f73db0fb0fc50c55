/* Predicting. Rows wait in the results of "predict" tasks, on scratch, and are written out only
 * when all have been scored, so that bad input leaves no output.
 *
 * For CSV a result is the text. For Parquet it is chunks: a count of rows and then each column as
 * its format, validity, starts and values, each after its size. A count of 0 ends a partition. */
#include "common/url.h"
#include "executor/score/cells.h"
#include "executor/score/outputs.h"
#include "executor/steps/scoring.h"
#include "executor/table/parquet_writer.h"
#include "proto/job_options.h"

/* Features and scores that are in memory at once. */
#define STEP_CELLS (1U << 18)
#define ROW_GROUP_BYTES (16U << 20)
#define ROW_GROUP_ROWS (1U << 18)

struct prediction {
    struct scoring scoring;
    struct outputs outputs;
    enum output_form form;
    const json_t *keep;
    json_t *formats;            /* by kept column, an object whose keys are its formats */
    struct column_copy *copies; /* one for each column of the output */
    struct column *columns;     /* the kept ones, and then the outputs */
    size_t kept_count, count;
    struct buffer text;
};

static const char *kept_name(const struct prediction *prediction, size_t index) {
    return json_string_value(json_array_get(prediction->keep, index));
}

bool prediction_check(struct scorer *scorer, struct error *error) {
    const char *out = json_get_text(scorer->spec, "out");
    bool is_folder = output_form_of(out) == OUTPUT_FOLDER;
    char *file = is_folder ? store_join(out, "_SUCCESS") : xstrdup(out);
    struct outputs outputs;
    struct store_listing listing = {0};
    struct store_writer *trial = NULL;
    bool ok = outputs_open(&outputs, scorer, error) &&
              (!is_folder || store_list_output(out, &listing, error)) &&
              (listing.entries.count == 0 ||
               fail(error, "--out: %s is there already; choose an empty folder",
                    url_shown(listing.entries.items[0].path).text)) &&
              store_writer_open(file, &trial, error) && store_check_writable(file, error);
    store_writer_close(trial);
    store_listing_free(&listing);
    outputs_free(&outputs);
    free(file);
    return ok;
}

static bool prediction_open(struct prediction *prediction, struct task *task, struct error *error) {
    *prediction = (struct prediction){.form = output_form_of(json_get_text(task_spec(task), "out")),
                                      .keep = json_object_get(task_spec(task), "keep"),
                                      .formats = json_object()};
    if (!scoring_open(&prediction->scoring, task, false, error) ||
        !outputs_open(&prediction->outputs, prediction->scoring.scorers.items, error))
        return false;
    prediction->kept_count = json_array_size(prediction->keep);
    prediction->count = prediction->kept_count + prediction->outputs.columns.count;
    prediction->copies = xcalloc(prediction->count, sizeof(struct column_copy));
    prediction->columns = xcalloc(prediction->count, sizeof(struct column));
    return true;
}

static void prediction_close(struct prediction *prediction) {
    for (size_t i = 0; i < prediction->count; i++)
        column_copy_free(&prediction->copies[i]);
    free(prediction->copies);
    free(prediction->columns);
    buffer_free(&prediction->text);
    json_decref(prediction->formats);
    outputs_free(&prediction->outputs);
    scoring_close(&prediction->scoring);
}

static void put_part(struct task *task, const void *data, uint64_t size) {
    task_write(task, &size, sizeof(size));
    if (size > 0)
        task_write(task, data, size);
    task_write(task, &(uint64_t){0}, -size % 8);
}

static void put_chunk(struct prediction *prediction, uint64_t rows) {
    struct task *task = prediction->scoring.task;
    task_write(task, &rows, sizeof(rows));
    for (const struct column *column = prediction->columns;
         rows > 0 && column < prediction->columns + prediction->count; column++) {
        bool is_text = column->field.storage == STORAGE_TEXT;
        size_t bits = rows / 8 + 1;
        put_part(task, column->field.format, strlen(column->field.format) + 1);
        put_part(task, column->valid, column->valid != NULL ? bits : 0);
        put_part(task, column->starts, is_text ? (rows + 1) * sizeof(int32_t) : 0);
        put_part(task, column->values,
                 is_text                                 ? (size_t)column->starts[rows]
                 : column->field.storage == STORAGE_BITS ? bits
                                                         : rows * column->field.width);
    }
}

static bool take_kept(struct prediction *prediction, const struct batch *batch, struct picks picks,
                      struct error *error) {
    for (size_t i = 0; i < prediction->kept_count; i++) {
        const char *name = kept_name(prediction, i);
        const struct heading *heading = reader_find(batch->reader, name);
        if (heading == NULL)
            return reader_fail_absent(batch->reader, name, error);
        const struct column *column = batch_verbatim(batch, heading);
        if (column->field.kind == KIND_NESTED)
            return fail(error, "--keep: column \"%s\" is nested (a list, struct or map)", name);
        column_take(column, picks, &prediction->copies[i]);
        prediction->columns[i] = prediction->copies[i].column;
        if (json_object_get(prediction->formats, name) == NULL)
            json_object_set_new(prediction->formats, name, json_object());
        formats_note(json_object_get(prediction->formats, name), &prediction->columns[i],
                     picks.count, heading->is_untyped);
    }
    return true;
}

static bool predict_step(struct prediction *prediction, const struct batch *batch,
                         struct picks picks, struct error *error) {
    struct outputs *outputs = &prediction->outputs;
    struct scores scores;
    if (!take_kept(prediction, batch, picks, error) ||
        !scorer_run(prediction->scoring.scorers.items, batch, picks, outputs->type, &scores, error))
        return false;
    outputs_fill(outputs, scores, picks.count);
    memcpy(prediction->columns + prediction->kept_count, outputs->columns.items,
           outputs->columns.count * sizeof(struct column));
    prediction->scoring.rows += picks.count;
    prediction->text.size = 0;
    if (prediction->form != OUTPUT_CSV) {
        put_chunk(prediction, picks.count);
        return true;
    }
    csv_append_rows(&prediction->text, prediction->columns, prediction->count, picks.count);
    task_write(prediction->scoring.task, prediction->text.data, prediction->text.size);
    return true;
}

static bool predict_batch(void *context, const struct batch *batch, struct error *error) {
    struct prediction *prediction = context;
    size_t width =
        batch->sparse.starts != NULL ? 0 : prediction->scoring.scorers.items->schema.width;
    size_t step = 64 + STEP_CELLS / (width + prediction->outputs.per_row);
    uint32_t *rows = xcalloc(step, sizeof(uint32_t));
    bool ok = true;
    for (size_t done = 0; ok && done < batch->picks.count; done += step) {
        struct picks picks = {rows,
                              batch->picks.count - done < step ? batch->picks.count - done : step};
        for (size_t i = 0; i < picks.count; i++)
            rows[i] = picked(batch->picks, done + i);
        ok = predict_step(prediction, batch, picks, error);
    }
    free(rows);
    return ok;
}

static bool partition_done(void *context, struct reader *reader, struct error *error) {
    (void)error;
    struct prediction *prediction = context;
    if (prediction->form != OUTPUT_CSV)
        put_chunk(prediction, 0);
    scoring_tell_progress(&prediction->scoring, reader);
    return true;
}

bool predict_task(struct task *task, struct error *error) {
    struct prediction prediction;
    bool ok = prediction_open(&prediction, task, error) &&
              scoring_scan(&prediction.scoring,
                           &(struct scan_visitor){predict_batch, partition_done, &prediction},
                           json_pack("{sO}", "formats", prediction.formats), error);
    prediction_close(&prediction);
    return ok;
}

/* Writing */

static void name_columns(struct prediction *prediction) {
    const json_t *formats = json_object_get(task_arguments(prediction->scoring.task), "formats");
    for (size_t i = 0; i < prediction->count; i++) {
        const char *name = kept_name(prediction, i);
        builder_start(&prediction->copies[i],
                      name != NULL
                          ? field_make(name, format_covering(json_object_get(formats, name)))
                          : prediction->outputs.columns.items[i - prediction->kept_count].field);
    }
}

static bool write_csv(struct prediction *prediction, const char *path, struct error *error) {
    struct task *task = prediction->scoring.task;
    for (size_t i = 0; i < prediction->count; i++) {
        csv_append_text(&prediction->text, bytes_of_text(prediction->copies[i].column.field.name));
        buffer_append(&prediction->text, i + 1 < prediction->count ? "," : "\n", 1);
    }
    struct store_writer *writer = NULL;
    bool ok = store_writer_open(path, &writer, error) &&
              store_writer_write(writer, prediction->text.data, prediction->text.size, error);
    for (size_t i = 1; ok && i < task_input_count(task); i++)
        ok = store_writer_write(writer, task_input(task, i).data, task_input(task, i).size, error);
    ok = ok && store_writer_commit(writer, error);
    store_writer_close(writer);
    return ok;
}

static uint64_t take_count(const uint8_t **at) {
    *at += sizeof(uint64_t);
    return *(const uint64_t *)(*at - sizeof(uint64_t));
}

static const void *take_part(const uint8_t **at, const void *if_empty) {
    uint64_t size = take_count(at);
    const void *part = size > 0 ? *at : if_empty;
    *at += size + -size % 8;
    return part;
}

/* One Parquet file, which is made when it gets its first row group. */
struct sink {
    char *path;
    struct parquet_writer *writer;
    size_t rows, bytes; /* waiting in the builders */
    size_t files;
};

static bool flush(struct prediction *prediction, struct sink *sink, struct error *error) {
    if (sink->rows == 0)
        return true;
    for (size_t i = 0; i < prediction->count; i++)
        prediction->columns[i] = prediction->copies[i].column;
    bool ok =
        (sink->writer != NULL || parquet_writer_open(sink->path, prediction->columns,
                                                     prediction->count, &sink->writer, error)) &&
        parquet_writer_write(sink->writer, prediction->columns, sink->rows, error);
    name_columns(prediction);
    sink->rows = sink->bytes = 0;
    return ok;
}

static bool end_file(struct prediction *prediction, struct sink *sink, struct error *error) {
    bool ok = flush(prediction, sink, error) &&
              (sink->writer == NULL || parquet_writer_commit(sink->writer, error));
    sink->files += sink->writer != NULL;
    parquet_writer_close(sink->writer);
    sink->writer = NULL;
    return ok;
}

static void name_file(const struct prediction *prediction, struct sink *sink) {
    struct task *task = prediction->scoring.task;
    const char *out = json_get_text(task_spec(task), "out");
    char name[64];
    snprintf(name, sizeof(name), "part-%05d-%06zu.parquet",
             (int)json_get_int(task_arguments(task), "share", 0), sink->files);
    free(sink->path);
    sink->path = prediction->form == OUTPUT_FOLDER ? store_join(out, name) : xstrdup(out);
}

static bool write_chunks(struct prediction *prediction, struct bytes chunks, struct sink *sink,
                         struct error *error) {
    bool ok = true;
    for (const uint8_t *at = chunks.data; ok && at < chunks.data + chunks.size;) {
        const uint8_t *start = at;
        uint64_t rows = take_count(&at);
        for (size_t i = 0; rows > 0 && i < prediction->count; i++) {
            struct column column = {field_make("", take_part(&at, "n"))};
            column.valid = take_part(&at, NULL);
            column.starts = take_part(&at, NULL);
            column.values = take_part(&at, "");
            builder_append(&prediction->copies[i], sink->rows, &column, rows);
        }
        sink->rows += rows;
        sink->bytes += (size_t)(at - start);
        if (rows == 0 && prediction->form == OUTPUT_FOLDER) {
            ok = end_file(prediction, sink, error);
            name_file(prediction, sink);
        } else if (sink->rows >= ROW_GROUP_ROWS || sink->bytes >= ROW_GROUP_BYTES) {
            ok = flush(prediction, sink, error);
        }
    }
    return ok;
}

static bool write_parquet(struct prediction *prediction, size_t *files, struct error *error) {
    struct task *task = prediction->scoring.task;
    struct sink sink = {0};
    name_file(prediction, &sink);
    bool ok = true;
    for (size_t i = 1; ok && i < task_input_count(task); i++)
        ok = write_chunks(prediction, task_input(task, i), &sink, error);
    ok = ok && end_file(prediction, &sink, error);
    parquet_writer_close(sink.writer);
    free(sink.path);
    *files = sink.files;
    return ok;
}

bool write_task(struct task *task, struct error *error) {
    struct prediction prediction;
    size_t files = 1;
    bool ok = prediction_open(&prediction, task, error);
    if (ok) {
        name_columns(&prediction);
        ok = prediction.form == OUTPUT_CSV
                 ? write_csv(&prediction, json_get_text(task_spec(task), "out"), error)
                 : write_parquet(&prediction, &files, error);
    }
    task_report(task, json_pack("{sI}", "files", (json_int_t)files));
    prediction_close(&prediction);
    return ok;
}

bool seal_task(struct task *task, struct error *error) {
    char *path = store_join(json_get_text(task_spec(task), "out"), "_SUCCESS");
    bool ok = store_put(path, bytes_of_text(""), error);
    free(path);
    return ok;
}
