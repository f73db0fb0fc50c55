#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* One byte more than a message, to show whether the cut fell inside a character. */
typedef char draft[ERROR_MESSAGE_BYTES + 1];

static void store(struct error *error, enum error_code code, const draft text) {
    size_t size = strnlen(text, ERROR_MESSAGE_BYTES - 1);
    while (size > 0 && (text[size] & 0xc0) == 0x80)
        size--;
    memcpy(error->message, text, size);
    error->message[size] = '\0';
    error->code = code;
}

#define FORMAT_INTO(text, format)                                                                  \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(text, sizeof(text), format, arguments);                                          \
        va_end(arguments);                                                                         \
    } while (0)

void error_set(struct error *error, enum error_code code, const char *format, ...) {
    draft text;
    FORMAT_INTO(text, format);
    store(error, code, text);
}

void error_prefix(struct error *error, const char *format, ...) {
    draft context;
    FORMAT_INTO(context, format);
    error_set(error, error->code, "%s: %s", context, error->message);
}

void error_set_errno(struct error *error, const char *format, ...) {
    int cause = errno;
    draft context;
    FORMAT_INTO(context, format);
    error_set(error, ERROR_FAILED, "%s: %s", context, strerror(cause));
}
