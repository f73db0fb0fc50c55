#include "common/text.h"

#include "common/alloc.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

bool text_to_integer(const char *text, int64_t *out) {
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return end != text && *end == '\0' && errno == 0;
}

bool text_to_number(const char *text, double *out) {
    char *end;
    *out = strtod(text, &end);
    return end != text && *end == '\0' && isfinite(*out);
}

/* Reads an amount and the spaces after it. Returns what follows, or NULL. */
static const char *read_amount(const char *text, double *amount) {
    char *end;
    *amount = strtod(text, &end);
    return end != text && *amount >= 0 && isfinite(*amount) ? end + strspn(end, " ") : NULL;
}

bool text_to_bytes(const char *text, uint64_t *out) {
    static const char prefixes[] = "kmgtp";
    double amount;
    const char *unit = read_amount(text, &amount);
    if (unit == NULL)
        return false;
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (prefix != NULL) {
        amount = ldexp(amount, 10 * (int)(prefix - prefixes + 1));
        unit += unit[1] == 'i' || unit[1] == 'I' ? 2 : 1;
    }
    if ((*unit != '\0' && strcasecmp(unit, "b") != 0) || amount >= 0x1p63)
        return false;
    *out = (uint64_t)amount;
    return true;
}

bool text_to_duration_ms(const char *text, uint64_t *out) {
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"ms", 1}, {"min", 6e4}, {"s", 1e3}, {"m", 6e4}, {"h", 36e5}, {"d", 864e5}};
    double total = 0, amount;
    const char *at = text;
    do {
        bool first = at == text;
        if ((at = read_amount(at, &amount)) == NULL)
            return false;
        size_t i = 0;
        while (i < COUNT_OF(units) && strncasecmp(at, units[i].name, strlen(units[i].name)) != 0)
            i++;
        if (i == COUNT_OF(units) && (*at != '\0' || !first))
            return false;
        total += amount * (i < COUNT_OF(units) ? units[i].ms : 1e3);
        at += i < COUNT_OF(units) ? strlen(units[i].name) : 0;
    } while (*at != '\0');
    if (total >= 0x1p53)
        return false;
    *out = (uint64_t)ceil(total);
    return true;
}

struct short_text format_bytes(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct short_text out;
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    snprintf(out.text, sizeof(out.text), "%.*f %s", unit > 0 && amount < 100, amount, units[unit]);
    return out;
}

struct short_text format_count(uint64_t count) {
    struct short_text out = {0};
    char digits[24];
    int size = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    for (int from = 0, to = 0; from < size; from++) {
        if (from > 0 && (size - from) % 3 == 0)
            out.text[to++] = ',';
        out.text[to++] = digits[from];
    }
    return out;
}

struct short_text format_duration(double seconds) {
    struct short_text out;
    int whole = (int)fmin(seconds + 0.5, 2e9);
    if (whole < 60)
        snprintf(out.text, sizeof(out.text), "%.*f s", seconds < 10 ? 2 : 0, seconds);
    else if (whole < 3600)
        snprintf(out.text, sizeof(out.text), "%d min %02d s", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof(out.text), "%d h %02d min", whole / 3600, whole / 60 % 60);
    return out;
}

bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

enum { NEAREST_NAME_BYTES = 128 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, whatever the letter case. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size) {
    size_t rows[3][NEAREST_NAME_BYTES + 1];
    for (size_t i = 0; i <= a_size; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_size; j++) {
            row[j] = i + j;
            if (i == 0 || j == 0)
                continue;
            row[j] =
                MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

void nearest_offer(struct nearest *search, const char *name) {
    size_t wanted_size = strnlen(search->wanted, NEAREST_NAME_BYTES);
    size_t size = strnlen(name, NEAREST_NAME_BYTES);
    size_t distance = edit_distance(search->wanted, wanted_size, name, size);
    bool near = distance <= MAX(wanted_size, size) / 3 ||
                (wanted_size >= 3 && strcasestr(name, search->wanted) != NULL);
    if (near && (search->best == NULL || distance < search->distance)) {
        search->best = name;
        search->distance = distance;
    }
}

size_t utf8_character_size(struct bytes text) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text.size == 0)
        return 0;
    uint8_t lead = text.data[0];
    if (lead < 0x80)
        return 1;
    size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead > 0xf4 || size > text.size)
        return 0;
    uint32_t point = lead & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text.data[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[size] || point > 0x10ffff || surrogate ? 0 : size;
}

bool utf8_is_valid(struct bytes text) {
    for (size_t at = 0, size; at < text.size; at += size)
        if ((size = utf8_character_size((struct bytes){text.data + at, text.size - at})) == 0)
            return false;
    return true;
}

/* U+202A to U+202E and U+2066 to U+2069, which would reverse what follows on the line. */
static bool turns_direction(const uint8_t *character, size_t size) {
    if (size != 3 || character[0] != 0xe2)
        return false;
    return character[1] == 0x80
               ? character[2] >= 0xaa && character[2] <= 0xae
               : character[1] == 0x81 && character[2] >= 0xa6 && character[2] <= 0xa9;
}

void text_append_inert(struct buffer *out, struct bytes text) {
    for (size_t at = 0; at < text.size;) {
        const uint8_t *next = text.data + at;
        size_t size = utf8_character_size((struct bytes){next, text.size - at});
        bool c1_control = size == 2 && next[0] == 0xc2 && next[1] < 0xa0;
        if (size == 0 || *next < 0x20 || *next == 0x7f || c1_control ||
            turns_direction(next, size)) {
            buffer_printf(out, "\\x%02x", *next);
            at++;
        } else {
            buffer_append(out, next, size);
            at += size;
        }
    }
}

void text_append_shell_word(struct buffer *out, const char *text) {
    const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    const char *quote = *text != '\0' && text[strspn(text, plain)] == '\0' ? "" : "'";
    buffer_printf(out, "%s", quote);
    for (; *text != '\0'; text++)
        buffer_append(out, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
    buffer_printf(out, "%s", quote);
}

void print_inert(FILE *stream, const char *format, ...) {
    struct buffer raw = {0}, line = {0};
    BUFFER_FORMAT(&raw, format);
    text_append_inert(&line, buffer_bytes(&raw));
    fprintf(stream, "%s\n", buffer_text(&line));
    buffer_free(&raw);
    buffer_free(&line);
}
