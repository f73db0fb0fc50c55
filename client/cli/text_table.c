#include "client/cli/text_table.h"

#include "common/text.h"

#include <sys/param.h>

void text_table_add(struct text_table *table, const char *format, ...) {
    struct buffer raw = {0}, inert = {0};
    BUFFER_FORMAT(&raw, format);
    text_append_inert(&inert, buffer_bytes(&raw));
    buffer_free(&raw);
    array_push(&table->cells, buffer_text(&inert));
}

void text_table_add_headings(struct text_table *table, const char *headings) {
    for (int size; *headings != '\0'; headings += size + (headings[size] == '\t'))
        text_table_add(table, "%.*s", size = (int)strcspn(headings, "\t"), headings);
}

static size_t characters(const char *text) {
    size_t count = 0;
    for (; *text != '\0'; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void text_table_print(struct text_table *table, FILE *stream, const char *indent) {
    size_t count = strlen(table->columns), *widths = xcalloc(count, sizeof(*widths));
    for (size_t i = 0; i < table->cells.count; i++)
        widths[i % count] = MAX(widths[i % count], characters(table->cells.items[i]));
    struct buffer line = {0};
    for (size_t i = 0; i < table->cells.count; i++) {
        char *cell = table->cells.items[i];
        int padding = (int)(widths[i % count] - characters(cell));
        bool keeps_right = table->columns[i % count] == 'r';
        buffer_printf(&line, "%*s%s%*s  ", keeps_right ? padding : 0, "", cell,
                      keeps_right ? 0 : padding, "");
        free(cell);
        if (i % count + 1 < count)
            continue;
        while (line.size > 0 && line.data[line.size - 1] == ' ')
            line.size--;
        fprintf(stream, "%s%s\n", indent, buffer_text(&line));
        line.size = 0;
    }
    buffer_free(&line);
    free(widths);
    array_free(&table->cells);
}
