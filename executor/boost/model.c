#include "executor/boost/model.h"

#include "common/text.h"
#include "executor/boost/model_check.h"
#include "executor/memory_budget.h"

#define ATTRIBUTE "copse"

static const struct {
    char format[2];
    const char *name;
} integer_types[] = {{"l", "<i8"}, {"L", "<u8"}, {"i", "<i4"}, {"I", "<u4"},
                     {"s", "<i2"}, {"S", "<u2"}, {"c", "<i1"}, {"C", "<u1"}};

const char *integer_type_name(enum column_storage storage) {
    size_t i = COUNT_OF(integer_types) - 1;
    while (i > 0 && integer_types[i].format[0] != (char)storage)
        i--;
    return integer_types[i].name;
}

bool model_load(struct bytes model, BoosterHandle *out, struct error *error) {
    return model_load_measured(model, out, &(struct model_size){0}, error);
}

bool model_load_measured(struct bytes model, BoosterHandle *out, struct model_size *size,
                         struct error *error) {
    *out = NULL;
    if (model.size < 2 || model.data[0] != '{')
        return fail(error, "not an XGBoost model in JSON or UBJSON");
    if (!model_check(model, size, error))
        return fail_in(error, "not a whole XGBoost model");
    bool is_json = document_is_json(model);
    if (!memory_check((uint64_t)model_loading_bytes(*size, is_json), error,
                      "loading a model of %s%s", format_bytes(model.size).text,
                      is_json ? " from JSON, which takes several times as much as from UBJSON,"
                              : ""))
        return false;
    if (xgb_ok(XGBoosterCreate(NULL, 0, out), error) &&
        xgb_ok(XGBoosterLoadModelFromBuffer(*out, model.data, model.size), error))
        return true;
    XGBoosterFree(*out);
    *out = NULL;
    return fail_in(error, "not a whole XGBoost model");
}

static size_t array_size(const json_t *array) {
    return json_integer_value(json_array_get(json_object_get(array, "shape"), 0));
}

/* `exported` is an array of integers, or the offsets and bytes of strings. */
static bool read_categories(const json_t *exported, struct feature *feature, struct error *error) {
    const json_t *offsets = json_object_get(exported, "offsets");
    size_t count = offsets ? array_size(offsets) - 1 : array_size(exported);
    struct column names = {.values = xgb_array_data(exported)};
    if (offsets != NULL)
        names = (struct column){field_make("", "u"), NULL,
                                xgb_array_data(json_object_get(exported, "values")),
                                xgb_array_data(offsets)};
    for (size_t i = 0; offsets == NULL && i < COUNT_OF(integer_types); i++)
        if (strcmp(integer_types[i].name + 1, json_get_text(exported, "typestr") + 1) == 0)
            names.field = field_make("", integer_types[i].format);
    if (names.field.format == NULL)
        return fail(error, "the categories of \"%s\" are neither text nor integers", feature->name);
    feature->categorical = true;
    feature->kind = names.field.kind;
    feature->integer = offsets ? 0 : names.field.storage;
    for (size_t code = 0; code < count; code++) {
        char digits[CELL_DIGITS_BYTES];
        struct bytes name;
        column_name(&names, code, NULL, digits, &name);
        if (dictionary_add(&feature->categories, name) != code)
            return fail(error, "the model lists a category of \"%s\" twice", feature->name);
    }
    return true;
}

static bool read_types(BoosterHandle booster, struct schema *schema, struct error *error) {
    bst_ulong count;
    const char **types;
    if (!xgb_ok(XGBoosterGetStrFeatureInfo(booster, "feature_type", &count, &types), error))
        return false;
    for (size_t i = 0; i < count; i++) {
        bool takes_codes = strcmp(types[i], "c") == 0;
        schema->takes_unnamed_codes |= takes_codes && i >= schema->features.count;
        if (i >= schema->features.count)
            continue;
        struct feature *feature = &schema->features.items[i];
        feature->is_indicator = strcmp(types[i], "i") == 0;
        feature->lacks_categories = takes_codes && !feature->categorical;
    }
    return true;
}

static bool read_features(BoosterHandle booster, struct schema *schema, struct error *error) {
    bst_ulong count;
    const char **names, *text = NULL;
    if (!xgb_ok(XGBoosterGetStrFeatureInfo(booster, "feature_name", &count, &names), error))
        return false;
    if (count != 0 && count != schema->width)
        return fail(error, "the model has %zu features, but %zu names", schema->width,
                    (size_t)count);
    for (size_t i = 0; i < count; i++)
        array_push(&schema->features, (struct feature){xstrdup(names[i]), KIND_REAL});
    /* A linear model fails here: it has no categories. */
    CategoriesHandle owner = NULL;
    if (XGBoosterGetCategoriesExportToArrow(booster, "{}", &owner, &text) != 0 || text == NULL)
        return true;
    json_t *exported = json_from_bytes(bytes_of_text(text), error);
    bool ok = exported != NULL;
    for (size_t i = 0; ok && i < count; i++)
        if (json_is_object(json_array_get(exported, i)))
            ok = read_categories(json_array_get(exported, i), &schema->features.items[i], error);
    json_decref(exported);
    XGBCategoriesFree(owner);
    return ok;
}

/* The array under `key`, if all its elements are strings or, with `any_scalar`, scalars. */
static json_t *checked_array(const json_t *object, const char *key, bool any_scalar) {
    json_t *array = json_object_get(object, key);
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        if (!json_is_string(item) &&
            !(any_scalar && (json_is_number(item) || json_is_boolean(item))))
            return NULL;
    }
    return json_array_size(array) > 0 ? json_incref(array) : NULL;
}

static bool read_attribute(const char *text, struct schema *schema, struct error *error) {
    json_t *json = json_from_bytes(bytes_of_text(text), error);
    int64_t format = json_get_int(json, "format", 0);
    if (format == MODEL_FORMAT) {
        schema->sparse = json_get_bool(json, "sparse");
        schema->labels = checked_array(json, "labels", false);
        schema->classes = checked_array(json, "classes", true);
        schema->missing = checked_array(json, "missing", false);
        schema->margins = checked_array(json, "margins", false);
        schema->conventions = checked_array(json, "conventions", false);
        schema->unnamed_columns = json_get_int(json, "unnamed_columns", 0);
        schema->features_after_label = json_get_int(json, "features_after_label", 0);
        array_each (feature, &schema->features) {
            feature->had_no_gaps = json_has_text(json_object_get(json, "gapless"), feature->name);
            const char *kind = json_get_text(json_object_get(json, "kinds"), feature->name);
            if (!feature->categorical && kind_from_name(kind) < KIND_TEXT)
                feature->kind = kind_from_name(kind);
        }
    }
    json_decref(json);
    return format == MODEL_FORMAT ||
           fail(error, "the model's \"copse\" attribute has format %lld, and this Copse reads %d",
                (long long)format, MODEL_FORMAT);
}

bool model_read_schema(BoosterHandle booster, struct schema *out, struct error *error) {
    bst_ulong width;
    const char *attribute;
    int found;
    *out = (struct schema){0};
    if (!xgb_ok(XGBoosterGetNumFeature(booster, &width), error))
        return false;
    out->width = width;
    if (!read_features(booster, out, error) || !read_types(booster, out, error) ||
        !xgb_ok(XGBoosterGetAttr(booster, ATTRIBUTE, &attribute, &found), error))
        return false;
    out->is_foreign = !found;
    return !found || read_attribute(attribute, out, error);
}

const char **feature_types(const struct schema *schema) {
    const char **types = xcalloc(schema->features.count + 1, sizeof(char *));
    for (size_t i = 0; i < schema->features.count; i++)
        types[i] = schema->features.items[i].categorical ? "c" : "float";
    return types;
}

/* Members that most models have no need of are left out of them. */
static void add_rare_members(json_t *json, const struct schema *schema) {
    json_t *gapless = json_array();
    array_each (feature, &schema->features)
        if (feature->had_no_gaps)
            json_array_append_new(gapless, json_string(feature->name));
    if (json_array_size(gapless) > 0)
        json_object_set(json, "gapless", gapless);
    json_decref(gapless);
    if (schema->unnamed_columns > 0)
        json_object_set_new(json, "unnamed_columns",
                            json_integer((json_int_t)schema->unnamed_columns));
    if (schema->features_after_label > 0)
        json_object_set_new(json, "features_after_label",
                            json_integer((json_int_t)schema->features_after_label));
}

bool model_write_schema(BoosterHandle booster, const struct schema *schema, struct error *error) {
    size_t count = schema->features.count;
    const char **names = xcalloc(count + 1, sizeof(char *)), **types = feature_types(schema);
    json_t *kinds = json_object();
    for (size_t i = 0; i < count; i++) {
        const struct feature *feature = &schema->features.items[i];
        names[i] = feature->name;
        if (!feature->categorical && feature->kind != KIND_REAL)
            json_object_set_new(kinds, feature->name, json_string(kind_name(feature->kind)));
    }
    json_t *json = json_pack("{si sO* sO* sO* sO* sO* sb so}", "format", MODEL_FORMAT, "labels",
                             schema->labels, "classes", schema->classes, "missing", schema->missing,
                             "conventions", schema->conventions, "margins", schema->margins,
                             "sparse", schema->sparse, "kinds", kinds);
    add_rare_members(json, schema);
    struct buffer text = {0};
    json_write(&text, json);
    bool ok = xgb_ok(XGBoosterSetStrFeatureInfo(booster, "feature_name", names, count), error) &&
              xgb_ok(XGBoosterSetStrFeatureInfo(booster, "feature_type", types, count), error) &&
              xgb_ok(XGBoosterSetAttr(booster, ATTRIBUTE, buffer_text(&text)), error);
    buffer_free(&text);
    json_decref(json);
    free(names);
    free(types);
    return ok;
}

char *model_objective(BoosterHandle booster, struct error *error) {
    json_t *config = xgb_config(booster, error);
    const char *name =
        json_get_text(json_object_get(json_object_get(config, "learner"), "objective"), "name");
    char *objective = config ? xstrdup(name ? name : "") : NULL;
    json_decref(config);
    return objective;
}

json_t *model_importance(BoosterHandle booster, size_t count_max, struct error *error) {
    bst_ulong count, dimensions;
    const bst_ulong *shape;
    const char **names;
    const float *gains;
    if (!xgb_ok(XGBoosterFeatureScore(booster, "{\"importance_type\":\"total_gain\"}", &count,
                                      &names, &dimensions, &shape, &gains),
                error))
        return NULL;
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += gains[i];
    json_t *top = json_array();
    bool *shown = xcalloc(count + 1, sizeof(bool));
    while (json_array_size(top) < count_max && json_array_size(top) < count) {
        size_t best = count;
        for (size_t i = 0; i < count; i++)
            if (!shown[i] && (best == count || gains[i] > gains[best]))
                best = i;
        shown[best] = true;
        json_array_append_new(top, json_pack("{so so}", "feature",
                                             json_readable(bytes_of_text(names[best])), "gain",
                                             json_finite(gains[best] / total)));
    }
    free(shown);
    return top;
}
