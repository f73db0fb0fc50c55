#include "executor/table/roles.h"

static void add_info(struct roles *roles, const json_t *names, enum role role) {
    if (json_is_string(names))
        array_push(&roles->info, (struct role_column){json_string_value(names), role});
    for (size_t i = 0; i < json_array_size(names); i++)
        array_push(&roles->info,
                   (struct role_column){json_string_value(json_array_get(names, i)), role});
}

void roles_init(struct roles *roles, const json_t *spec, const struct schema *model) {
    const json_t *labels = json_object_get(spec, "label");
    const json_t *missing = json_object_get(spec, "missing");
    missing = missing == NULL && model != NULL ? model->missing : missing;
    *roles = (struct roles){
        .group = json_get_text(spec, "group"),
        .fold_by = json_get_text(spec, "fold-by"),
        .fold_key = json_get_text(spec, json_object_get(spec, "fold-key") ? "fold-key" : "fold-by"),
        .features = dictionary_from_json(json_object_get(spec, "features")),
        .dropped = dictionary_from_json(json_object_get(spec, "drop")),
        .categorical = dictionary_from_json(json_object_get(spec, "categorical")),
        .markers = markers_make(missing),
        .label_markers = markers_make_for_labels(missing),
        .max_categories = json_get_int(spec, "max-categories", 1 << 24),
        .min_category_count = json_get_int(spec, "min-category-count", 0),
        .drop_bad_rows = json_get_bool(spec, "drop-bad-rows"),
        .has_no_header = json_get_bool(spec, "no-header"),
    };
    add_info(roles, labels == NULL && model != NULL ? model->labels : labels, ROLE_LABEL);
    roles->label_implied = roles->info.count == 0;
    if (roles->label_implied)
        array_push(&roles->info, (struct role_column){"label", ROLE_LABEL});
    add_info(roles, json_object_get(spec, "label-upper"), ROLE_UPPER);
    add_info(roles, json_object_get(spec, "weight"), ROLE_WEIGHT);
    add_info(roles, json_object_get(spec, "base-margin"), ROLE_MARGIN);
    if (model == NULL || model->features.count == 0)
        return;
    roles->model = model;
    dictionary_free(&roles->features);
    array_each (feature, &model->features) {
        dictionary_add(&roles->features, bytes_of_text(feature->name));
        if (feature->categorical)
            dictionary_add(&roles->categorical, bytes_of_text(feature->name));
    }
}

void roles_free(struct roles *roles) {
    array_free(&roles->info);
    dictionary_free(&roles->features);
    dictionary_free(&roles->dropped);
    dictionary_free(&roles->categorical);
    markers_free(&roles->markers);
    markers_free(&roles->label_markers);
}

static bool is_no_feature_unasked(const struct roles *roles, const char *name) {
    return strncmp(name, "__index_level_", 14) == 0 ||
           (roles->fold_by != NULL && strcmp(roles->fold_by, name) == 0);
}

enum role role_of(const struct roles *roles, const char *name) {
    array_each (column, &roles->info)
        if (strcmp(column->name, name) == 0)
            return column->role;
    if (dictionary_has(&roles->features, name))
        return ROLE_FEATURE;
    if (roles->group != NULL && strcmp(roles->group, name) == 0)
        return ROLE_GROUP;
    if (dictionary_count(&roles->features) > 0 || dictionary_has(&roles->dropped, name) ||
        is_no_feature_unasked(roles, name))
        return ROLE_UNUSED;
    return ROLE_FEATURE;
}

enum role role_if_covered(const struct roles *roles, const char *name) {
    enum role role = role_of(roles, name);
    if (roles->model != NULL || role > ROLE_FEATURE)
        return role;
    if (dictionary_count(&roles->features) == 0)
        return dictionary_count(&roles->dropped) > 0 ? ROLE_UNUSED : role;
    return is_no_feature_unasked(roles, name) ? role : ROLE_FEATURE;
}

enum role role_of_heading(const struct roles *roles, const struct heading *heading) {
    return heading->is_covered ? role_if_covered(roles, heading->name)
                               : role_of(roles, heading->name);
}

size_t roles_count(const struct roles *roles, enum role role) {
    return roles_first(roles, role + 1) - roles_first(roles, role);
}

size_t roles_first(const struct roles *roles, enum role role) {
    size_t index = 0;
    while (index < roles->info.count && roles->info.items[index].role < role)
        index++;
    return index;
}

bool roles_want(const void *roles, const struct heading *heading) {
    const char *fold_key = ((const struct roles *)roles)->fold_key;
    return role_of_heading(roles, heading) != ROLE_UNUSED ||
           (fold_key != NULL && strcmp(fold_key, heading->name) == 0);
}

bool spec_holds_rows_out(const json_t *spec) {
    return json_object_get(spec, "valid-fraction") || json_object_get(spec, "valid-where");
}

size_t spec_set_count(const json_t *spec) {
    return 1 + spec_holds_rows_out(spec) + json_array_size(json_object_get(spec, "valid"));
}

char *spec_set_name(const json_t *spec, size_t set) {
    if (set == SET_TRAIN)
        return xstrdup("train");
    bool is_alone = spec_set_count(spec) == 2 && json_object_get(spec, "folds") == NULL;
    return is_alone ? xstrdup("valid") : xasprintf("valid%zu", set);
}
