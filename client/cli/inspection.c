/* What `copse inspect` prints, from its "done" event. */
#include "client/cli/cli.h"

#include "client/cli/text_table.h"

#include <time.h>

static void append_value(struct buffer *out, const json_t *column, const char *bound) {
    enum { DAY_S = 86400 };
    double value = json_get_number(column, bound, 0);
    time_t seconds = (time_t)value;
    struct tm when;
    char text[32];
    /* Times of day and durations are small; anything else is a date. */
    if (strcmp(json_get_text(column, "type"), "time") == 0 && (value < 0 || value > DAY_S) &&
        value > -1e11 && value < 1e11 &&
        /* float32 may have rounded a midnight down into the day before. */
        gmtime_r(&(time_t){seconds + 128}, &when) != NULL &&
        strftime(text, sizeof(text), "%F", &when) > 0)
        buffer_printf(out, "%s", text);
    else
        buffer_printf(out, "%.7g", value);
}

static void describe_values(struct buffer *out, const json_t *column) {
    const json_t *examples = json_object_get(column, "examples");
    uint64_t categories = json_get_int(column, "categories", 0);
    if (categories > 0)
        buffer_printf(out, "%s: ", format_count(categories).text);
    for (size_t i = 0; i < json_array_size(examples); i++)
        buffer_printf(out, "%s%s", i > 0 ? ", " : "",
                      json_string_value(json_array_get(examples, i)));
    if (categories > json_array_size(examples))
        buffer_printf(out, ", ...");
    if (json_is_number(json_object_get(column, "min"))) {
        append_value(out, column, "min");
        buffer_printf(out, " to ");
        append_value(out, column, "max");
    }
}

static void print_columns(const json_t *columns) {
    struct text_table table = {"lllrl"};
    text_table_add_headings(&table, "column\ttype\trole\tmissing\tvalues");
    size_t i;
    const json_t *column;
    json_array_foreach (columns, i, column) {
        struct buffer values = {0};
        describe_values(&values, column);
        text_table_add(&table, "%s", json_get_text(column, "name"));
        text_table_add(&table, "%s", json_get_text(column, "type"));
        text_table_add(&table, "%s", json_get_text(column, "role"));
        double missing = 100 * json_get_number(column, "missing", 0);
        if (missing > 0)
            text_table_add(&table, missing < 0.1 ? "%.1g%%" : "%.1f%%", missing);
        else
            text_table_add(&table, "-");
        text_table_add(&table, "%s", buffer_text(&values));
        buffer_free(&values);
    }
    text_table_print(&table, stdout, "  ");
}

static void print_list(const char *title, const json_t *texts) {
    if (json_array_size(texts) > 0)
        printf("%s\n", title);
    for (size_t i = 0; i < json_array_size(texts); i++)
        print_inert(stdout, "  - %s", json_string_value(json_array_get(texts, i)));
}

void inspection_print(const json_t *done) {
    if (json_object_get(done, "columns") != NULL)
        print_columns(json_object_get(done, "columns"));
    if (json_object_get(done, "memory_bytes") != NULL)
        printf("Training will need about %s over all workers%s, besides the programs themselves.\n",
               format_bytes(json_get_int(done, "memory_bytes", 0)).text,
               json_get_bool(done, "sparse") ? " for these sparse rows" : "");
    print_list("Worth knowing:", json_object_get(done, "warnings"));
    print_list("Problems that would stop training:", json_object_get(done, "problems"));
    if (json_array_size(json_object_get(done, "problems")) == 0)
        printf("No problems found.\n");
}
