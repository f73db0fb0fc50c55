#include "executor/table/text/lines.h"

#include "executor/table/text/token.h"

static bool is_line_end(uint8_t byte) {
    return byte == '\n' || byte == '\r';
}

static bool is_padding(struct syntax syntax, uint8_t byte) {
    return byte == ' ' && syntax.separator != ' ';
}

/* The closing quote of a field whose text starts at `at`, or `end`. */
static const uint8_t *closing_quote(struct syntax syntax, const uint8_t *at, const uint8_t *end) {
    for (; at < end; at++) {
        if (at + 1 < end && ((*at == '\\' && syntax.escaping) || (at[0] == '"' && at[1] == '"')))
            at++;
        else if (*at == '"')
            return at;
    }
    return end;
}

/* Returns what follows the closing quote. */
static const uint8_t *scan_quoted(struct syntax syntax, const uint8_t *at, const uint8_t *end,
                                  struct record_extent *record) {
    const uint8_t *closing = closing_quote(syntax, at, end);
    uint32_t lines = 0;
    for (; at < closing; at++)
        lines += *at == '\n' || (*at == '\r' && at[1] != '\n');
    record->lines += lines;
    record->is_runaway |= closing == end;
    if (closing == end)
        return end;
    for (at = closing + 1; at < end && is_padding(syntax, *at);)
        at++;
    if (at < end && *at != (uint8_t)syntax.separator && !is_line_end(*at)) {
        record->stray_quotes++;
        record->is_runaway |= lines > 0;
    }
    return closing + 1;
}

static struct record_extent scan(struct syntax syntax, struct bytes text, bool is_last,
                                 bool in_quotes) {
    struct record_extent record = {.lines = 1};
    const uint8_t *at = text.data, *end = text.data + text.size;
    const char *special = syntax.escaping ? "\"\r\n\\" : "\"\r\n";
    if (in_quotes)
        at = scan_quoted(syntax, at, end, &record);
    while (at < end && (at += strcspn((const char *)at, special)) < end && !is_line_end(*at)) {
        const uint8_t *field = at;
        while (field > text.data && is_padding(syntax, field[-1]))
            field--;
        if (*at == '"' && (field == text.data || field[-1] == (uint8_t)syntax.separator)) {
            record.has_spaced_quote |= field < at;
            at = scan_quoted(syntax, at + 1, end, &record);
        } else {
            record.stray_quotes += *at == '"';
            at += *at == '\\' ? 2 : 1;
        }
    }
    record.text_size = at < end ? (size_t)(at - text.data) : text.size;
    /* A last \r may be half of a line end. */
    if (at >= end || (*at == '\r' && at + 1 == end))
        record.size = is_last ? text.size : 0;
    else
        record.size = record.text_size + (at[0] == '\r' && at[1] == '\n' ? 2 : 1);
    return record;
}

struct record_extent record_scan(struct syntax syntax, struct bytes text, bool is_last) {
    return scan(syntax, text, is_last, false);
}

/* The separator or the end after the field that starts at `at`. Sets `*quote` to its opening quote,
 * or to NULL. */
static const uint8_t *field_end(struct syntax syntax, const uint8_t *at, const uint8_t *end,
                                const uint8_t **quote) {
    while (at < end && is_padding(syntax, *at))
        at++;
    *quote = at < end && *at == '"' ? at : NULL;
    if (*quote != NULL)
        at = closing_quote(syntax, at + 1, end);
    const uint8_t *separator = memchr(at, syntax.separator, (size_t)(end - at));
    return separator != NULL ? separator : end;
}

void record_mend_quotes(struct syntax syntax, uint8_t *text, size_t size) {
    for (size_t start = 0; start < size;) {
        const uint8_t *quote, *stop = field_end(syntax, text + start, text + size, &quote);
        if (quote != NULL) {
            text[quote - text] = ' ';
            text[start] = '"';
        }
        start = (size_t)(stop - text) + 1;
    }
}

bool record_is_blank(struct syntax syntax, struct bytes record) {
    const char blanks[] = {' ', '\t', '"', '-', syntax.separator, '\0'};
    return strspn((const char *)record.data, blanks) >= record.size;
}

size_t record_split(struct syntax syntax, struct bytes record, struct cells *out) {
    out->items.count = 0;
    for (size_t start = 0; start <= record.size;) {
        const uint8_t *quote, *at = record.data + start;
        const uint8_t *stop = field_end(syntax, at, record.data + record.size, &quote);
        struct bytes cell = token_trim((struct bytes){at, (size_t)(stop - at)});
        if (quote != NULL && cell.size >= 2 && cell.data[cell.size - 1] == '"')
            cell = token_trim((struct bytes){cell.data + 1, cell.size - 2});
        array_push(&out->items, cell);
        start = (size_t)(stop - record.data) + 1;
    }
    return out->items.count;
}

/* What is wrong with the records from `start` on. */
static size_t count_faults(struct syntax syntax, size_t width, struct bytes text, size_t start) {
    struct cells cells = {0};
    size_t faults = 0;
    for (struct record_extent record; start < text.size; start += record.size) {
        struct bytes rest = {text.data + start, text.size - start};
        if ((record = record_scan(syntax, rest, false)).size == 0)
            break;
        rest.size = record.text_size;
        faults += record.stray_quotes +
                  (!record_is_blank(syntax, rest) && record_split(syntax, rest, &cells) != width);
    }
    array_free(&cells.items);
    return faults;
}

/* The first line end is either between records or inside quotes. Read the wrong way, quotes land in
 * mid-field and rows have the wrong width, so the reading with fewer faults wins. */
size_t records_find_start(struct syntax syntax, size_t width, struct bytes text, bool is_last) {
    size_t line = 0;
    while (line < text.size && !is_line_end(text.data[line]))
        line++;
    if (line + 1 >= text.size)
        return is_last ? text.size : SIZE_MAX;
    line += text.data[line] == '\r' && text.data[line + 1] == '\n' ? 2 : 1;
    struct bytes rest = {text.data + line, text.size - line};
    size_t faults = memchr(rest.data, '"', rest.size) ? count_faults(syntax, width, text, line) : 0;
    struct record_extent tail = scan(syntax, rest, is_last, true);
    /* A quote that closes at the very end of the text looks, from outside, like an opening one. */
    if (faults == 0 && is_last)
        faults = record_scan(syntax, rest, true).is_runaway;
    if (faults == 0 || tail.size == 0 || tail.is_runaway ||
        faults <= tail.stray_quotes + count_faults(syntax, width, text, line + tail.size))
        return line;
    return line + tail.size;
}
