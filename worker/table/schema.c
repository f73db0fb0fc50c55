#include "worker/table/schema.h"

#include <math.h>

static json_t *feature_to_json(const struct feature *feature) {
    json_t *json = json_pack("{ss ss}", "name", feature->name, "kind", kind_name(feature->kind));
    if (!feature->categorical)
        return json;
    json_object_set_new(json, "categories", dictionary_to_json(&feature->categories));
    json_object_set_new(json, "integer", json_integer(feature->integer));
    return json;
}

json_t *schema_to_json(const struct schema *schema) {
    json_t *features = json_array();
    array_each (feature, &schema->features)
        json_array_append_new(features, feature_to_json(feature));
    return json_pack("{sI so sb sO* sO* sO* sO* sO*}", "width", (json_int_t)schema->width,
                     "features", features, "sparse", schema->sparse, "labels", schema->labels,
                     "classes", schema->classes, "missing", schema->missing, "conventions",
                     schema->conventions, "margins", schema->margins);
}

void schema_from_json(const json_t *json, struct schema *out) {
    *out = (struct schema){.width = json_get_int(json, "width", 0),
                           .sparse = json_get_bool(json, "sparse"),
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
                                    json_get_int(item, "integer", 0)});
    }
}

void schema_free(struct schema *schema) {
    array_each (feature, &schema->features) {
        free(feature->name);
        dictionary_free(&feature->categories);
    }
    array_free(&schema->features);
    json_decref(schema->labels);
    json_decref(schema->classes);
    json_decref(schema->missing);
    json_decref(schema->conventions);
    json_decref(schema->margins);
    *schema = (struct schema){0};
}

static bool has_any(const struct column *column, struct picks picks,
                    const struct markers *markers) {
    char digits[CELL_DIGITS_BYTES];
    struct bytes name;
    for (size_t i = 0; i < picks.count; i++)
        if (column_name(column, picked(picks, i), markers, digits, &name) != CELL_MISSING)
            return true;
    return false;
}

bool feature_read(const struct feature *feature, const struct column *column, struct picks picks,
                  const struct markers *markers, float *out, uint64_t *unseen,
                  struct error *error) {
    enum column_kind kind = column->field.kind;
    if (kind == KIND_NESTED || (!feature->categorical && kind == KIND_TEXT &&
                                feature->kind != KIND_EMPTY && has_any(column, picks, markers)))
        return fail(error, "column \"%s\" is %s, but the model takes %s", feature->name,
                    kind_name(kind), feature->categorical ? "categories" : "numbers");
    if (!feature->categorical) {
        column_to_floats(column, picks, markers, out);
        return true;
    }
    for (size_t i = 0; i < picks.count; i++) {
        char digits[CELL_DIGITS_BYTES];
        struct bytes name;
        enum cell_state state = column_name(column, picked(picks, i), markers, digits, &name);
        uint32_t code =
            state == CELL_PRESENT ? dictionary_find(&feature->categories, name) : NO_CODE;
        *unseen += state != CELL_MISSING && code == NO_CODE;
        out[i] = code == NO_CODE ? NAN : (float)code;
    }
    return true;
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
