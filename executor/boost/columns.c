#include "executor/boost/columns.h"

#include "executor/boost/model.h"
#include "executor/table/cursor.h"

/* Gives the address at which XGBoost finds the bytes. */
static bool place(struct columns *columns, struct bytes bytes, const void **out,
                  struct error *error) {
    *out = bytes.data;
    if (!columns->is_on_gpu)
        return true;
    struct device_memory copy = {0};
    bool ok = device_memory_fill(&copy, bytes, error);
    array_push(&columns->device_names, copy);
    *out = copy.address;
    return ok;
}

static char *describe_text_names(struct columns *columns, const struct dictionary *names,
                                 struct error *error) {
    size_t count = dictionary_count(names);
    int32_t *offsets = xcalloc(count + 1, sizeof(int32_t));
    array_push(&columns->name_memory, offsets);
    for (size_t code = 0; code < count; code++)
        offsets[code + 1] = (int32_t)names->ends.items[code];
    const void *placed_offsets, *placed_text;
    if (!place(columns, (struct bytes){(uint8_t *)offsets, (count + 1) * sizeof(int32_t)},
               &placed_offsets, error) ||
        !place(columns, buffer_bytes(&names->bytes), &placed_text, error))
        return NULL;
    /* On a GPU, XGBoost insists on a size of 0, and takes the true one from the last offset. */
    size_t size = columns->is_on_gpu ? 0 : names->bytes.size;
    return xasprintf("{\"offsets\":%s,\"values\":%s}",
                     xgb_array(placed_offsets, "<i4", count + 1, 0).text,
                     xgb_array(placed_text, "<i1", size, 0).text);
}

static char *describe_integer_names(struct columns *columns, const struct feature *feature,
                                    struct error *error) {
    const char *type = integer_type_name(feature->integer);
    size_t count = dictionary_count(&feature->categories), width = type[2] - '0';
    uint8_t *numbers = xcalloc(count + 1, width);
    array_push(&columns->name_memory, numbers);
    for (size_t code = 0; code < count; code++) {
        char *digits = bytes_to_text(dictionary_name(&feature->categories, code));
        uint64_t bits = strtoull(digits, NULL, 10); /* A minus sign wraps around, as it should. */
        memcpy(numbers + code * width, &bits, width);
        free(digits);
    }
    const void *placed;
    return place(columns, (struct bytes){numbers, count * width}, &placed, error)
               ? xstrdup(xgb_array(placed, type, count, 0).text)
               : NULL;
}

bool columns_name_categories(struct columns *columns, struct error *error) {
    const struct schema *schema = columns->schema;
    columns->names = xcalloc(schema->features.count + 1, sizeof(char *));
    for (size_t i = 0; i < schema->features.count; i++) {
        const struct feature *feature = &schema->features.items[i];
        if (!feature->categorical)
            continue;
        columns->has_names = true;
        columns->names[i] = feature->integer == 0
                                ? describe_text_names(columns, &feature->categories, error)
                                : describe_integer_names(columns, feature, error);
        if (columns->names[i] == NULL)
            return false;
    }
    return true;
}

/* The copy keeps the block's stride, so that columns which lie side by side go in one call. */
bool columns_copy_to_gpu(struct columns *columns, const struct block *block, struct block *out,
                         struct error *error) {
    size_t width = columns->schema->width, stride = block->stride;
    if (columns->device_features == NULL)
        columns->device_features = xcalloc(width, sizeof(float *));
    *out = (struct block){.rows = block->rows, .features = columns->device_features};
    if (block->rows == 0)
        return true;
    if (!cuda_wait(error) ||
        !device_memory_reserve(&columns->device_values, width * stride * sizeof(float), error))
        return false;
    float *values = (float *)columns->device_values.address;
    for (size_t first = 0, i = 0; i < width; i++) {
        out->features[i] = values + i * stride;
        if (i + 1 < width && (uintptr_t)block->features[i + 1] - (uintptr_t)block->features[i] ==
                                 stride * sizeof(float))
            continue;
        struct bytes run = {(const uint8_t *)block->features[first],
                            ((i - first) * stride + block->rows) * sizeof(float)};
        if (!cuda_copy_in(values + first * stride, run, error))
            return false;
        first = i + 1;
    }
    return cuda_wait(error);
}

const char *columns_describe(struct columns *columns, const struct block *block) {
    struct buffer *text = &columns->text;
    text->size = 0;
    for (size_t i = 0; i < columns->schema->width; i++) {
        const char *names = columns->names ? columns->names[i] : NULL;
        struct xgb_array values =
            xgb_array(block->rows ? block->features[i] : NULL, "<f4", block->rows, 0);
        if (names != NULL)
            buffer_printf(text, "%c[%s,%s]", i ? ',' : '[', names, values.text);
        else
            buffer_printf(text, "%c%s", i ? ',' : '[', values.text);
    }
    buffer_append(text, "]", 1);
    return buffer_text(text);
}

const char *columns_describe_as_one_array(struct columns *columns, const struct block *block) {
    size_t width = columns->schema->width;
    if (block->rows == 0 || width < 2 || columns->has_names)
        return NULL;
    uintptr_t first = (uintptr_t)block->features[0], step = (uintptr_t)block->features[1] - first;
    for (size_t i = 0; i < width; i++)
        if ((uintptr_t)block->features[i] != first + i * step || step > INT32_MAX)
            return NULL;
    columns->text.size = 0;
    buffer_printf(&columns->text, "{\"strides\":[4,%zu],%s", (size_t)step,
                  xgb_array(block->features[0], "<f4", block->rows, width).text + 1);
    return buffer_text(&columns->text);
}

void columns_free(struct columns *columns) {
    for (size_t i = 0; columns->names != NULL && i < columns->schema->features.count; i++)
        free(columns->names[i]);
    array_each (memory, &columns->name_memory)
        free(*memory);
    array_each (memory, &columns->device_names)
        device_memory_free(memory);
    device_memory_free(&columns->device_values);
    array_free(&columns->name_memory);
    array_free(&columns->device_names);
    free(columns->names);
    free(columns->device_features);
    buffer_free(&columns->text);
}

struct sparse_arrays sparse_describe(const struct block *block) {
    return (struct sparse_arrays){xgb_array(block->starts, "<u8", block->rows + 1, 0),
                                  xgb_array(block->indices.items, "<u4", block->indices.count, 0),
                                  xgb_array(block->values.items, "<f4", block->values.count, 0)};
}
