/* Describing a block's features to XGBoost, where they are or in a copy on the GPU. */
#pragma once

#include "executor/boost/xgb.h"
#include "executor/cuda.h"
#include "executor/table/cursor.h"

/* Set `schema` and `is_on_gpu`, and leave the rest zeroed. */
struct columns {
    const struct schema *schema;
    bool is_on_gpu;
    char **names; /* by feature: its categories as JSON, or NULL */
    bool has_names;
    ARRAY(void *) name_memory;
    ARRAY(struct device_memory) device_names;
    struct device_memory device_values;
    const float **device_features;
    struct buffer text;
};

/* From now on, descriptions by column carry the names of the categories. */
bool columns_name_categories(struct columns *columns, struct error *error);
/* Gives a block whose features are on the GPU, in place of those of the last call. */
bool columns_copy_to_gpu(struct columns *columns, const struct block *block, struct block *out,
                         struct error *error);

/* Both are valid until the next call. */
const char *columns_describe(struct columns *columns, const struct block *block);
/* NULL if there are names, or the columns are not evenly spaced. */
const char *columns_describe_as_one_array(struct columns *columns, const struct block *block);
void columns_free(struct columns *columns);

struct sparse_arrays {
    struct xgb_array starts, indices, values;
};
struct sparse_arrays sparse_describe(const struct block *block);
