#include "executor/steps/prediction.h"
#include "proto/frames.h"

const char *prediction_kept_name(const struct prediction *prediction, size_t index) {
    return json_string_value(json_array_get(prediction->keep, index));
}

bool prediction_check(struct scorer *scorer, bool owns_folder, struct error *error) {
    const char *out = json_get_text(scorer->spec, "out");
    bool is_folder = output_form_of(out) == OUTPUT_FOLDER;
    char *file = is_folder ? store_join(out, "_SUCCESS") : xstrdup(out);
    struct outputs outputs;
    struct store_writer *trial = NULL;
    bool ok = outputs_open(&outputs, scorer, error) &&
              (!is_folder || owns_folder ||
               folder_check_free(out, json_get_bool(scorer->spec, "overwrite"), error)) &&
              (frame_name(out) != NULL ||
               (store_writer_open(file, &trial, error) && store_check_writable(file, error)));
    store_writer_close(trial);
    outputs_free(&outputs);
    free(file);
    return ok;
}

bool prediction_open(struct prediction *prediction, struct scoring *scoring, struct error *error) {
    const json_t *spec = task_spec(scoring->task);
    *prediction = (struct prediction){scoring, .form = output_form_of(json_get_text(spec, "out")),
                                      .keep = json_object_get(spec, "keep")};
    if (!outputs_open(&prediction->outputs, scoring->scorers.items, error))
        return false;
    prediction->kept_count = json_array_size(prediction->keep);
    prediction->count = prediction->kept_count + prediction->outputs.columns.count;
    prediction->copies = xcalloc(prediction->count, sizeof(struct column_copy));
    prediction->columns = xcalloc(prediction->count, sizeof(struct column));
    return true;
}

void prediction_close(struct prediction *prediction) {
    for (size_t i = 0; i < prediction->count; i++)
        column_copy_free(&prediction->copies[i]);
    free(prediction->copies);
    free(prediction->columns);
    buffer_free(&prediction->text);
    outputs_free(&prediction->outputs);
}

static void put_part(struct piece *piece, const void *data, uint64_t size) {
    piece_write(piece, &size, sizeof(size));
    if (size > 0)
        piece_write(piece, data, size);
    piece_write(piece, &(uint64_t){0}, -size % 8);
}

static void put_chunk(struct prediction *prediction, uint64_t rows) {
    struct piece *piece = prediction->scoring->piece;
    piece_write(piece, &rows, sizeof(rows));
    for (const struct column *column = prediction->columns;
         rows > 0 && column < prediction->columns + prediction->count; column++) {
        bool is_text = column->field.storage == STORAGE_TEXT;
        size_t bits = rows / 8 + 1;
        put_part(piece, column->field.format, strlen(column->field.format) + 1);
        put_part(piece, column->valid, column->valid != NULL ? bits : 0);
        put_part(piece, column->starts, is_text ? (rows + 1) * sizeof(int32_t) : 0);
        put_part(piece, column->values,
                 is_text                                 ? (size_t)column->starts[rows]
                 : column->field.storage == STORAGE_BITS ? bits
                                                         : rows * column->field.width);
    }
}

static bool take_kept(struct prediction *prediction, const struct batch *batch, struct picks picks,
                      struct error *error) {
    for (size_t i = 0; i < prediction->kept_count; i++) {
        const char *name = prediction_kept_name(prediction, i);
        const struct heading *heading = reader_find(batch->reader, name);
        if (heading == NULL)
            return reader_fail_absent(batch->reader, name, error);
        const struct column *column = batch_verbatim(batch, heading);
        if (column->field.kind == KIND_NESTED)
            return fail(error, "--keep: column \"%s\" is nested", name);
        column_take(column, picks, &prediction->copies[i]);
        prediction->columns[i] = prediction->copies[i].column;
        if (json_object_get(prediction->scoring->formats, name) == NULL)
            json_object_set_new(prediction->scoring->formats, name, json_object());
        formats_note(json_object_get(prediction->scoring->formats, name), &prediction->columns[i],
                     picks.count, heading->is_untyped);
    }
    return true;
}

static bool predict_rows(void *context, const struct batch *batch, struct picks picks,
                         struct error *error) {
    struct prediction *prediction = context;
    struct outputs *outputs = &prediction->outputs;
    struct scores scores;
    if (!take_kept(prediction, batch, picks, error) ||
        !scorer_run(prediction->scoring->scorers.items, batch, picks, outputs->type, &scores,
                    error))
        return false;
    outputs_fill(outputs, scores, picks.count);
    if (outputs->reasons.count > 0) {
        if (!scorer_run(prediction->scoring->scorers.items, batch, picks, SCORE_CONTRIBUTIONS,
                        &scores, error))
            return false;
        outputs_fill_reasons(outputs, scores, picks.count);
    }
    memcpy(prediction->columns + prediction->kept_count, outputs->columns.items,
           outputs->columns.count * sizeof(struct column));
    prediction->scoring->rows += picks.count;
    prediction->text.size = 0;
    if (prediction->form != OUTPUT_CSV) {
        put_chunk(prediction, picks.count);
        return true;
    }
    csv_append_rows(&prediction->text, prediction->columns, prediction->count, picks.count);
    piece_write(prediction->scoring->piece, prediction->text.data, prediction->text.size);
    return true;
}

static bool predict_batch(void *context, const struct batch *batch, struct error *error) {
    struct prediction *prediction = context;
    return scorer_run_in_steps(prediction->scoring->scorers.items, batch,
                               prediction->outputs.per_row, predict_rows, prediction, error);
}

static bool partition_done(void *context, struct reader *reader, struct error *error) {
    (void)error;
    struct prediction *prediction = context;
    if (prediction->form != OUTPUT_CSV)
        put_chunk(prediction, 0);
    prediction->scoring->dropped_rows += reader->dropped_rows;
    return true;
}

static bool predict_piece(struct scoring *scoring, struct error *error) {
    struct prediction prediction;
    bool ok = prediction_open(&prediction, scoring, error);
    if (ok)
        scoring->scorers.options.visitor_bytes =
            scorer_step(scoring->scorers.items, prediction.outputs.per_row, false).bytes;
    ok =
        ok && piece_scan(scoring->piece, 0, &scoring->scorers.options,
                         &(struct scan_visitor){predict_batch, partition_done, &prediction}, error);
    prediction_close(&prediction);
    return ok;
}

bool predict_step(struct task *task, const struct score_arguments *arguments, struct error *error) {
    return score_share(task, arguments, predict_piece, error);
}
