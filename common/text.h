/* Reading what people type, and writing what they read. */
#pragma once

#include "common/buffer.h"

#include <stdio.h>

/* Each accepts the whole of `text` or nothing. */
bool text_to_integer(const char *text, int64_t *out);
bool text_to_number(const char *text, double *out);
/* "600M", "1.5 GiB", "8gb": units are powers of 1024. */
bool text_to_bytes(const char *text, uint64_t *out);
/* "90", "90s", "5m", "1h30m", "250ms", "2d". */
bool text_to_duration_ms(const char *text, uint64_t *out);

/* Returned by value, so that `format_bytes(n).text` can be an argument of printf. */
struct short_text {
    char text[32];
};
struct short_text format_bytes(uint64_t bytes);    /* 1.5 GiB */
struct short_text format_count(uint64_t count);    /* 1,250,000 */
struct short_text format_duration(double seconds); /* 0.42 s, 3 min 05 s */

static inline const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Finds the likeliest meaning of a misspelt name: set `wanted`, offer each name, read `best`,
 * which stays NULL if none is near. */
struct nearest {
    const char *wanted, *best;
    size_t distance;
};
void nearest_offer(struct nearest *search, const char *name);

/* The size of the character that `text` starts with, or 0 if it is not UTF-8. */
size_t utf8_character_size(struct bytes text);
bool utf8_is_valid(struct bytes text);
/* Appends `text` with whatever a terminal would obey, line ends too, written as \xNN. */
void text_append_inert(struct buffer *out, struct bytes text);
/* Appends `text`, quoted if a shell would take it for anything but one word. */
void text_append_shell_word(struct buffer *out, const char *text);
/* Prints one line, made inert in that way. */
void print_inert(FILE *stream, const char *format, ...) __attribute__((format(printf, 2, 3)));
