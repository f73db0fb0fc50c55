#include "executor/table/schema.h"

static json_t *feature_to_json(const struct feature *feature) {
    json_t *json = json_pack("{ss ss}", "name", feature->name, "kind", kind_name(feature->kind));
    if (!feature->categorical)
        return json;
    json_object_set_new(json, "categories", dictionary_to_json(&feature->categories));
    json_object_set_new(json, "integer", json_integer(feature->integer));
    if (feature->had_no_gaps)
        json_object_set_new(json, "had_no_gaps", json_true());
    return json;
}

json_t *schema_to_json(const struct schema *schema) {
    json_t *features = json_array();
    array_each (feature, &schema->features)
        json_array_append_new(features, feature_to_json(feature));
    return json_pack("{sI sI sI so sb sO* sO* sO* sO* sO*}", "width", (json_int_t)schema->width,
                     "unnamed_columns", (json_int_t)schema->unnamed_columns, "features_after_label",
                     (json_int_t)schema->features_after_label, "features", features, "sparse",
                     schema->sparse, "labels", schema->labels, "classes", schema->classes,
                     "missing", schema->missing, "conventions", schema->conventions, "margins",
                     schema->margins);
}

void schema_from_json(const json_t *json, struct schema *out) {
    *out = (struct schema){.width = json_get_int(json, "width", 0),
                           .sparse = json_get_bool(json, "sparse"),
                           .unnamed_columns = json_get_int(json, "unnamed_columns", 0),
                           .features_after_label = json_get_int(json, "features_after_label", 0),
                           .labels = json_incref(json_object_get(json, "labels")),
                           .classes = json_incref(json_object_get(json, "classes")),
                           .missing = json_incref(json_object_get(json, "missing")),
                           .margins = json_incref(json_object_get(json, "margins")),
                           .conventions = json_incref(json_object_get(json, "conventions"))};
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(json, "features"), index, item) {
        const json_t *categories = json_object_get(item, "categories");
        array_push(&out->features,
                   (struct feature){xstrdup(json_get_text(item, "name")),
                                    kind_from_name(json_get_text(item, "kind")), categories != NULL,
                                    dictionary_from_json(categories),
                                    json_get_int(item, "integer", 0),
                                    json_get_bool(item, "had_no_gaps")});
    }
}

void feature_free(struct feature *feature) {
    free(feature->name);
    dictionary_free(&feature->categories);
}

struct feature feature_of_classes(const json_t *classes) {
    bool is_text = json_is_string(json_array_get(classes, 0));
    struct feature feature = {.kind = is_text ? KIND_TEXT : KIND_INTEGER,
                              .categorical = true,
                              .integer = is_text ? 0 : STORAGE_I64,
                              .had_no_gaps = true};
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *class = json_array_get(classes, i);
        char *name =
            json_is_real(class) ? xasprintf("%.9g", json_real_value(class)) : class_name(class);
        dictionary_add(&feature.categories, bytes_of_text(name));
        free(name);
    }
    return feature;
}

void schema_free(struct schema *schema) {
    array_each (feature, &schema->features)
        feature_free(feature);
    array_free(&schema->features);
    json_decref(schema->labels);
    json_decref(schema->classes);
    json_decref(schema->missing);
    json_decref(schema->conventions);
    json_decref(schema->margins);
    *schema = (struct schema){0};
}

char *class_name(const json_t *value) {
    if (json_is_string(value))
        return xstrdup(json_string_value(value));
    if (json_is_boolean(value))
        return xstrdup(json_is_true(value) ? "true" : "false");
    if (json_is_integer(value))
        return xasprintf("%lld", (long long)json_integer_value(value));
    return xasprintf("%.7g", json_number_value(value));
}

bool schema_has_categories(const struct schema *schema) {
    array_each (feature, &schema->features)
        if (feature->categorical)
            return true;
    return false;
}
