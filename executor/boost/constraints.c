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
