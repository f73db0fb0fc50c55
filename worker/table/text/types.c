#include "worker/table/text/types.h"

#include "worker/table/text/census.h"

json_t *types_for_schema(const struct schema *schema) {
    static const enum text_type by_kind[KIND_COUNT] = {[KIND_BOOLEAN] = TYPE_BOOLEAN,
                                                       [KIND_INTEGER] = TYPE_NUMBER,
                                                       [KIND_REAL] = TYPE_NUMBER,
                                                       [KIND_TIME] = TYPE_TIME,
                                                       [KIND_TEXT] = TYPE_TEXT};
    json_t *types = json_object();
    for (size_t i = 0; i < schema->features.count; i++) {
        const struct feature *feature = &schema->features.items[i];
        /* Among numbered categories, a word is only a category that training did not see. */
        enum text_type type = !feature->categorical ? by_kind[feature->kind]
                              : feature->integer    ? TYPE_UNKNOWN
                                                    : TYPE_TEXT;
        json_object_set_new(types, feature->name, json_string(text_type_name(type)));
    }
    for (size_t i = 0;
         json_is_string(json_array_get(schema->classes, 0)) && i < json_array_size(schema->labels);
         i++)
        json_object_set_new(types, json_string_value(json_array_get(schema->labels, i)),
                            json_string("text"));
    if (schema->conventions != NULL)
        json_object_set(types, "", schema->conventions);
    return types;
}

void schema_keep_conventions(struct schema *schema, const json_t *spec) {
    json_t *decimal = json_object_get(spec, "decimal"),
           *order = json_object_get(spec, "date-order");
    if (decimal == NULL && order == NULL)
        return;
    json_decref(schema->conventions);
    schema->conventions = json_pack("[O*O*]", decimal, order);
}

/* Each subject is told once, for the first file that it came up in. */
static bool pass_on_notes(const json_t *findings, json_t *notes, json_t *problems,
                          struct error *error) {
    json_t *first = json_object(), *note;
    for (size_t i = 0; i < json_array_size(findings); i++)
        json_object_update_missing(first, json_object_get(json_array_get(findings, i), "notes"));
    const char *subject;
    bool ok = true;
    json_object_foreach (first, subject, note) {
        if (json_object_get(note, "problem") == NULL)
            json_array_append(notes, note);
        else if (json_array_append(problems, json_object_get(note, "problem")) != 0)
            ok = fail(error, "%s", json_get_text(note, "problem"));
    }
    json_decref(first);
    return ok;
}

bool types_settle(const json_t *findings, const json_t *spec, json_t *notes, json_t *problems,
                  json_t **types, struct error *error) {
    json_t *columns = findings_merge(findings), *census, *settled = json_object();
    bool ok = pass_on_notes(findings, notes, problems, error), must_read_again = false;
    const char *name;
    json_object_foreach (columns, name, census) {
        struct verdict verdict;
        census_judge(name, census, spec, &verdict);
        json_object_set_new(settled, name, json_string(text_type_name(verdict.type)));
        must_read_again |= verdict.must_read_again;
        json_t *message = json_readable(bytes_of_text(verdict.problem.message));
        if (verdict.problem.code == ERROR_NONE && verdict.problem.message[0] != '\0')
            json_array_append_new(notes, json_pack("{sO}", "warn", message));
        else if (verdict.problem.code != ERROR_NONE && json_array_append(problems, message) != 0 &&
                 ok)
            ok = fail(error, "%s", verdict.problem.message);
        json_decref(message);
    }
    *types = ok && must_read_again ? json_incref(settled) : NULL;
    json_decref(settled);
    json_decref(columns);
    return ok;
}
