#include "common/buffer.h"

#include "common/array.h"

#include <stdarg.h>
#include <stdio.h>

struct bytes bytes_of_text(const char *text) {
    return (struct bytes){(const uint8_t *)text, text ? strlen(text) : 0};
}

bool bytes_equal(struct bytes a, struct bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

char *bytes_to_text(struct bytes bytes) {
    return xstrndup((const char *)bytes.data, bytes.size);
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t size) {
    buffer->data = array_grown(buffer->data, &buffer->capacity, buffer->size + size, 1);
    return buffer->data + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments) {
    va_list trial;
    va_copy(trial, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, trial);
    va_end(trial);
    vsnprintf((char *)buffer_reserve(buffer, size + 1), size + 1, format, arguments);
    buffer->size += size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    BUFFER_FORMAT(buffer, format);
}

void buffer_drop_front(struct buffer *buffer, size_t size) {
    if (size == 0)
        return;
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size);
}

char *buffer_text(struct buffer *buffer) {
    *buffer_reserve(buffer, 1) = '\0';
    return (char *)buffer->data;
}

void buffer_free(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}
