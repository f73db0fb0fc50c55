#include "executor/table/text/types.h"

#include "executor/table/text/sightings.h"
#include "proto/release.h"

struct column_type types_get(const json_t *types, const char *column) {
    const json_t *entry = json_object_get(types, column);
    return (struct column_type){
        .type = text_type_from_name(json_get_text(entry, "type")),
        .fragile_categories = json_object_get(entry, "fragile_categories"),
        .had_no_gaps = json_get_bool(entry, "had_no_gaps"),
        .is_indicator = json_get_bool(entry, "is_indicator"),
    };
}

bool types_convert(const json_t *types, const char *column) {
    enum text_type type = types_get(types, column).type;
    return type != TYPE_UNKNOWN && type != TYPE_TEXT;
}

/* Takes the reference to the categories. */
static void types_set(json_t *types, const char *column, struct column_type type) {
    json_object_set_new(types, column,
                        json_pack("{ss so* sO* sO*}", "type", text_type_name(type.type),
                                  "fragile_categories", type.fragile_categories, "had_no_gaps",
                                  type.had_no_gaps ? json_true() : NULL, "is_indicator",
                                  type.is_indicator ? json_true() : NULL));
}

/* NULL if there is none. */
static json_t *find_fragile(const struct dictionary *categories) {
    json_t *fragile = NULL;
    for (size_t code = 0; code < dictionary_count(categories); code++) {
        struct bytes name = dictionary_name(categories, code);
        if (token_trim(name).size == name.size && !token_is_missing(name))
            continue;
        fragile = fragile ? fragile : json_array();
        json_array_append_new(fragile, json_readable(name));
    }
    return fragile;
}

static enum text_type type_of_feature(const struct feature *feature) {
    static const enum text_type by_kind[KIND_COUNT] = {[KIND_BOOLEAN] = TYPE_BOOLEAN,
                                                       [KIND_INTEGER] = TYPE_NUMBER,
                                                       [KIND_REAL] = TYPE_NUMBER,
                                                       [KIND_TIME] = TYPE_TIME,
                                                       [KIND_TEXT] = TYPE_TEXT};
    if (!feature->categorical)
        return by_kind[feature->kind];
    /* Among numbered categories, a word is only a category that training did not see. */
    return feature->integer ? TYPE_UNKNOWN : TYPE_TEXT;
}

void types_add_feature(json_t *types, const char *column, const struct feature *feature) {
    struct column_type type = {type_of_feature(feature), find_fragile(&feature->categories),
                               feature->had_no_gaps, feature->is_indicator};
    if (json_object_get(types, column) != NULL) {
        struct column_type other = types_get(types, column);
        type.type = type.type == other.type ? type.type : TYPE_TEXT;
        type.had_no_gaps &= other.had_no_gaps;
        type.is_indicator &= other.is_indicator;
        if (type.fragile_categories == NULL)
            type.fragile_categories = json_copy(other.fragile_categories);
        else
            json_array_extend(type.fragile_categories, other.fragile_categories);
    }
    types_set(types, column, type);
}

void types_add_conventions(json_t *types, const struct schema *schema) {
    if (schema->conventions != NULL && json_object_get(types, "") == NULL)
        json_object_set(types, "", schema->conventions);
}

json_t *types_for_schema(const struct schema *schema) {
    json_t *types = json_object();
    array_each (feature, &schema->features)
        types_add_feature(types, feature->name, feature);
    if (json_is_string(json_array_get(schema->classes, 0)) && schema->labels != NULL) {
        struct feature label = feature_of_classes(schema->classes);
        types_add_feature(types, json_string_value(json_array_get(schema->labels, 0)), &label);
        feature_free(&label);
    }
    types_add_conventions(types, schema);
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
    json_t *note;
    const char *subject;
    bool ok = true;
    json_object_foreach (json_object_get(findings, "notes"), subject, note) {
        if (json_object_get(note, "problem") == NULL)
            json_array_append(notes, note);
        else if (json_array_append(problems, json_object_get(note, "problem")) != 0)
            ok = fail(error, "%s", json_get_text(note, "problem"));
    }
    return ok;
}

/* Returns whether some column has to be read again for it. */
static bool make_formats_agree(struct type_evidence evidence, const json_t *censuses,
                               const json_t *spec, json_t *types, json_t *notes) {
    bool changed = false;
    array_each (column, &evidence.sets->columns) {
        const json_t *census = json_object_get(censuses, column->name);
        struct verdict verdict;
        census_judge(column->name, census, spec, &verdict);
        struct column_sightings seen =
            sightings_gather(evidence.sets, evidence.set_count, column->name);
        bool is_categorical = column_is_lenient(spec, column->name);
        json_t *fragile = census != NULL ? find_fragile(&seen.names) : NULL;
        if (!is_categorical && verdict.spells_booleans && sightings_are_booleans(&seen)) {
            types_set(types, column->name, (struct column_type){TYPE_BOOLEAN});
            json_array_append_new(
                notes,
                json_pack("{so}", "say",
                          json_sprintf("column \"%s\" spells true and false in several ways, "
                                       "and is read as a boolean",
                                       column->name)));
            changed = true;
        } else if (census != NULL &&
                   sightings_need_text(&seen, &verdict, is_categorical, fragile != NULL)) {
            types_set(types, column->name, (struct column_type){TYPE_TEXT, json_incref(fragile)});
            changed = true;
        }
        json_decref(fragile);
        dictionary_free(&seen.names);
    }
    return changed;
}

bool types_settle(struct type_evidence evidence, const json_t *spec, json_t *notes,
                  json_t *problems, json_t **types, struct error *error) {
    json_t *columns = json_object_get(evidence.findings, "columns"), *census,
           *settled = json_object();
    bool ok = pass_on_notes(evidence.findings, notes, problems, error), must_read_again = false;
    const char *name;
    json_object_foreach (columns, name, census) {
        struct verdict verdict;
        census_judge(name, census, spec, &verdict);
        types_set(settled, name, (struct column_type){verdict.type});
        must_read_again |= verdict.must_read_again;
        json_t *message = json_readable(bytes_of_text(verdict.problem.message));
        if (verdict.problem.code == ERROR_NONE && verdict.problem.message[0] != '\0')
            json_array_append_new(notes, json_pack("{sO}", "warn", message));
        else if (verdict.problem.code != ERROR_NONE && json_array_append(problems, message) != 0 &&
                 ok)
            ok = fail(error, "%s", verdict.problem.message);
        json_decref(message);
    }
    if (ok && evidence.set_count > 0 && !spec_is_of_0_1(spec))
        must_read_again |= make_formats_agree(evidence, columns, spec, settled, notes);
    *types = ok && must_read_again ? json_incref(settled) : NULL;
    json_decref(settled);
    return ok;
}
