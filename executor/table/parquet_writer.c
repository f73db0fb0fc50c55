#include "executor/table/parquet_writer.h"

#include "executor/store/store.h"
#include "executor/table/arrow_parquet.h"

struct parquet_writer {
    struct store_writer *sink;
    struct arrow_parquet_writer *file;
    size_t column_count;
};

/* Arrow only borrows what it is given here. */
static void forget_schema(struct ArrowSchema *schema) {
    schema->release = NULL;
}

static void forget_array(struct ArrowArray *array) {
    array->release = NULL;
}

bool parquet_writer_open(const char *path, const struct column *columns, size_t count,
                         struct parquet_writer **out, struct error *error) {
    struct parquet_writer *writer = NEW(struct parquet_writer);
    struct ArrowSchema *fields = xcalloc(count, sizeof(*fields));
    struct ArrowSchema **children = xcalloc(count, sizeof(*children));
    for (size_t i = 0; i < count; i++) {
        fields[i] = (struct ArrowSchema){columns[i].field.format, columns[i].field.name,
                                         .flags = ARROW_FLAG_NULLABLE, .release = forget_schema};
        children[i] = &fields[i];
    }
    struct ArrowSchema schema = {"+s", "", .n_children = (int64_t)count, .children = children,
                                 .release = forget_schema};
    writer->column_count = count;
    bool ok = store_writer_open(path, &writer->sink, error) &&
              arrow_parquet_create(writer->sink, &schema, &writer->file, error);
    free(children);
    free(fields);
    if (!ok)
        parquet_writer_close(writer);
    *out = ok ? writer : NULL;
    return ok;
}

bool parquet_writer_write(struct parquet_writer *writer, const struct column *columns, size_t rows,
                          struct error *error) {
    struct view {
        struct ArrowArray array;
        const void *buffers[3];
    } *views = xcalloc(writer->column_count, sizeof(*views));
    struct ArrowArray **children = xcalloc(writer->column_count, sizeof(*children));
    for (size_t i = 0; i < writer->column_count; i++) {
        const struct column *column = &columns[i];
        bool text = column->field.storage == STORAGE_TEXT;
        bool empty = column->field.storage == STORAGE_NONE;
        views[i] =
            (struct view){{.length = (int64_t)rows,
                           .null_count = empty ? (int64_t)rows : -(int64_t)(column->valid != NULL),
                           .offset = (int64_t)column->offset,
                           .n_buffers = empty ? 0 : 2 + text,
                           .buffers = views[i].buffers,
                           .release = forget_array},
                          {column->valid, text ? column->starts : column->values, column->values}};
        children[i] = &views[i].array;
    }
    struct ArrowArray table = {.length = (int64_t)rows,
                               .n_buffers = 1,
                               .buffers = (const void *[]){NULL},
                               .n_children = (int64_t)writer->column_count,
                               .children = children,
                               .release = forget_array};
    bool ok = arrow_parquet_write(writer->file, &table, error);
    free(children);
    free(views);
    return ok;
}

bool parquet_writer_commit(struct parquet_writer *writer, struct error *error) {
    return arrow_parquet_finish(writer->file, error) && store_writer_commit(writer->sink, error);
}

void parquet_writer_close(struct parquet_writer *writer) {
    if (writer == NULL)
        return;
    arrow_parquet_writer_free(writer->file);
    store_writer_close(writer->sink);
    free(writer);
}
