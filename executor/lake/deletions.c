#include "executor/lake/deletions.h"

#include "common/url.h"
#include "executor/lake/deletion_vector.h"
#include "executor/memory_budget.h"
#include "executor/table/reader.h"

/* What a dictionary takes for a name besides its bytes. */
enum { KEY_BYTES = 24 };

struct equality_file {
    char *path;
    struct dictionary rows; /* by the bytes of append_key */
    ARRAY(size_t) columns;  /* where its ids are among the key fields */
};

typedef ARRAY(struct equality_file) equality_files;

struct deletions {
    roaring64_bitmap_t *positions; /* or NULL */
    equality_files equalities;
    json_t *key_fields;
    struct buffer key;
};

struct deletions *deletions_new(void) {
    return NEW(struct deletions);
}

/* Both sides have been given the table's type, so equal values have equal bytes. */
static void append_key(struct buffer *key, const struct column *column, size_t row) {
    bool is_present = column_has(column, row);
    size_t width = column->field.width;
    buffer_append(key, &is_present, sizeof(is_present));
    if (!is_present)
        return;
    if (column->field.storage == STORAGE_TEXT) {
        struct bytes text = column_text(column, row);
        buffer_append(key, &(uint32_t){(uint32_t)text.size}, sizeof(uint32_t));
        buffer_append(key, text.data, text.size);
    } else if (column->field.storage == STORAGE_BITS) {
        buffer_append(key, &(bool){column_number(column, row) != 0}, sizeof(bool));
    } else {
        buffer_append(key, (const uint8_t *)column->values + (column->offset + row) * width, width);
    }
}

static bool keep_download(void *context, struct reader *reader, struct error *error) {
    (void)context, (void)error;
    store_keep(reader->file);
    return true;
}

/* Takes `fields`. */
static bool read_delete_file(const char *path, const json_t *delete, json_t *fields,
                             bool (*take)(void *, const struct batch *, struct error *),
                             void *context, struct error *error) {
    struct store_entry entry = {(char *)path, "", (uint64_t)json_get_int(delete, "size", 0),
                                .table = json_pack("{so}", "fields", fields), .table_notes = "{}"};
    json_t *share = plan_whole_files(&(struct store_listing){{&entry, 1}});
    bool ok = scan_share(share, &(struct read_options){0},
                         &(struct scan_visitor){take, keep_download, context}, error);
    json_decref(share);
    json_decref(entry.table);
    return ok;
}

struct position_reading {
    roaring64_bitmap_t *positions;
    struct bytes path;
};

static bool take_positions(void *context, const struct batch *batch, struct error *error) {
    const struct position_reading *reading = context;
    const struct column *paths = &batch->columns[0], *positions = &batch->columns[1];
    for (size_t i = 0; i < batch->picks.count; i++) {
        size_t row = picked(batch->picks, i);
        if (!column_has(paths, row) || !column_has(positions, row))
            return fail(error, "a position delete lacks its file_path or pos") ||
                   batch_fail_at(batch, row, error);
        if (bytes_equal(column_text(paths, row), reading->path))
            roaring64_bitmap_add(reading->positions, (uint64_t)value_at(positions, row).whole);
    }
    return true;
}

static bool load_positions(struct deletions *deletions, const json_t *delete, struct error *error) {
    if (deletions->positions == NULL)
        deletions->positions = roaring64_bitmap_create();
    json_t *fields =
        json_pack("[{ss s[s] ss} {ss s[s] ss}]", "name", "file_path", "stored", "file_path",
                  "format", "u", "name", "pos", "stored", "pos", "format", "l");
    struct position_reading reading = {deletions->positions,
                                       bytes_of_text(json_get_text(delete, "of"))};
    return read_delete_file(json_get_text(delete, "positions"), delete, fields, take_positions,
                            &reading, error);
}

static roaring64_bitmap_t *fetch_vector(const char *path, const json_t *delete,
                                        struct error *error) {
    struct store_entry entry = {(char *)path, "", .whole_only = true};
    struct store_file *file;
    uint64_t size = (uint64_t)json_get_int(delete, "bytes", 0) + VECTOR_FRAME_BYTES;
    if (!store_open(&entry, &file, error))
        return NULL;
    struct buffer framed = {0};
    /* A file of Delta's starts with a byte for its version. */
    bool ok = (size <= store_size(file) || fail(error, "the file is cut short")) &&
              store_read(file, (uint64_t)json_get_int(delete, "offset", 1), size,
                         buffer_reserve(&framed, size), error);
    roaring64_bitmap_t *bitmap =
        ok ? deletion_vector_read_framed((struct bytes){framed.data, size}, error) : NULL;
    store_keep(file);
    store_close(file);
    buffer_free(&framed);
    if (bitmap == NULL)
        error_prefix(error, "%s", url_shown(path).text);
    return bitmap;
}

/* A file that has a vector has no other positions. */
static bool load_vector(struct deletions *deletions, const json_t *delete, struct error *error) {
    const char *path = json_get_text(delete, "vector");
    roaring64_bitmap_free(deletions->positions);
    deletions->positions =
        path != NULL ? fetch_vector(path, delete, error)
                     : deletion_vector_read_inline(json_get_text(delete, "inline"),
                                                   (size_t)json_get_int(delete, "bytes", 0), error);
    if (deletions->positions == NULL)
        return false;
    uint64_t count = roaring64_bitmap_get_cardinality(deletions->positions);
    return count == (uint64_t)json_get_int(delete, "count", (int64_t)count) ||
           fail(error, "%s: the deletion vector has other rows than the table says",
                path ? url_shown(path).text : "its log");
}

static bool take_equalities(void *context, const struct batch *batch, struct error *error) {
    struct equality_file *file = context;
    struct buffer key = {0};
    for (size_t i = 0; i < batch->picks.count; i++) {
        key.size = 0;
        for (size_t column = 0; column < batch->column_count; column++)
            append_key(&key, &batch->columns[column], picked(batch->picks, i));
        dictionary_add(&file->rows, buffer_bytes(&key));
    }
    buffer_free(&key);
    return memory_check(file->rows.bytes.size + KEY_BYTES * dictionary_count(&file->rows), error,
                        "holding the equality deletes of %s", url_shown(file->path).text);
}

static size_t place_key_field(struct deletions *deletions, json_t *field) {
    size_t index = 0;
    while (index < json_array_size(deletions->key_fields) &&
           json_array_get(deletions->key_fields, index) != field)
        index++;
    if (index == json_array_size(deletions->key_fields))
        json_array_append(deletions->key_fields, field);
    return index;
}

static bool load_equalities(struct deletions *deletions, const json_t *table, const json_t *delete,
                            equality_files *earlier, struct error *error) {
    struct equality_file file = {xstrdup(json_get_text(delete, "equality"))};
    json_t *fields = json_array(), *id;
    size_t index;
    json_array_foreach (json_object_get(delete, "ids"), index, id) {
        json_t *field = json_object_get(json_object_get(table, "keys"), json_string_value(id));
        json_array_append(fields, field);
        array_push(&file.columns, place_key_field(deletions, field));
    }
    array_each (known, earlier) {
        if (strcmp(known->path, file.path) == 0 && dictionary_count(&file.rows) == 0) {
            file.rows = known->rows;
            known->rows = (struct dictionary){0};
        }
    }
    bool ok =
        dictionary_count(&file.rows) > 0 ||
        read_delete_file(file.path, delete, json_incref(fields), take_equalities, &file, error);
    json_decref(fields);
    array_push(&deletions->equalities, file);
    return ok;
}

static void equalities_free(equality_files *files) {
    array_each (file, files) {
        free(file->path);
        dictionary_free(&file->rows);
        array_free(&file->columns);
    }
    array_free(files);
}

bool deletions_load(struct deletions *deletions, const struct store_entry *entry,
                    struct error *error) {
    equality_files earlier = deletions->equalities;
    roaring64_bitmap_free(deletions->positions);
    json_decref(deletions->key_fields);
    *deletions = (struct deletions){.key_fields = json_array(), .key = deletions->key};
    json_t *notes = json_loads(entry->table_notes, JSON_ALLOW_NUL, NULL), *delete;
    size_t index;
    bool ok = true;
    json_array_foreach (json_object_get(notes, "deletes"), index, delete)
        ok =
            ok && (json_object_get(delete, "equality")
                       ? load_equalities(deletions, entry->table, delete, &earlier, error)
                   : json_object_get(delete, "positions") ? load_positions(deletions, delete, error)
                                                          : load_vector(deletions, delete, error));
    equalities_free(&earlier);
    json_decref(notes);
    return ok;
}

bool deletions_are_any(const struct deletions *deletions) {
    return deletions != NULL && (deletions->positions != NULL || deletions->equalities.count > 0);
}

json_t *deletions_key_fields(const struct deletions *deletions) {
    return deletions != NULL ? deletions->key_fields : NULL;
}

bool deletions_have(struct deletions *deletions, uint64_t position, const struct column *keys,
                    size_t row) {
    if (deletions == NULL)
        return false;
    if (deletions->positions != NULL && roaring64_bitmap_contains(deletions->positions, position))
        return true;
    array_each (file, &deletions->equalities) {
        deletions->key.size = 0;
        array_each (column, &file->columns)
            append_key(&deletions->key, &keys[*column], row);
        if (dictionary_find(&file->rows, buffer_bytes(&deletions->key)) != NO_CODE)
            return true;
    }
    return false;
}

void deletions_free(struct deletions *deletions) {
    if (deletions == NULL)
        return;
    roaring64_bitmap_free(deletions->positions);
    equalities_free(&deletions->equalities);
    json_decref(deletions->key_fields);
    buffer_free(&deletions->key);
    free(deletions);
}
