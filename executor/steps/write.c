/* Writing predictions out, once all rows have been scored. */
#include "executor/memory_budget.h"
#include "executor/parallel.h"
#include "executor/steps/prediction.h"
#include "executor/table/parquet_writer.h"
#include "executor/table/spool.h"
#include "proto/frames.h"

#include <unistd.h>

#define ROW_GROUP_BYTES (16U << 20)
#define ROW_GROUP_ROWS (1U << 18)
/* A row group, and the Parquet that is made of it. */
#define THREAD_BYTES (64U << 20)

struct writing {
    struct task *task;
    const struct write_arguments *arguments;
    section_list sections;
    const char *out;
    _Atomic uint64_t files;
};

/* One Parquet file after another. Each is made when it gets its first row group. */
struct sink {
    const struct writing *writing;
    struct prediction prediction;
    uint64_t piece;
    char *path;
    struct parquet_writer *writer;
    size_t rows, bytes; /* waiting in the builders */
    size_t files;
};

static void name_columns(struct sink *sink) {
    struct prediction *prediction = &sink->prediction;
    const json_t *formats = sink->writing->arguments->formats;
    for (size_t i = 0; i < prediction->count; i++) {
        const char *name = prediction_kept_name(prediction, i);
        builder_start(&prediction->copies[i],
                      name != NULL
                          ? field_make(name, format_covering(json_object_get(formats, name)))
                          : prediction->outputs.columns.items[i - prediction->kept_count].field);
    }
}

static void name_file(struct sink *sink) {
    const char *out = sink->writing->out;
    char name[64];
    snprintf(name, sizeof(name), "part-%05d-%06zu.parquet", (int)sink->piece, sink->files);
    free(sink->path);
    sink->path = sink->prediction.form == OUTPUT_FOLDER ? store_join(out, name) : xstrdup(out);
}

static bool write_csv(struct sink *sink, struct error *error) {
    struct prediction *prediction = &sink->prediction;
    for (size_t i = 0; i < prediction->count; i++) {
        csv_append_text(&prediction->text, bytes_of_text(prediction->copies[i].column.field.name));
        buffer_append(&prediction->text, i + 1 < prediction->count ? "," : "\n", 1);
    }
    struct store_writer *writer = NULL;
    bool ok = store_writer_open(sink->path, &writer, error) &&
              store_writer_write(writer, prediction->text.data, prediction->text.size, error);
    array_each (section, &sink->writing->sections)
        ok = ok && store_writer_write(writer, section->data, section->size, error);
    ok = ok && store_writer_commit(writer, error);
    store_writer_close(writer);
    sink->files++;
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

static bool flush(struct sink *sink, struct error *error) {
    struct prediction *prediction = &sink->prediction;
    if (sink->rows == 0)
        return true;
    for (size_t i = 0; i < prediction->count; i++)
        prediction->columns[i] = prediction->copies[i].column;
    bool ok =
        (sink->writer != NULL || parquet_writer_open(sink->path, prediction->columns,
                                                     prediction->count, &sink->writer, error)) &&
        parquet_writer_write(sink->writer, prediction->columns, sink->rows, error);
    name_columns(sink);
    sink->rows = sink->bytes = 0;
    return ok;
}

static bool end_file(struct sink *sink, struct error *error) {
    bool ok =
        flush(sink, error) && (sink->writer == NULL || parquet_writer_commit(sink->writer, error));
    sink->files += sink->writer != NULL;
    parquet_writer_close(sink->writer);
    sink->writer = NULL;
    return ok;
}

static bool write_chunks(struct sink *sink, struct bytes chunks, struct error *error) {
    struct prediction *prediction = &sink->prediction;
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
            ok = end_file(sink, error);
            name_file(sink);
        } else if (sink->rows >= ROW_GROUP_ROWS || sink->bytes >= ROW_GROUP_BYTES) {
            ok = flush(sink, error);
        }
    }
    return ok;
}

/* A folder has parts for each section. A file has all sections. */
static bool write_sections(void *context, size_t first, struct error *error) {
    struct writing *writing = context;
    struct sink sink = {writing, .piece = writing->arguments->first_piece + first};
    struct scoring scoring;
    bool ok = scoring_open(&scoring, writing->task, &writing->arguments->model, 1, error) &&
              prediction_open(&sink.prediction, &scoring, error);
    enum output_form form = sink.prediction.form;
    if (ok) {
        name_columns(&sink);
        name_file(&sink);
    }
    size_t end = form == OUTPUT_FOLDER ? first + 1 : writing->sections.count;
    for (size_t i = first; ok && form != OUTPUT_CSV && i < end; i++)
        ok = write_chunks(&sink, writing->sections.items[i], error);
    ok = ok && (form == OUTPUT_CSV ? write_csv(&sink, error) : end_file(&sink, error));
    writing->files += sink.files;
    parquet_writer_close(sink.writer);
    free(sink.path);
    prediction_close(&sink.prediction);
    scoring_close(&scoring);
    return ok;
}

static bool attach_file(struct task *task, const char *path, struct error *error) {
    struct spool file = {0};
    bool ok = spool_open(path, &file, error) &&
              task_attach_product(task, (struct bytes){file.map, file.size}, error);
    spool_close(&file);
    unlink(path);
    return ok;
}

bool write_step(struct task *task, const struct write_arguments *arguments, struct error *error) {
    const char *out = json_get_text(task_spec(task), "out");
    char *for_client = frame_name(out) ? store_join(task_scratch(task), "predictions") : NULL;
    struct writing writing = {.task = task,
                              .arguments = arguments,
                              .out = for_client ? for_client : out,
                              .sections =
                                  sections_of(arguments->scores.items, arguments->scores.count)};
    bool is_folder = output_form_of(out) == OUTPUT_FOLDER;
    /* This keeps the model loaded between the sections. */
    struct scoring first;
    bool ok = scoring_open(&first, task, &arguments->model, 1, error) &&
              parallel_for(is_folder ? writing.sections.count : 1,
                           memory_threads(task_threads(task), THREAD_BYTES), write_sections,
                           &writing, error) &&
              (for_client == NULL || attach_file(task, for_client, error));
    free(for_client);
    task_report(task, STEP_REPORT(WRITE, writing.files));
    scoring_close(&first);
    array_free(&writing.sections);
    return ok;
}
