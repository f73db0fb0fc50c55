#include "executor/score/segments.h"

#include "common/hash.h"
#include "executor/table/text/token.h"

#include <sys/param.h>
#include <time.h>

bool segments_add(struct segments *segments, const struct segment *segment, struct error *error) {
    struct bytes key = {(const uint8_t *)&segment->key, sizeof(segment->key)};
    if (dictionary_add(&segments->keys, key) == segments->all.count)
        array_push(&segments->all, *segment);
    return segments->all.count <= SEGMENTS_MAX ||
           fail_usage(error, "--by: the column has more than %d different values", SEGMENTS_MAX);
}

/* So that a value is one segment in Parquet and in CSV as pandas writes it. */
static struct bytes spell(struct value cell, bool is_float32, char room[CELL_DIGITS_BYTES]) {
    enum { DAY_SECONDS = 86400 };
    time_t seconds = (time_t)cell.number;
    struct bytes name;
    struct tm time;
    if (cell.kind == KIND_BOOLEAN)
        return bytes_of_text(cell.whole ? "true" : "false");
    if (cell.kind == KIND_TIME && gmtime_r(&seconds, &time) != NULL &&
        cell.number == (double)seconds) {
        bool is_date = seconds % DAY_SECONDS == 0;
        return (struct bytes){(uint8_t *)room,
                              is_date ? strftime(room, CELL_DIGITS_BYTES, "%F", &time)
                                      : strftime(room, CELL_DIGITS_BYTES, "%F %T", &time)};
    }
    if (value_name(cell, room, &name) == CELL_PRESENT)
        return name;
    snprintf(room, CELL_DIGITS_BYTES, "%.*g", is_float32 ? 7 : 16, cell.number);
    return bytes_of_text(room);
}

bool segments_find(struct segments *segments, const struct column *column, size_t row,
                   uint64_t *key, struct error *error) {
    char room[CELL_DIGITS_BYTES];
    struct value cell = value_at(column, row);
    struct bytes name = cell.kind == KIND_EMPTY
                            ? (struct bytes){0}
                            : spell(cell, column->field.storage == STORAGE_F32, room);
    struct segment segment = { *key = name.size > 0 ? hash_bytes(name) : SEGMENT_OF_MISSING};
    if (name.size > 0)
        memcpy(segment.name, name.data, MIN(name.size, sizeof(segment.name) - 1));
    return segments_add(segments, &segment, error);
}

static int compare_segments(const void *left, const void *right) {
    const struct segment *a = left, *b = right;
    struct value first = value_of_text(bytes_of_text(a->name), DECIMAL_POINT),
                 second = value_of_text(bytes_of_text(b->name), DECIMAL_POINT);
    int order = (a->key == SEGMENT_OF_MISSING) - (b->key == SEGMENT_OF_MISSING);
    order = order ? order : value_is_number(second) - value_is_number(first);
    if (order == 0 && value_is_number(first))
        order = value_compare(first, second);
    return order ? order : strcmp(a->name, b->name);
}

void segments_sort(struct segments *segments) {
    array_sort(&segments->all, compare_segments);
}

void segments_free(struct segments *segments) {
    array_free(&segments->all);
    dictionary_free(&segments->keys);
}
