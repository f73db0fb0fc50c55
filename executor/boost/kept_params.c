#include "executor/boost/kept_params.h"

#include "common/array.h"
#include "common/version.h"
#include "executor/boost/params.h"

#define ATTRIBUTE "copse_params"

static bool is_kept(const char *key) {
    static const char *const others[] = {
        /* These say how a run uses its machines, or what it prints. */
        "nthread", "n_jobs", "device", "fail_on_invalid_gpu_id", "max_cached_hist_node",
        "debug_synchronize", "verbosity", "validate_parameters",
        /* XGBoost keeps these itself, and further rounds cannot change them. */
        "objective", "num_class", "num_target", "num_feature", "base_score", "boost_from_average"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strcmp(key, others[i]) == 0)
            return false;
    return true;
}

bool kept_params_write(BoosterHandle booster, const json_t *params, const json_t *spec,
                       struct error *error) {
    json_t *kept = json_object(), *value;
    const char *key;
    json_object_foreach ((json_t *)params, key, value)
        if (is_kept(key))
            json_object_set(kept, key, value);
    json_t *json =
        json_pack("{si ss so sb sb}", "format", KEPT_PARAMS_FORMAT, "release", COPSE_RELEASE,
                  "params", kept, "balanced", json_get_bool(spec, "balance"), "weighted",
                  json_object_get(spec, "weight") != NULL);
    /* Sorted, so that the order of the flags does not show in the model. */
    char *text = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);
    bool ok = xgb_ok(XGBoosterSetAttr(booster, ATTRIBUTE, text), error);
    free(text);
    json_decref(json);
    return ok;
}

static bool is_object_of_strings(json_t *object) {
    const char *key;
    const json_t *value;
    json_object_foreach (object, key, value)
        if (!json_is_string(value))
            return false;
    return json_is_object(object);
}

bool kept_params_read(BoosterHandle booster, struct kept_params *out, struct error *error) {
    const char *text;
    int found;
    *out = (struct kept_params){0};
    if (!xgb_ok(XGBoosterGetAttr(booster, ATTRIBUTE, &text, &found), error))
        return false;
    if (!found)
        return true;
    json_t *json = json_from_bytes(bytes_of_text(text), error);
    *out = (struct kept_params){.params = json_incref(json_object_get(json, "params")),
                                .was_balanced = json_get_bool(json, "balanced"),
                                .was_weighted = json_get_bool(json, "weighted")};
    bool ok =
        json_get_int(json, "format", 0) == KEPT_PARAMS_FORMAT && is_object_of_strings(out->params);
    json_decref(json);
    return ok ||
           fail(error, "the model's \"" ATTRIBUTE "\" attribute is damaged, or not of format %d",
                KEPT_PARAMS_FORMAT);
}

json_t *kept_params_inherit(const struct kept_params *kept, json_t *params) {
    json_t *inherited = json_object(), *value;
    const char *key;
    json_object_foreach (kept->params, key, value)
        if (is_kept(key) && json_object_get(params, key) == NULL &&
            json_object_get(params, params_other_name(key)) == NULL)
            json_object_set(inherited, key, value);
    json_object_update(params, inherited);
    return inherited;
}

static void add_note(json_t *notes, const char *how, const char *text) {
    json_array_append_new(notes, json_pack("{so}", how, json_readable(bytes_of_text(text))));
}

json_t *kept_params_notes(const struct kept_params *kept, const json_t *inherited,
                          const json_t *spec) {
    json_t *notes = json_array();
    struct buffer text = {0};
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)inherited, key, value)
        buffer_printf(&text, "%s %s=%s",
                      text.size ? "," : "parameters from the model of --init:", key,
                      json_string_value(value));
    if (text.size > 0)
        add_note(notes, "say", buffer_text(&text));
    if (kept->params == NULL)
        add_note(notes, json_object_get(spec, "param") ? "say" : "warn",
                 "the model of --init does not keep its parameters, such as eta or constraints: "
                 "those that -p does not give take XGBoost's defaults");
    if (kept->was_balanced && !json_get_bool(spec, "balance"))
        add_note(notes, "warn",
                 "the model of --init was trained with --balance, and goes on without");
    if (kept->was_weighted && json_object_get(spec, "weight") == NULL)
        add_note(notes, "warn",
                 "the model of --init was trained with --weight, and goes on without");
    buffer_free(&text);
    return notes;
}
