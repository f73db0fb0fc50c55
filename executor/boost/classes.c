#include "executor/boost/classes.h"

#include "common/text.h"
#include "executor/boost/params.h"

#include <math.h>

/* More than this is likelier a mistake, unless the objective was named. */
#define GUESSED_NAMED_CLASSES_MAX 1000
#define SHOWN_CLASSES_MAX 10

static json_t *values_of(const struct column_summary *column, enum column_kind kind) {
    json_t *values = json_array();
    struct dictionary names = settle_names(&column->names, kind != KIND_TEXT);
    for (size_t i = 0; i < dictionary_count(&names); i++) {
        char *name = bytes_to_text(dictionary_name(&names, i));
        int64_t integer;
        bool whole = kind != KIND_TEXT && text_to_integer(name, &integer);
        json_array_append_new(values, whole ? json_integer(integer) : json_string(name));
        free(name);
    }
    dictionary_free(&names);
    float *numbers = value_set_sorted(&column->values);
    for (size_t i = 0; i < column->values.count; i++) {
        bool whole = numbers[i] == truncf(numbers[i]) && fabsf(numbers[i]) <= 0x1p24F;
        json_array_append_new(values, kind == KIND_BOOLEAN ? json_boolean(numbers[i] != 0)
                                      : whole              ? json_integer((json_int_t)numbers[i])
                                                           : json_real(numbers[i]));
    }
    free(numbers);
    return values;
}

bool label_read(const struct settling *settling, struct label *label, struct error *error) {
    label->name = settling->roles->info.items[0].name;
    if (!settle_kind(settling, label->name, &label->kind, error))
        return false;
    const struct column_summary *column = summary_find(settling->sets, label->name);
    label->named = dictionary_count(&column->names) > 0;
    label->values = values_of(column, label->kind);
    label->whole = !label->named && !column->values.many;
    for (size_t i = 0; i < json_array_size(label->values); i++)
        label->whole &= !json_is_real(json_array_get(label->values, i));
    return true;
}

char *classes_list(const json_t *classes) {
    struct buffer list = {0};
    for (size_t i = 0; i < json_array_size(classes) && i < SHOWN_CLASSES_MAX; i++) {
        char *name = class_name(json_array_get(classes, i));
        buffer_printf(&list, "%s\"%.60s\"", i ? ", " : "", name);
        free(name);
    }
    if (json_array_size(classes) > SHOWN_CLASSES_MAX)
        buffer_printf(&list, " and %zu more", json_array_size(classes) - SHOWN_CLASSES_MAX);
    return buffer_text(&list);
}

static bool fail_about_classes(const struct label *label, const json_t *classes,
                               struct error *error) {
    char *list = classes_list(classes);
    error_set(error, ERROR_FAILED, "%s; label \"%s\" has %s", error->message, label->name,
              json_array_size(classes) ? list : "thousands of different values");
    free(list);
    return false;
}

static bool class_is_called(const json_t *value, const char *text) {
    char *name = class_name(value);
    struct value spelt = value_of_text(bytes_of_text(text), 0);
    double number;
    bool same = json_is_string(value)
                    ? strcmp(name, text) == 0
                    : strcasecmp(name, text) == 0 ||
                          (spelt.kind == KIND_BOOLEAN && json_is_boolean(value) &&
                           spelt.whole == json_is_true(value)) ||
                          (text_to_number(text, &number) && (float)number == class_number(value));
    free(name);
    return same;
}

static bool settle_two_classes(const struct label *label, const char *positive, bool continued,
                               struct schema *schema, struct error *error) {
    json_t *classes = schema->classes;
    if (json_array_size(classes) != 2) {
        error_set(error, ERROR_FAILED, "a binary objective needs two classes");
    } else if (positive == NULL || class_is_called(json_array_get(classes, 1), positive)) {
        return true;
    } else if (!continued && class_is_called(json_array_get(classes, 0), positive)) {
        schema->classes = json_pack("[OO]", json_array_get(classes, 1), json_array_get(classes, 0));
        json_decref(classes);
        return true;
    } else {
        error_set(error, ERROR_FAILED, "--positive %s is not %s", positive,
                  continued ? "the model's positive class" : "a class");
    }
    return fail_about_classes(label, classes, error);
}

static json_t *numbered_classes(size_t count) {
    json_t *classes = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(classes, json_integer((json_int_t)i));
    return classes;
}

static bool settle_many_classes(const struct label *label, bool guessed, json_t *params,
                                struct schema *schema, struct error *error) {
    size_t count = json_array_size(schema->classes);
    size_t stated = params_integer(params, "num_class", (int64_t)count);
    if (label->whole && stated > count && stated <= LABEL_VALUES_MAX &&
        class_number(json_array_get(schema->classes, 0)) >= 0 &&
        class_number(json_array_get(schema->classes, count - 1)) < (float)stated) {
        json_decref(schema->classes);
        schema->classes = numbered_classes(count = stated);
    }
    if (!label->named && !label->whole)
        error_set(error, ERROR_FAILED,
                  "classes must be text or whole numbers (large ones need --categorical)");
    else if (guessed && count > GUESSED_NAMED_CLASSES_MAX)
        error_set(error, ERROR_FAILED, "for so many classes, say -p objective=multi:softprob");
    else if (stated != count)
        error_set(error, ERROR_FAILED, "-p num_class=%zu does not fit", stated);
    else
        return json_object_set_new(params, "num_class", json_sprintf("%zu", count)) == 0;
    return fail_about_classes(label, schema->classes, error);
}

static bool check_classes_known(const struct settling *settling, const struct label *label,
                                const json_t *classes, struct error *error) {
    struct dictionary known = {0};
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *value = json_array_get(classes, i);
        char *name = class_name(value);
        dictionary_add(&known, bytes_of_text(name));
        float number = json_is_string(value) ? NAN : class_number(value);
        if (number == 0 || number == 1) {
            dictionary_add(&known, bytes_of_text(number == 1 ? "1" : "0"));
            dictionary_add(&known, bytes_of_text(number == 1 ? "true" : "false"));
        }
        free(name);
    }
    bool ok = true;
    for (size_t set = 0; ok && set < settling->set_count; set++) {
        const struct summary *summary = &settling->sets[set];
        const struct column_summary *column = summary_find(summary, label->name);
        json_t *values = column ? values_of(column, label->kind) : NULL;
        const char *file = summary->dense_file ? summary->dense_file : summary->sparse_file;
        if (column != NULL && column->values.many)
            ok = fail(error, "the set of %s has labels that are not classes", file);
        for (size_t i = 0; ok && i < json_array_size(values); i++) {
            char *name = class_name(json_array_get(values, i));
            bool comparable = label->named ? !json_is_boolean(json_array_get(classes, 0))
                                           : !json_is_string(json_array_get(classes, 0));
            if (!comparable || !dictionary_has(&known, name))
                ok = fail(error,
                          "the %s set (%s) has the label \"%s\", which is no class of the model",
                          set ? "validation" : "training", file, name);
            free(name);
        }
        json_decref(values);
    }
    dictionary_free(&known);
    return ok || fail_about_classes(label, classes, error);
}

bool classes_settle(const struct settling *settling, const struct label *label,
                    const struct class_rules *rules, json_t *params, struct schema *schema,
                    struct error *error) {
    if (!rules->continued)
        schema->classes = json_incref(label->values);
    else if (schema->classes == NULL) /* The model was trained elsewhere. */
        schema->classes =
            numbered_classes(rules->binary ? 2 : params_integer(params, "num_class", 0));
    if (json_array_size(schema->classes) == 1) {
        error_set(error, ERROR_FAILED, "there is nothing to learn from one class");
        return fail_about_classes(label, schema->classes, error);
    }
    bool ok =
        rules->binary
            ? settle_two_classes(label, rules->positive, rules->continued, schema, error)
            : rules->continued || settle_many_classes(label, rules->guessed, params, schema, error);
    return ok && check_classes_known(settling, label, schema->classes, error);
}
