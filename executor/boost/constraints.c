#include "executor/boost/constraints.h"

#include "common/text.h"

#define MONOTONE "monotone_constraints"
#define INTERACTION "interaction_constraints"

/* NULL unless the parameter is JSON of that type, with names in it. */
static json_t *by_name(const json_t *params, const char *key, json_type type) {
    const char *text = json_get_text(params, key);
    json_t *value = text != NULL && strchr(text, '"') ? json_loads(text, 0, NULL) : NULL;
    if (value != NULL && json_typeof(value) == type)
        return value;
    json_decref(value);
    return NULL;
}

void constraints_remove_named(json_t *params) {
    json_t *monotone = by_name(params, MONOTONE, JSON_OBJECT);
    json_t *interaction = by_name(params, INTERACTION, JSON_ARRAY);
    if (monotone != NULL)
        json_object_del(params, MONOTONE);
    if (interaction != NULL)
        json_object_del(params, INTERACTION);
    json_decref(monotone);
    json_decref(interaction);
}

static bool find_feature(const struct schema *schema, const char *name, size_t *out,
                         struct error *error) {
    struct nearest search = {.wanted = name};
    for (*out = 0; *out < schema->features.count; ++*out)
        if (strcmp(schema->features.items[*out].name, name) == 0)
            return true;
    array_each (feature, &schema->features)
        nearest_offer(&search, feature->name);
    return search.best
               ? fail_usage(error, "\"%s\" is no feature; did you mean \"%s\"?", name, search.best)
               : fail_usage(error, "\"%s\" is no feature", name);
}

static bool resolve_monotone(json_t *named, const struct schema *schema, struct buffer *out,
                             struct error *error) {
    const char *name;
    const json_t *sign;
    size_t position;
    json_object_foreach (named, name, sign) {
        if (!find_feature(schema, name, &position, error))
            return false;
        if (!json_is_integer(sign) || llabs(json_integer_value(sign)) > 1)
            return fail_usage(error, "\"%s\" needs 1, 0 or -1", name);
    }
    array_each (feature, &schema->features)
        buffer_printf(out, "%c%d", out->size ? ',' : '(',
                      (int)json_get_int(named, feature->name, 0));
    buffer_append(out, ")", 1);
    return true;
}

static bool resolve_interaction(json_t *groups, const struct schema *schema, struct buffer *out,
                                struct error *error) {
    for (size_t i = 0; i < json_array_size(groups); i++) {
        json_t *group = json_array_get(groups, i);
        if (!json_is_array(group))
            return fail_usage(error, "write a list of lists, such as [[\"a\",\"b\"],[\"c\"]]");
        for (size_t member = 0; member < json_array_size(group); member++) {
            const char *name = json_string_value(json_array_get(group, member));
            size_t position;
            if (name != NULL && !find_feature(schema, name, &position, error))
                return false;
            if (name != NULL)
                json_array_set_new(group, member, json_integer((json_int_t)position));
        }
    }
    json_write(out, groups);
    return true;
}

typedef bool resolver(json_t *named, const struct schema *schema, struct buffer *out,
                      struct error *error);

static bool rewrite(json_t *params, const char *key, json_type type, resolver *resolve,
                    const struct schema *schema, struct error *error) {
    json_t *named = by_name(params, key, type);
    struct buffer text = {0};
    bool ok = named == NULL || resolve(named, schema, &text, error) || fail_in(error, "-p %s", key);
    if (ok && named != NULL)
        json_object_set_new(params, key, json_string(buffer_text(&text)));
    buffer_free(&text);
    json_decref(named);
    return ok;
}

bool constraints_resolve(json_t *params, const struct schema *schema, struct error *error) {
    return rewrite(params, MONOTONE, JSON_OBJECT, resolve_monotone, schema, error) &&
           rewrite(params, INTERACTION, JSON_ARRAY, resolve_interaction, schema, error);
}

/* The numbers of a list such as "(1, 0, -1)". */
static json_t *read_signs(const json_t *params) {
    json_t *signs = json_array();
    char *at = (char *)json_get_text(params, MONOTONE);
    while (at != NULL && (at = strpbrk(at, "0123456789")) != NULL) {
        bool is_negative = at > json_get_text(params, MONOTONE) && at[-1] == '-';
        json_int_t size = strtol(at, &at, 10);
        json_array_append_new(signs, json_integer(is_negative ? -size : size));
    }
    return signs;
}

/* NULL unless they are lists of whole numbers. */
static json_t *read_groups(const json_t *params) {
    const char *text = json_get_text(params, INTERACTION);
    json_t *groups = text ? json_loads(text, 0, NULL) : NULL, *group;
    bool ok = json_is_array(groups);
    size_t index;
    json_array_foreach (groups, index, group) {
        ok &= json_is_array(group);
        for (size_t member = 0; member < json_array_size(group); member++)
            ok &= json_is_integer(json_array_get(group, member));
    }
    if (ok)
        return groups;
    json_decref(groups);
    return NULL;
}

bool constraints_can_spread(const json_t *params, size_t width) {
    json_t *signs = read_signs(params), *groups = read_groups(params);
    const char *text = json_get_text(params, INTERACTION);
    bool can = json_array_size(signs) <= width && (groups != NULL || text == NULL || *text == '\0');
    json_decref(signs);
    json_decref(groups);
    return can;
}

static bool is_second_twin(const size_t *features, size_t column) {
    return column > 0 && features[column - 1] == features[column];
}

static void spread_signs(json_t *params, const size_t *features, size_t columns) {
    json_t *signs = read_signs(params);
    struct buffer text = {0};
    for (size_t i = 0; json_array_size(signs) > 0 && i < columns; i++) {
        int sign = (int)json_integer_value(json_array_get(signs, features[i]));
        buffer_printf(&text, "%c%d", i ? ',' : '(', is_second_twin(features, i) ? -sign : sign);
    }
    if (text.size > 0)
        json_object_set_new(params, MONOTONE, json_sprintf("%s)", buffer_text(&text)));
    buffer_free(&text);
    json_decref(signs);
}

static void spread_groups(json_t *params, const size_t *features, size_t columns) {
    json_t *groups = read_groups(params), *group;
    if (groups == NULL)
        return;
    size_t width = features[columns - 1] + 1, index;
    json_t *by_feature = json_array(), *spread = json_array();
    for (size_t i = 0; i < columns; i++) {
        if (!is_second_twin(features, i))
            json_array_append_new(by_feature, json_array());
        json_array_append_new(json_array_get(by_feature, features[i]), json_integer((json_int_t)i));
        /* A feature may always be split again, whatever its groups. */
        if (is_second_twin(features, i))
            json_array_append(spread, json_array_get(by_feature, features[i]));
    }
    json_array_foreach (groups, index, group) {
        json_t *members = json_array();
        for (size_t i = 0; i < json_array_size(group); i++) {
            size_t feature = json_integer_value(json_array_get(group, i));
            if (feature < width)
                json_array_extend(members, json_array_get(by_feature, feature));
        }
        json_array_append_new(spread, members);
    }
    struct buffer text = {0};
    json_write(&text, spread);
    json_object_set_new(params, INTERACTION, json_string(buffer_text(&text)));
    buffer_free(&text);
    json_decref(spread);
    json_decref(by_feature);
    json_decref(groups);
}

void constraints_spread(json_t *params, const size_t *features, size_t columns) {
    spread_signs(params, features, columns);
    spread_groups(params, features, columns);
}
