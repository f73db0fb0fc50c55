#include "executor/boost/document_edit.h"

#include <endian.h>

struct item *item_to_edit(const struct item *object, const char *key) {
    return (struct item *)item_member(object, key);
}

/* Models have floats of four bytes, and integers. */
void item_set_at(const struct item *numbers, size_t index, double value) {
    union {
        float number;
        uint32_t bits;
    } narrow = {(float)value};
    uint64_t bits = htobe64(numbers->marker == 'd' ? narrow.bits : (uint64_t)(int64_t)value);
    size_t width = numbers->bytes.size / numbers->count;
    memcpy((uint8_t *)numbers->bytes.data + index * width, (uint8_t *)(&bits + 1) - width, width);
}

void item_reorder(const struct item *numbers, const size_t *order, size_t count) {
    if (numbers == NULL || numbers->bytes.size == 0)
        return;
    size_t row_bytes = numbers->bytes.size / count;
    uint8_t *before =
        memcpy(xmalloc(numbers->bytes.size), numbers->bytes.data, numbers->bytes.size);
    for (size_t i = 0; i < count; i++)
        memcpy((uint8_t *)numbers->bytes.data + i * row_bytes, before + order[i] * row_bytes,
               row_bytes);
    free(before);
}

static struct item copy_item(const struct item *item) {
    struct item copy = *item;
    if (item->children == NULL)
        return copy;
    copy.children = xcalloc(item->count, sizeof(struct item));
    for (size_t i = 0; i < item->count; i++)
        copy.children[i] = copy_item(&item->children[i]);
    return copy;
}

void item_pick(struct item *list, const size_t *sources, size_t count) {
    struct item *picked = xcalloc(count, sizeof(struct item));
    for (size_t i = 0; i < count; i++)
        picked[i] = copy_item(&list->children[sources[i]]);
    document_free(list);
    list->children = picked;
    list->count = count;
}

static void write_length(const char *prefix, uint64_t length, struct buffer *out) {
    uint64_t bits = htobe64(length);
    buffer_append(out, prefix, strlen(prefix));
    buffer_append(out, &bits, sizeof(bits));
}

void document_write(const struct item *item, struct buffer *out) {
    switch (item->kind) {
    case ITEM_SCALAR: buffer_append(out, &item->marker, 1); break;
    case ITEM_TEXT: write_length("SL", item->bytes.size, out); break;
    case ITEM_NUMBERS:
        write_length((char[]){'[', '$', (char)item->marker, '#', 'L', '\0'}, item->count, out);
        break;
    case ITEM_LIST: write_length("[#L", item->count, out); break;
    case ITEM_OBJECT: buffer_append(out, "{", 1); break;
    }
    buffer_append(out, item->bytes.data, item->bytes.size);
    for (size_t i = 0; item->children != NULL && i < item->count; i++) {
        const struct item *child = &item->children[i];
        if (item->kind == ITEM_OBJECT) {
            write_length("L", child->key.size, out);
            buffer_append(out, child->key.data, child->key.size);
        }
        document_write(child, out);
    }
    if (item->kind == ITEM_OBJECT)
        buffer_append(out, "}", 1);
}
