#include "executor/table/text/dialect.h"

#include "common/text.h"
#include "executor/table/dictionary.h"
#include "executor/table/text/token.h"
#include "proto/job_options.h"

#include <inttypes.h>

#define HEAD_BYTES (256U << 10)
#define SNIFFED_ROWS 100
#define TITLE_ROWS_MAX 20
#define COLUMNS_MAX 200000

/* A record that is not blank. */
struct row {
    struct bytes text;
    size_t width;
    uint64_t line; /* from 1 */
    size_t end;    /* in the head, after its line end */
    uint32_t lines;
};

struct rows {
    ARRAY(struct row) items;
    size_t stray_quotes;
};

/* Only the first SNIFFED_ROWS get a width. */
static struct rows find_rows(struct syntax syntax, struct bytes head, size_t start, bool is_last,
                             size_t most) {
    struct rows rows = {0};
    struct cells cells = {0};
    struct record_extent record;
    for (uint64_t line = 1; start < head.size && rows.items.count < most;
         start += record.size, line += record.lines) {
        struct bytes text = {head.data + start, head.size - start};
        if ((record = record_scan(syntax, text, is_last)).size == 0)
            break;
        text.size = record.text_size;
        rows.stray_quotes += record.stray_quotes + record.is_runaway;
        if (record_is_blank(syntax, text))
            continue;
        size_t width = rows.items.count < SNIFFED_ROWS ? record_split(syntax, text, &cells) : 0;
        array_push(&rows.items, (struct row){text, width, line, start + record.size, record.lines});
    }
    array_free(&cells.items);
    return rows;
}

/* The commonest width. Titles and comments have one field, so that width counts for less. */
static size_t usual_width(const struct rows *rows, size_t *score) {
    size_t best = 0, count = rows->items.count < SNIFFED_ROWS ? rows->items.count : SNIFFED_ROWS;
    *score = 0;
    for (size_t i = 0; i < count; i++) {
        size_t width = rows->items.items[i].width, votes = 0;
        for (size_t j = 0; j < count; j++)
            if (rows->items.items[j].width == width)
                votes += width > 1 ? 4 : rows->items.items[j].text.data[0] != '#';
        if (votes > *score || (votes == *score && width > best)) {
            best = width;
            *score = votes;
        }
    }
    return best;
}

static char choose_separator(struct bytes head, size_t start, bool is_last) {
    char best = ',';
    size_t best_score = 0, best_width = 0;
    /* On a tie the comma loses, as it is also the decimal mark of files that use the others. */
    for (const char *separator = "\x01\t;|,"; *separator != '\0'; separator++) {
        struct rows rows =
            find_rows((struct syntax){*separator}, head, start, is_last, SNIFFED_ROWS);
        size_t score, width = usual_width(&rows, &score);
        bool wins = score > best_score || (score == best_score && width > 2 * best_width);
        if (width > 1 && wins) {
            best = *separator;
            best_score = score;
            best_width = width;
        }
        array_free(&rows.items);
    }
    /* A space parts fields only as R writes them by default, between quoted names. */
    const char *first = (const char *)head.data + start;
    bool is_r = *first == '"' && memmem(first, strcspn(first, "\r\n"), "\" \"", 3) != NULL;
    return best_width == 0 && is_r ? ' ' : best;
}

static struct syntax choose_syntax(const json_t *spec, struct bytes head, size_t start,
                                   bool is_last) {
    struct bytes rest = {head.data + start, head.size - start};
    struct syntax syntax = {0};
    text_take(&rest, "\"");
    if (spec_separator(spec) != '\0')
        syntax.separator = spec_separator(spec);
    else if (text_take(&rest, "sep=") && rest.size > 1 && strchr("\"\r\n", rest.data[1]) != NULL)
        syntax.separator = (char)rest.data[0]; /* Excel's hint, which is then skipped as a title */
    else
        syntax.separator = choose_separator(head, start, is_last);
    if (memmem(head.data, head.size, "\\\"", 2) != NULL) {
        struct rows doubled = find_rows(syntax, head, start, is_last, SIZE_MAX);
        struct rows escaped =
            find_rows((struct syntax){syntax.separator, true}, head, start, is_last, SIZE_MAX);
        syntax.escaping = escaped.stray_quotes < doubled.stray_quotes;
        array_free(&doubled.items);
        array_free(&escaped.items);
    }
    return syntax;
}

/* What the cells of a row are, and how they compare with the rows below it. */
struct row_shape {
    size_t used;   /* fields up to the last that is not empty */
    size_t filled; /* not empty */
    size_t values; /* numbers and dates */
    size_t rising; /* of those, whole numbers that are one more than the cell before */
    size_t words_over_values;
};

static bool is_value(enum token_class class) {
    return class >= TOKEN_INTEGER && class <= TOKEN_BOOLEAN;
}

static struct row_shape shape_of(struct syntax syntax, const struct rows *rows, size_t index) {
    struct cells cells = {0}, below = {0};
    struct row_shape shape = {0};
    record_split(syntax, rows->items.items[index].text, &cells);
    if (index + 1 < rows->items.count)
        record_split(syntax, rows->items.items[index + 1].text, &below);
    struct token previous = {TOKEN_WORD};
    for (size_t i = 0; i < cells.items.count; i++) {
        struct token token = token_read(cells.items.items[i], 0);
        shape.used = cells.items.items[i].size > 0 ? i + 1 : shape.used;
        shape.filled += cells.items.items[i].size > 0;
        shape.values += is_value(token.class);
        shape.rising += token.class == TOKEN_INTEGER && previous.class == TOKEN_INTEGER &&
                        token.integer > previous.integer && token.integer - 1 == previous.integer;
        shape.words_over_values += token.class >= TOKEN_YES && i < below.items.count &&
                                   is_value(token_read(below.items.items[i], 0).class);
        previous = token;
    }
    array_free(&cells.items);
    array_free(&below.items);
    return shape;
}

/* Fields up to the last that any row fills, among the rows of the usual width from `first` on. */
static size_t used_width(const struct dialect *dialect, const struct rows *rows, size_t first) {
    struct cells cells = {0};
    size_t used = 0;
    for (size_t i = first; i < rows->items.count && used < dialect->width; i++) {
        size_t count = record_split(dialect->syntax, rows->items.items[i].text, &cells);
        while (count > 0 && cells.items.items[count - 1].size == 0)
            count--;
        used = cells.items.count == dialect->width && count > used ? count : used;
    }
    array_free(&cells.items);
    return used;
}

/* A title, a note or a row of group names is narrower than the table, or has gaps where a row
 * below it has only names. */
static bool is_title(const struct dialect *dialect, const struct rows *rows, size_t index) {
    const struct row *row = &rows->items.items[index];
    struct row_shape shape = shape_of(dialect->syntax, rows, index);
    if (row->width != dialect->width &&
        (shape.used > dialect->width || shape.used < used_width(dialect, rows, index + 1) ||
         row->width == 1))
        return true;
    bool is_comment = row->text.data[0] == '#';
    for (size_t below = index + 1; below < rows->items.count && below <= index + TITLE_ROWS_MAX;
         below++) {
        struct row_shape next = shape_of(dialect->syntax, rows, below);
        bool has_gaps = is_comment || shape.filled < next.filled;
        if (has_gaps && next.values == 0 && next.words_over_values > 0)
            return true;
        if (next.filled == dialect->width)
            return shape.filled <= 2 && 2 * shape.filled < next.filled &&
                   shape.words_over_values == 0;
    }
    return false;
}

static bool check_header(const struct dialect *dialect, const struct rows *rows, size_t index,
                         struct error *error) {
    struct row_shape shape = shape_of(dialect->syntax, rows, index);
    const struct row *row = &rows->items.items[index];
    /* pandas names columns 0, 1, 2 when it has no names, and years are common too. */
    bool is_numbered = shape.rising > 0 && shape.rising + 1 == shape.values &&
                       (shape.rising > 1 || shape.values < shape.filled);
    if (shape.values == 0 || shape.words_over_values > 0 || is_numbered)
        return true;
    if (index > 0 && row[-1].width > 1)
        return fail(error,
                    "line %" PRIu64 " has %zu names, but the rows below have %zu fields; is "
                    "a name missing, or does an unquoted value hold the separator '%c'?",
                    row[-1].line, row[-1].width, dialect->width, dialect->syntax.separator);
    return fail(error,
                "line %" PRIu64 " holds values, not column names; with --no-header the "
                "columns are called f0, f1 and so on",
                row->line);
}

static char *name_from_cell(struct bytes cell, size_t index) {
    if (cell.size == 0)
        return xasprintf("Unnamed: %zu", index); /* as pandas calls it */
    char *name = bytes_to_text(cell), *out = name;
    for (const char *at = name; *at != '\0'; at += at[0] == '"' && at[1] == '"' ? 2 : 1)
        *out++ = *at;
    *out = '\0';
    return name;
}

static bool read_header(struct dialect *dialect, const struct rows *rows, size_t index,
                        struct error *error) {
    const struct row *row = &rows->items.items[index];
    if (!utf8_is_valid(row->text))
        return fail(error,
                    "line %" PRIu64 " is not UTF-8; name the file's encoding, as in "
                    "--encoding windows-1252",
                    row->line);
    struct cells cells = {0};
    record_split(dialect->syntax, row->text, &cells);
    size_t named = shape_of(dialect->syntax, rows, index).used,
           used = used_width(dialect, rows, index + 1);
    if (dialect->has_row_names) {
        array_push(&dialect->names, xstrdup("row.names"));
        used = named;
    }
    for (size_t i = 0; i < named || i < used; i++)
        array_push(&dialect->names,
                   name_from_cell(i < named ? cells.items.items[i] : (struct bytes){0}, i));
    array_free(&cells.items);
    dialect->header = row->text;
    dialect->data_start = row->end;
    dialect->lines_above_data = row->line - 1 + row->lines;
    return dialect->has_row_names || check_header(dialect, rows, index, error);
}

static bool is_quoted(struct bytes row, struct bytes cell) {
    const uint8_t *before = cell.data;
    while (before > row.data && before[-1] == ' ' && cell.size > 0)
        before--;
    return before > row.data && before[-1] == '"';
}

/* R's write.table starts each row with its name, and names only the other columns. So that a name
 * that is really lacking is still refused, the row names must differ, and be quoted or count
 * from 1. */
static bool has_row_names(const struct dialect *dialect, const struct rows *rows) {
    const struct row *header = rows->items.items;
    if (rows->items.count < 2 || header->width + 1 != dialect->width)
        return false;
    struct row_shape shape = shape_of(dialect->syntax, rows, 0);
    struct dictionary names = {0};
    struct cells cells = {0};
    bool are_quoted = header->text.data[0] == '"', are_counted = header->width > 1;
    bool ok = shape.values == 0 && shape.filled == header->width &&
              used_width(dialect, rows, 1) == dialect->width;
    for (size_t i = 1; ok && i < rows->items.count && i < SNIFFED_ROWS; i++) {
        struct bytes row = rows->items.items[i].text;
        ok = record_split(dialect->syntax, row, &cells) == dialect->width &&
             dictionary_add(&names, cells.items.items[0]) == i - 1;
        are_quoted &= row.data[0] == '"';
        are_counted &= bytes_equal(cells.items.items[0], bytes_of_text(format_count(i).text));
    }
    array_free(&cells.items);
    dictionary_free(&names);
    /* A quoted title stands above a header, which has no values. */
    return ok && (are_quoted || are_counted) &&
           (header->width > 1 || shape_of(dialect->syntax, rows, 1).values > 0);
}

static void invent_names(struct dialect *dialect, size_t count) {
    for (size_t i = 0; i < count; i++)
        array_push(&dialect->names, xasprintf("f%zu", i));
}

static bool lay_out(struct dialect *dialect, const struct rows *rows, const json_t *spec,
                    struct error *error) {
    size_t score, first = 0;
    dialect->width = usual_width(rows, &score);
    if (dialect->width > COLUMNS_MAX)
        return fail(error, "it has more than %s columns", format_count(COLUMNS_MAX).text);
    bool has_header = !json_get_bool(spec, "no-header");
    dialect->has_row_names = has_header && has_row_names(dialect, rows);
    while (!dialect->has_row_names && first + 1 < rows->items.count && first + 1 < SNIFFED_ROWS &&
           (has_header ? is_title(dialect, rows, first)
                       : dialect->width > 1 && rows->items.items[first].width == 1))
        first++;
    const struct row *top = &rows->items.items[first];
    dialect->title_lines = first > 0 ? top->line - 1 : 0;
    if (has_header && !read_header(dialect, rows, first++, error))
        return false;
    /* Empty rows at the top of a file without a header may be rows too. */
    if (!has_header && (first > 0 || !dialect->keeps_empty_rows)) {
        dialect->data_start = (uint64_t)(top->text.data - dialect->head.data);
        dialect->lines_above_data = top->line - 1;
    }
    if (!has_header)
        invent_names(dialect, used_width(dialect, rows, first));
    for (size_t i = first; i < rows->items.count; i++)
        array_push(&dialect->sample, rows->items.items[i].text);
    if (dialect->sample.count > 0) {
        struct bytes row = dialect->sample.items[0];
        const uint8_t *separator = memchr(row.data, dialect->syntax.separator, row.size);
        dialect->is_spaced = separator != NULL && separator[1] == ' ';
    }
    return true;
}

static size_t count_line_ends(struct bytes text, size_t most) {
    size_t count = 0;
    for (size_t i = 0; i < text.size && count < most; i++)
        count += text.data[i] == '\n' || text.data[i] == '\r';
    return count;
}

bool dialect_read_head(struct dialect *dialect, struct source *source, struct error *error) {
    enum { LINE_ENDS_MIN = 16 };
    if (!source_fill(source, HEAD_BYTES, error))
        return false;
    while (!source->at_end && source->window.size < RECORD_BYTES_MAX &&
           count_line_ends(buffer_bytes(&source->window), LINE_ENDS_MIN) < LINE_ENDS_MIN)
        if (!source_grow(source, error))
            return false;
    buffer_append(&dialect->head, source->window.data, source->window.size);
    buffer_text(&dialect->head);
    dialect->head_is_all = source->at_end;
    return true;
}

struct bytes dialect_head(const struct dialect *dialect) {
    struct bytes head = buffer_bytes(&dialect->head);
    text_take(&head, "\xef\xbb\xbf");
    return head;
}

bool dialect_sniff(struct dialect *dialect, const json_t *spec, struct error *error) {
    struct bytes head = buffer_bytes(&dialect->head);
    size_t start = head.size - dialect_head(dialect).size;
    dialect->data_start = start;
    dialect->syntax = choose_syntax(spec, head, start, dialect->head_is_all);
    struct rows rows = find_rows(dialect->syntax, head, start, dialect->head_is_all, SIZE_MAX);
    bool ok = rows.items.count > 0
                  ? lay_out(dialect, &rows, spec, error)
                  : dialect->head_is_all || fail(error,
                                                 "no row ends within its first %s; is a closing "
                                                 "quote missing?",
                                                 format_bytes(head.size).text);
    if (ok && rows.items.count == 0 && dialect->keeps_empty_rows &&
        json_get_bool(spec, "no-header") && start < head.size) {
        struct bytes row = {head.data + start, strcspn((const char *)head.data + start, "\r\n")};
        struct cells cells = {0};
        dialect->width = record_split(dialect->syntax, row, &cells);
        array_free(&cells.items);
    }
    dialect->syntax.keeps_empty_lines = dialect->keeps_empty_rows && dialect->width == 1;
    array_free(&rows.items);
    return ok;
}

void dialect_free(struct dialect *dialect) {
    array_each (name, &dialect->names)
        free(*name);
    array_free(&dialect->names);
    array_free(&dialect->sample);
    buffer_free(&dialect->head);
    free(dialect->proven);
    free(dialect->quoting);
}

unsigned dialect_proven(struct dialect *dialect, size_t column) {
    if (dialect->proven != NULL)
        return dialect->proven[column];
    dialect->proven = xcalloc(dialect->width + 1, 1);
    struct cells cells = {0};
    array_each (row, &dialect->sample) {
        size_t count = record_split(dialect->syntax, *row, &cells);
        for (size_t i = 0; count == dialect->width && i < count; i++) {
            struct token token;
            if (!token_read_plain(cells.items.items[i], true, &token))
                token = token_read(cells.items.items[i], 0);
            dialect->proven[i] |= token.proves;
            dialect->proven[dialect->width] |= token.proves;
        }
    }
    array_free(&cells.items);
    return dialect->proven[column];
}

static unsigned quoting_of_cell(const struct dialect *dialect, struct bytes row,
                                struct bytes cell) {
    if (cell.size == 0)
        return is_quoted(row, cell) ? HAS_QUOTED_EMPTY : HAS_BARE_EMPTY;
    /* Any writer may quote a separator, a quote, padding, or what would pass for missing. */
    bool needs_quotes = token_is_missing(cell) || cell.data[cell.size] != '"';
    for (size_t i = 0; i < cell.size; i++)
        needs_quotes |= strchr("\"\r\n ,;\t", cell.data[i]) != NULL ||
                        cell.data[i] == (uint8_t)dialect->syntax.separator;
    return !needs_quotes && cell.data > row.data && cell.data[-1] == '"' ? QUOTES_ALL_TEXT : 0;
}

unsigned dialect_quoting(struct dialect *dialect, size_t column) {
    enum { HAS_BARE_WORD = 8 };
    if (dialect->quoting == NULL) {
        dialect->quoting = xcalloc(dialect->width, 1);
        struct cells cells = {0};
        array_each (row, &dialect->sample) {
            size_t count = record_split(dialect->syntax, *row, &cells);
            for (size_t i = 0; count == dialect->width && i < count; i++) {
                struct bytes cell = cells.items.items[i];
                dialect->quoting[i] |= quoting_of_cell(dialect, *row, cell);
                if (!is_quoted(*row, cell) && !token_is_missing(cell))
                    dialect->quoting[i] |= HAS_BARE_WORD;
            }
        }
        array_free(&cells.items);
    }
    unsigned quoting = dialect->quoting[column];
    return quoting & HAS_BARE_WORD ? quoting & ~(QUOTES_ALL_TEXT | HAS_BARE_WORD) : quoting;
}
