#include "executor/table/arrow_columns.h"

bool arrow_columns_choose(struct arrow_columns *columns, struct reader *reader,
                          const struct ArrowSchema *schema, int count, const char *pandas,
                          const char *(*logical_format)(const struct reader *reader, int field),
                          struct error *error) {
    json_t *notes = json_loads(pandas, 0, NULL);
    for (int i = 0; i < count; i++) {
        const char *name = schema->children[i]->name;
        bool is_index = json_has_text(json_object_get(notes, "index_columns"), name);
        array_push(&reader->headings,
                   (struct heading){name, is_index ? ORIGIN_INDEX : ORIGIN_FILE});
    }
    json_decref(notes);
    if (!reader_choose_columns(reader, error))
        return false;
    for (int i = 0; i < count; i++) {
        const struct heading *heading = &reader->headings.items[i];
        if (!heading->is_wanted && !heading->is_kept)
            continue;
        const char *logical = logical_format(reader, i);
        struct field field =
            field_make(heading->name, logical ? logical : schema->children[i]->format);
        array_push(&columns->wanted, (struct column){.field = field});
        if (field.kind != KIND_NESTED)
            array_push(&columns->fields, i);
    }
    return true;
}

void column_view_array(struct column *column, const struct ArrowArray *array) {
    if (column->field.storage == STORAGE_NONE)
        return;
    bool text = column->field.storage == STORAGE_TEXT;
    column->offset = array->offset;
    column->valid = array->null_count ? array->buffers[0] : NULL;
    column->starts = text ? array->buffers[1] : NULL;
    column->values = text ? array->buffers[2] : array->buffers[1];
    column->values = column->values ? column->values : "";
}

void arrow_columns_view(struct arrow_columns *columns, const struct ArrowArray *array,
                        struct batch *batch) {
    struct ArrowArray *const *child = array->children;
    array_each (column, &columns->wanted)
        if (column->field.kind != KIND_NESTED)
            column_view_array(column, *child++);
    batch->columns = columns->wanted.items;
    batch->column_count = columns->wanted.count;
}

void arrow_columns_free(struct arrow_columns *columns) {
    array_free(&columns->wanted);
    array_free(&columns->fields);
}
