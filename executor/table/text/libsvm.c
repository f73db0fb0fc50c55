/* LIBSVM: "LABEL[:WEIGHT] [qid:N] INDEX:VALUE ... [# comment]". Indices are kept as they are. */
#include "executor/table/text/text_reader.h"

#define SNIFFED_LINES 50

enum { COLUMN_LABEL, COLUMN_WEIGHT, COLUMN_QUERY, COLUMN_COUNT };

struct entry {
    uint32_t index;
    float value;
};

struct libsvm {
    bool has[COLUMN_COUNT];
    ARRAY(struct column) columns;
    ARRAY(double) labels, weights;
    ARRAY(int64_t) queries;
    struct buffer has_query;
    ARRAY(uint64_t) starts;
    ARRAY(uint32_t) indices;
    ARRAY(float) values;
    ARRAY(struct entry) row;
};

/* A word, cut at its first colon. `right.data` is NULL if it has none. */
struct word {
    struct bytes all, left, right;
};

static bool next_word(struct bytes *line, struct word *word) {
    const uint8_t *at = line->data, *end = line->data + line->size, *colon = NULL;
    while (at < end && (*at == ' ' || *at == '\t'))
        at++;
    const uint8_t *start = at;
    for (; at < end && *at != ' ' && *at != '\t' && *at != '#'; at++)
        colon = colon == NULL && *at == ':' ? at : colon;
    *line = (struct bytes){at, (size_t)(end - at)};
    *word = (struct word){{start, (size_t)(at - start)},
                          {start, (size_t)((colon ? colon : at) - start)}};
    if (colon != NULL)
        word->right = (struct bytes){colon + 1, (size_t)(at - colon - 1)};
    return at > start;
}

static bool read_real(struct bytes text, double *out) {
    struct token token;
    if (token_read_plain(text, true, &token)) {
        *out = token.real;
        return true;
    }
    text_take(&text, "+");
    return text.size > 0 && arrow_parse_double(text, out);
}

static bool read_whole(struct bytes text, int64_t *out) {
    *out = 0;
    for (size_t i = 0; i < text.size; i++)
        if (!is_digit(text.data[i]) || __builtin_mul_overflow(*out, 10, out) ||
            __builtin_add_overflow(*out, text.data[i] - '0', out))
            return false;
    return text.size > 0;
}

static bool is_query(const struct word *word) {
    return word->right.data != NULL && bytes_equal(word->left, bytes_of_text("qid"));
}

static struct bytes next_line(struct bytes *text) {
    size_t size = 0;
    while (size < text->size && text->data[size] != '\n' && text->data[size] != '\r')
        size++;
    struct bytes line = {text->data, size};
    size += size < text->size;
    *text = (struct bytes){text->data + size, text->size - size};
    return line;
}

/* One or several numbers. A row of CSV that ends with a date and a clock is much like it. */
static bool is_label(struct bytes word) {
    for (size_t i = 1; i < word.size; i++)
        if (word.data[i] == '-' && is_digit(word.data[i - 1]))
            return false;
    return strspn((const char *)word.data, "0123456789+-.,:eE") >= word.size;
}

/* More of the first lines are a number and then pairs than are something else. */
bool libsvm_recognises(struct bytes head) {
    int votes = 0;
    for (size_t lines = 0; head.size > 0 && lines < SNIFFED_LINES;) {
        struct bytes line = next_line(&head);
        struct word word;
        if (!next_word(&line, &word))
            continue;
        bool is_number = is_label(word.all);
        int64_t index;
        double value;
        if (!is_number || next_word(&line, &word)) {
            bool is_pair =
                is_query(&word) || (read_whole(word.left, &index) && read_real(word.right, &value));
            votes += is_number && is_pair ? 1 : -1;
            lines++;
        }
    }
    return votes > 0;
}

static bool open_libsvm(struct text_reader *text, struct error *error) {
    static const char *const names[] = {"label", "weight", "qid"}, *const formats[] = {"g", "g",
                                                                                       "l"};
    struct libsvm *libsvm = text->state = NEW(struct libsvm);
    struct bytes head = dialect_head(&text->dialect);
    text->dialect.data_start = (uint64_t)(head.data - text->dialect.head.data);
    text->dialect.syntax.separator = '\1';
    text->dialect.width = 1;
    text->dialect.has_comments = true;
    struct bytes line = {0};
    struct word word = {0};
    while (head.size > 0 && (line = next_line(&head), !next_word(&line, &word))) {
    }
    libsvm->has[COLUMN_LABEL] = true;
    libsvm->has[COLUMN_WEIGHT] = word.right.data != NULL;
    libsvm->has[COLUMN_QUERY] = next_word(&line, &word) && is_query(&word);
    struct reader *reader = text->reader;
    reader->is_sparse = true;
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        if (libsvm->has[i])
            array_push(&reader->headings, (struct heading){names[i], ORIGIN_FILE});
    if (!reader_choose_columns(reader, error))
        return false;
    const struct heading *heading = reader->headings.items;
    for (size_t i = 0; i < COLUMN_COUNT; heading += libsvm->has[i++])
        if (libsvm->has[i] && (heading->is_wanted || heading->is_kept))
            array_push(&libsvm->columns, (struct column){field_make(heading->name, formats[i])});
    return true;
}

static int compare_entries(const void *a, const void *b) {
    uint32_t left = ((const struct entry *)a)->index, right = ((const struct entry *)b)->index;
    return (left > right) - (left < right);
}

static bool read_entries(struct libsvm *libsvm, struct bytes line, struct error *error) {
    bool is_rising = true;
    libsvm->row.count = 0;
    for (struct word word; next_word(&line, &word);) {
        int64_t index;
        double value;
        if (!read_whole(word.left, &index) || !read_real(word.right, &value))
            return fail(error, "\"%s\" is not INDEX:VALUE", example_make(0, word.all).text);
        if (index >= SPARSE_WIDTH_MAX)
            return fail(error, "the index in \"%s\" is above the limit of %s",
                        example_make(0, word.all).text, format_count(SPARSE_WIDTH_MAX - 1).text);
        is_rising &=
            libsvm->row.count == 0 || libsvm->row.items[libsvm->row.count - 1].index < index;
        array_push(&libsvm->row, (struct entry){(uint32_t)index, (float)value});
    }
    if (!is_rising)
        array_sort(&libsvm->row, compare_entries);
    for (size_t i = 1; !is_rising && i < libsvm->row.count; i++)
        if (libsvm->row.items[i].index == libsvm->row.items[i - 1].index)
            return fail(error, "index %u occurs twice", libsvm->row.items[i].index);
    array_each (entry, &libsvm->row) {
        array_push(&libsvm->indices, entry->index);
        array_push(&libsvm->values, entry->value);
    }
    return true;
}

static bool read_row(struct libsvm *libsvm, size_t row, struct bytes line, struct error *error) {
    struct word word;
    next_word(&line, &word);
    if (!read_real(word.left, &libsvm->labels.items[row]))
        return fail(error, "the label \"%s\" is not one number", example_make(0, word.left).text);
    if (libsvm->has[COLUMN_WEIGHT] != (word.right.data != NULL) ||
        (word.right.data != NULL && !read_real(word.right, &libsvm->weights.items[row])))
        return fail(error, "\"%s\" is not %s, as on the first line", example_make(0, word.all).text,
                    libsvm->has[COLUMN_WEIGHT] ? "LABEL:WEIGHT" : "a label");
    struct bytes rest = line;
    if (libsvm->has[COLUMN_QUERY] && next_word(&rest, &word) && is_query(&word)) {
        if (!read_whole(word.right, &libsvm->queries.items[row]))
            return fail(error, "the query id in \"%s\" is not a whole number",
                        example_make(0, word.all).text);
        libsvm->has_query.data[row / 8] |= 1 << row % 8;
        line = rest;
    }
    return read_entries(libsvm, line, error);
}

static bool convert_libsvm(struct text_reader *text, struct batch *batch, struct error *error) {
    struct libsvm *libsvm = text->state;
    size_t rows = text->rows.count;
    memset(array_reserve(&libsvm->labels, rows), 0, rows * sizeof(double));
    memset(array_reserve(&libsvm->weights, rows), 0, rows * sizeof(double));
    memset(array_reserve(&libsvm->queries, rows), 0, rows * sizeof(int64_t));
    memset(buffer_reserve(&libsvm->has_query, rows / 8 + 1), 0, rows / 8 + 1);
    array_reserve(&libsvm->starts, rows + 1)[0] = 0;
    libsvm->indices.count = libsvm->values.count = 0;
    for (size_t row = 0; row < rows; row++) {
        if (!read_row(libsvm, row, text->rows.items[row], error) &&
            !text_reject_row(text, row, error))
            return false;
        libsvm->starts.items[row + 1] = libsvm->indices.count;
    }
    array_each (column, &libsvm->columns) {
        bool is_query_column = column->field.kind == KIND_INTEGER;
        column->valid = is_query_column ? libsvm->has_query.data : NULL;
        column->values = is_query_column ? (void *)libsvm->queries.items
                         : strcasecmp(column->field.name, "label") == 0 ? libsvm->labels.items
                                                                        : libsvm->weights.items;
    }
    batch->columns = libsvm->columns.items;
    batch->column_count = libsvm->columns.count;
    batch->sparse =
        (struct sparse_rows){libsvm->starts.items, libsvm->indices.items, libsvm->values.items};
    return true;
}

static void close_libsvm(struct text_reader *text) {
    struct libsvm *libsvm = text->state;
    array_free(&libsvm->columns);
    array_free(&libsvm->labels);
    array_free(&libsvm->weights);
    array_free(&libsvm->queries);
    buffer_free(&libsvm->has_query);
    array_free(&libsvm->starts);
    array_free(&libsvm->indices);
    array_free(&libsvm->values);
    array_free(&libsvm->row);
    free(libsvm);
}

const struct text_kind libsvm_kind = {open_libsvm, convert_libsvm, NULL, close_libsvm};
