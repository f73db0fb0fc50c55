/* Borrowed bytes, and a buffer that grows. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* For printing bytes with "%.*s". */
#define BYTES_ARG(bytes) (int)(bytes).size, (bytes).size ? (const char *)(bytes).data : ""

/* NULL gives no bytes. */
struct bytes bytes_of_text(const char *text);
bool bytes_equal(struct bytes a, struct bytes b);
/* A terminated copy, which the caller frees. */
char *bytes_to_text(struct bytes bytes) __attribute__((returns_nonnull));

/* A zeroed buffer is empty. */
struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

/* Makes room for `size` more bytes and returns where they go, without counting them. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t size) __attribute__((returns_nonnull));
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
/* In a function whose last named parameter is `format`: appends what its caller asked for. */
#define BUFFER_FORMAT(buffer, format)                                                              \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        buffer_vprintf(buffer, format, arguments);                                                 \
        va_end(arguments);                                                                         \
    } while (0)
void buffer_drop_front(struct buffer *buffer, size_t size);
/* The contents with a terminator, valid until the buffer changes. */
char *buffer_text(struct buffer *buffer) __attribute__((returns_nonnull));
void buffer_free(struct buffer *buffer);

static inline struct bytes buffer_bytes(const struct buffer *buffer) {
    return (struct bytes){buffer->data, buffer->size};
}
