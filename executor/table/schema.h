/* How columns become a model's inputs and labels. Settled at the barrier and kept in the model. */
#pragma once

#include "executor/table/dictionary.h"
#include "executor/table/value.h"

struct feature {
    char *name;
    enum column_kind kind;
    bool categorical;
    /* Names by code. Whole numbers are in decimal, and `integer` is their storage; 0 for text. */
    struct dictionary categories;
    enum column_storage integer;
    bool had_no_gaps; /* in training; known only where empty text is a category */
    /* Of models trained elsewhere. */
    bool is_indicator;     /* XGBoost's type "i", which pandas' booleans get */
    bool lacks_categories; /* it takes codes, and does not say for what */
};

#define LACKING_CATEGORIES_WARNING                                                                 \
    "the model does not store its categories, so the values are taken for its codes"
#define FOREIGN_TIME_WARNING                                                                       \
    "column \"%s\" is a time, which the model gets as seconds since 1970; it does not say in "     \
    "which unit it was trained"

void feature_free(struct feature *feature);
/* The classes as the categories of a feature, so that labels are matched as its values are. */
struct feature feature_of_classes(const json_t *classes);

/* A zeroed one is empty. */
struct schema {
    size_t width; /* features of the model */
    ARRAY(struct feature)
    features; /* none if they go by number: sparse, or a model without names */
    bool sparse;
    bool is_foreign;          /* trained elsewhere, so nothing is known but names and categories */
    bool takes_unnamed_codes; /* it has no feature names, and some features are categorical */
    /* For matching files without a header. */
    size_t unnamed_columns;      /* in the training files, if they had no header; otherwise 0 */
    size_t features_after_label; /* in the training files */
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
bool schema_has_categories(const struct schema *schema);
void schema_free(struct schema *schema);

/* A class as text, a whole number without a point. The caller frees it. */
char *class_name(const json_t *value);
/* A class that is not text, as a label column holds it. */
static inline float class_number(const json_t *value) {
    return json_is_boolean(value) ? (float)json_is_true(value) : (float)json_number_value(value);
}
