/* How columns become a model's inputs and labels. Settled at the barrier and kept in the model. */
#pragma once

#include "worker/table/column.h"
#include "worker/table/dictionary.h"

struct feature {
    char *name;
    enum column_kind kind;
    bool categorical;
    /* Names by code. Whole numbers are in decimal, and `integer` is their storage; 0 for text. */
    struct dictionary categories;
    enum column_storage integer;
};

/* A zeroed one is empty. */
struct schema {
    size_t width; /* features of the model */
    ARRAY(struct feature)
    features; /* none if they go by number: sparse, or a model without names */
    bool sparse;
    /* Arrays, or NULL. */
    json_t *labels;      /* names of the label columns */
    json_t *classes;     /* strings, numbers or booleans, in the order of the model's outputs; with
                          * two, the second is the positive one. NULL if labels are used as they are. */
    json_t *missing;     /* the --missing markers */
    json_t *margins;     /* the columns of --base-margin */
    json_t *conventions; /* what --decimal and --date-order said */
};

json_t *schema_to_json(const struct schema *schema);
void schema_from_json(const json_t *json, struct schema *out);
void schema_free(struct schema *schema);

/* Converts a column as training did. Unknown categories become missing, and are added to
 * `*unseen`. Fails if the column is of a kind that the feature was not. Lets infinity through. */
bool feature_read(const struct feature *feature, const struct column *column, struct picks picks,
                  const struct markers *markers, float *out, uint64_t *unseen, struct error *error);

/* A class as text, a whole number without a point. The caller frees it. */
char *class_name(const json_t *value);
/* A class that is not text, as a label column holds it. */
static inline float class_number(const json_t *value) {
    return json_is_boolean(value) ? (float)json_is_true(value) : (float)json_number_value(value);
}
