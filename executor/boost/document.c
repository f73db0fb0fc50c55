#include "executor/boost/document.h"

#include <ctype.h>
#include <math.h>

/* A model is about eight deep. XGBoost's own reader recurses without a limit. */
#define DEPTH_MAX 32
#define END_OF_FILE (-1)

struct reading {
    const uint8_t *at, *end;
    bool is_binary;
};

typedef ARRAY(struct item) item_list;

static bool read_item(struct reading *reading, int depth, struct item *out);

static int peek(struct reading *reading) {
    while (!reading->is_binary && reading->at < reading->end && isspace(*reading->at))
        reading->at++;
    return reading->at < reading->end ? *reading->at : END_OF_FILE;
}

static bool skip(struct reading *reading, int expected) {
    bool is_there = peek(reading) == expected;
    reading->at += is_there;
    return is_there;
}

static bool take(struct reading *reading, uint64_t count, size_t width, struct bytes *out) {
    if (width == 0 || count > (size_t)(reading->end - reading->at) / width)
        return false;
    *out = (struct bytes){reading->at, count * width};
    reading->at += out->size;
    return true;
}

/* 0 unless the marker is that of a number. */
static size_t width_of(int marker) {
    switch (marker) {
    case 'i':
    case 'U':
    case 'C': return 1;
    case 'I': return 2;
    case 'l':
    case 'd': return 4;
    case 'L':
    case 'D': return 8;
    default: return 0;
    }
}

static uint64_t big_endian(const uint8_t *data, size_t width) {
    uint64_t bits = 0;
    for (size_t i = 0; i < width; i++)
        bits = bits << 8 | data[i];
    return bits;
}

static double binary_number(int marker, const uint8_t *data) {
    union {
        uint64_t bits;
        double number;
    } wide = {big_endian(data, width_of(marker))};
    union {
        uint32_t bits;
        float number;
    } narrow = {(uint32_t)wide.bits};
    switch (marker) {
    case 'i': return (int8_t)wide.bits;
    case 'I': return (int16_t)wide.bits;
    case 'l': return (int32_t)wide.bits;
    case 'L': return (double)(int64_t)wide.bits;
    case 'd': return narrow.number;
    case 'D': return wide.number;
    case 'T': return 1;
    case 'Z': return NAN;
    default: return (double)wide.bits;
    }
}

/* XGBoost writes and reads all lengths in eight bytes. */
static bool read_length(struct reading *reading, uint64_t *out) {
    struct bytes bytes;
    if (!skip(reading, 'L') || !take(reading, 1, sizeof(*out), &bytes))
        return false;
    *out = big_endian(bytes.data, bytes.size);
    return true;
}

static bool read_text(struct reading *reading, struct bytes *out) {
    uint64_t size = 0;
    if (reading->is_binary)
        return read_length(reading, &size) && take(reading, size, 1, out);
    if (!skip(reading, '"'))
        return false;
    while (size < (size_t)(reading->end - reading->at) && reading->at[size] != '"')
        size += 1 + (reading->at[size] == '\\');
    return take(reading, size, 1, out) && skip(reading, '"');
}

static bool read_child(struct reading *reading, int depth, bool has_key, item_list *children) {
    array_push(children, (struct item){0});
    struct item *child = &children->items[children->count - 1];
    if (has_key && !(read_text(reading, &child->key) && (reading->is_binary || skip(reading, ':'))))
        return false;
    return read_item(reading, depth + 1, child);
}

static bool read_children(struct reading *reading, int depth, struct item *out) {
    item_list children = {0};
    bool is_object = out->kind == ITEM_OBJECT, ok = true;
    if (reading->is_binary && !is_object && skip(reading, '#')) {
        uint64_t count = 0;
        ok = read_length(reading, &count);
        while (ok && children.count < count)
            ok = read_child(reading, depth, false, &children);
    } else {
        while (ok && !skip(reading, is_object ? '}' : ']'))
            ok = (reading->is_binary || children.count == 0 || skip(reading, ',')) &&
                 read_child(reading, depth, is_object, &children);
    }
    out->children = children.items;
    out->count = children.count;
    return ok;
}

static bool read_binary_numbers(struct reading *reading, struct item *out) {
    uint64_t count = 0;
    out->marker = (uint8_t)peek(reading);
    bool ok = skip(reading, out->marker) && skip(reading, '#') && read_length(reading, &count) &&
              take(reading, count, width_of(out->marker), &out->bytes);
    out->count = count;
    return ok;
}

static bool is_in_word(int byte) {
    return isalnum(byte) || byte == '-' || byte == '+' || byte == '.';
}

static bool read_text_numbers(struct reading *reading, struct item *out) {
    const uint8_t *start = reading->at;
    out->count = 1;
    for (int byte; (byte = peek(reading)) == ',' || is_in_word(byte); reading->at++)
        out->count += byte == ',';
    out->bytes = (struct bytes){start, reading->at - start};
    return skip(reading, ']');
}

static bool read_list(struct reading *reading, int depth, struct item *out) {
    out->kind = ITEM_NUMBERS;
    if (reading->is_binary && skip(reading, '$'))
        return read_binary_numbers(reading, out);
    if (!reading->is_binary && is_in_word(peek(reading)))
        return read_text_numbers(reading, out);
    out->kind = ITEM_LIST;
    return read_children(reading, depth, out);
}

static bool read_scalar(struct reading *reading, struct item *out) {
    int first = peek(reading);
    if (reading->is_binary) {
        out->marker = (uint8_t)first;
        return skip(reading, out->marker) && (first == 'T' || first == 'F' || first == 'Z' ||
                                              take(reading, 1, width_of(first), &out->bytes));
    }
    size_t size = 0;
    while (size < (size_t)(reading->end - reading->at) && is_in_word(reading->at[size]))
        size++;
    return take(reading, 1, size, &out->bytes);
}

static bool read_item(struct reading *reading, int depth, struct item *out) {
    if (depth > DEPTH_MAX)
        return false;
    if (skip(reading, '{')) {
        out->kind = ITEM_OBJECT;
        return read_children(reading, depth, out);
    }
    if (skip(reading, '['))
        return read_list(reading, depth, out);
    if (reading->is_binary ? skip(reading, 'S') : peek(reading) == '"') {
        out->kind = ITEM_TEXT;
        return read_text(reading, &out->bytes);
    }
    return read_scalar(reading, out);
}

/* After the brace, UBJSON has the type of the first key's length. */
bool document_is_json(struct bytes file) {
    return file.size < 2 || file.data[1] != 'L';
}

bool document_read(struct bytes file, struct item *out, struct error *error) {
    struct reading reading = {file.data, file.data + file.size,
                              .is_binary = !document_is_json(file)};
    *out = (struct item){0};
    if (read_item(&reading, 0, out))
        return true;
    return fail(error, "it is cut short or damaged at byte %zu of %zu",
                (size_t)(reading.at - file.data), file.size);
}

void document_free(struct item *item) {
    for (size_t i = 0; item->children != NULL && i < item->count; i++)
        document_free(&item->children[i]);
    free(item->children);
}

const struct item *item_member(const struct item *object, const char *key) {
    for (size_t i = 0; object != NULL && object->kind == ITEM_OBJECT && i < object->count; i++)
        if (bytes_equal(object->children[i].key, bytes_of_text(key)))
            return &object->children[i];
    return NULL;
}

static double spelt_number(struct bytes text) {
    char word[64];
    size_t size = 0;
    for (size_t i = 0; i < text.size && size < sizeof(word) - 1; i++)
        if (!isspace(text.data[i]))
            word[size++] = (char)text.data[i];
    word[size] = '\0';
    char *end;
    double number = strtod(word, &end);
    return size > 0 && *end == '\0' ? number : NAN;
}

double item_number(const struct item *item) {
    if (item == NULL || item->kind > ITEM_TEXT)
        return NAN;
    return item->marker ? binary_number(item->marker, item->bytes.data) : spelt_number(item->bytes);
}

bool item_numbers(const struct item *item, number_list *out) {
    out->count = 0;
    if (item == NULL || (item->kind != ITEM_NUMBERS && item->kind != ITEM_LIST))
        return false;
    for (size_t i = 0, at = 0; i < item->count; i++) {
        if (item->kind == ITEM_LIST) {
            array_push(out, item_number(&item->children[i]));
        } else if (item->marker != 0) {
            array_push(out, binary_number(item->marker, item->bytes.data + at));
            at += width_of(item->marker);
        } else {
            struct bytes word = {item->bytes.data + at, 0};
            while (at + word.size < item->bytes.size && word.data[word.size] != ',')
                word.size++;
            array_push(out, spelt_number(word));
            at += word.size + 1;
        }
    }
    return true;
}

double item_at(const struct item *numbers, size_t index) {
    return binary_number(numbers->marker, numbers->bytes.data + index * width_of(numbers->marker));
}

/* Before XGBoost 3.4, dropout wraps the trees' booster in one of its own. */
const struct item *document_forest(const struct item *document) {
    const struct item *booster = item_member(item_member(document, "learner"), "gradient_booster");
    const struct item *inner = item_member(booster, "gbtree");
    return item_member(inner ? inner : booster, "model");
}
