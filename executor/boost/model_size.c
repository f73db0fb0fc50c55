#include "executor/boost/model_size.h"

/* In XGBoost's tree of values. It reads each number of JSON into a value of its own, and otherwise
 * keeps numbers in arrays. */
#define VALUE_BYTES 165
#define PARSED_NUMBER_BYTES 60
#define PACKED_NUMBER_BYTES 3.5

// NOLINTNEXTLINE(misc-no-recursion)
struct model_size model_size_of(const struct item *item) {
    struct model_size size = {0};
    if (item == NULL)
        return size;
    size.values = 1;
    size.numbers = item->kind == ITEM_NUMBERS ? (double)item->count : 0;
    size.text_bytes = item->kind == ITEM_TEXT ? (double)item->bytes.size : 0;
    for (size_t i = 0; item->children != NULL && i < item->count; i++)
        size = model_size_plus(size, 1, model_size_of(&item->children[i]));
    return size;
}

struct model_size model_size_plus(struct model_size size, double times, struct model_size more) {
    return (struct model_size){.numbers = size.numbers + times * more.numbers,
                               .values = size.values + times * more.values,
                               .text_bytes = size.text_bytes + times * more.text_bytes};
}

double model_loaded_bytes(struct model_size size) {
    return 5.6 * size.numbers + 22 * size.values + size.text_bytes;
}

double model_trained_bytes(struct model_size size) {
    return model_loaded_bytes(size) + 2 * size.numbers;
}

double model_file_bytes(struct model_size size, bool is_json) {
    return size.text_bytes + (is_json ? 6 * size.numbers + 18 * size.values
                                      : PACKED_NUMBER_BYTES * size.numbers + 30 * size.values);
}

/* The file's buffer doubles as it grows, so for a moment the file is there twice. */
double model_saving_bytes(struct model_size size, bool is_json) {
    return PACKED_NUMBER_BYTES * size.numbers + VALUE_BYTES * size.values + size.text_bytes +
           2 * model_file_bytes(size, is_json);
}

double model_loading_bytes(struct model_size size, bool is_json) {
    return (is_json ? PARSED_NUMBER_BYTES : PACKED_NUMBER_BYTES) * size.numbers +
           VALUE_BYTES * size.values + 2 * size.text_bytes + model_loaded_bytes(size);
}

struct model_size model_size_of_file(struct bytes file) {
    struct item document;
    struct error ignored;
    document_read(file, &document, &ignored);
    struct model_size size = model_size_of(&document);
    document_free(&document);
    return size;
}
