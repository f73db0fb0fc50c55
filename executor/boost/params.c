#include "executor/boost/params.h"

#include "common/alloc.h"
#include "common/text.h"
#include "executor/boost/objective.h"

#include <string.h>
#include <strings.h>

#define MAX_BIN_MAX 65536

size_t params_max_bin(const json_t *params) {
    return params_integer(params, "max_bin", 256);
}

json_t *params_metrics(const json_t *params) {
    const char *separators = ", []'\"", *list = json_get_text(params, "eval_metric");
    json_t *names = json_array();
    while (list != NULL && *(list += strspn(list, separators))) {
        json_t *name = json_stringn(list, strcspn(list, separators));
        list += json_string_length(name);
        for (size_t i = json_array_size(names); i-- > 0;)
            if (json_equal(name, json_array_get(names, i)))
                json_array_remove(names, i);
        json_array_append_new(names, name);
    }
    return names;
}

bool params_apply(const json_t *params, BoosterHandle booster, struct error *error) {
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)params, key, value)
        if (strcmp(key, "eval_metric") != 0 &&
            !xgb_ok(XGBoosterSetParam(booster, key, json_string_value(value)), error))
            return false;
    return true;
}

bool params_make_booster(const json_t *params, const DMatrixHandle *matrices, size_t count,
                         struct bytes model, BoosterHandle *out, struct error *error) {
    return xgb_ok(XGBoosterCreate(matrices, count, out), error) &&
           (model.size == 0 ||
            xgb_ok(XGBoosterLoadModelFromBuffer(*out, model.data, model.size), error)) &&
           xgb_ok(XGBoosterSetParam(*out, "validate_parameters", "1"), error) &&
           params_apply(params, *out, error);
}

static const struct refusal {
    const char *key, *value; /* a value matches by its start; NULL matches any */
    bool only_across_workers;
    const char *reason;
} refusals[] = {
    {"n_estimators", NULL, false, "use --rounds"},
    {"num_round", NULL, false, "use --rounds"},
    {"num_boost_round", NULL, false, "use --rounds"},
    {"early_stopping_rounds", NULL, false, "use --early-stopping"},
    {"missing", NULL, false, "use --missing"},
    {"enable_categorical", NULL, false, "text columns are categorical already; see --categorical"},
    {"tree_method", "exact", false, "Copse keeps only binned data, which needs hist"},
    {"tree_method", "approx", false, "Copse keeps only binned data, which needs hist"},
    {"booster", "gblinear", false, "Copse keeps only binned data, which needs trees"},
    {"objective", "survival:cox", true, "each worker would see only its own risk sets"},
    {"eval_metric", "cox-nloglik", true, "each worker would see only its own risk sets"},
    {"eval_metric", "ams", true, "XGBoost cannot combine it over workers"},
    {"lambdarank_unbiased", "true", true, "each worker would estimate its own position bias"},
    {"lambdarank_unbiased", "1", true, "each worker would estimate its own position bias"},
};

static bool check_not_refused(const char *key, const char *value, size_t rank_count,
                              struct error *error) {
    for (const struct refusal *rule = refusals; rule < refusals + COUNT_OF(refusals); rule++)
        if (strcmp(key, rule->key) == 0 && (rank_count > 1 || !rule->only_across_workers) &&
            (rule->value == NULL || strncasecmp(value, rule->value, strlen(rule->value)) == 0))
            return fail(error, "-p %s=%s: %s%s", key, value, rule->reason,
                        rule->only_across_workers ? ", so it needs a single worker or GPU" : "");
    return true;
}

/* XGBoost lists its parameters, aliases too, in the objects whose names end in "_param". */
static void collect_keys(json_t *config, json_t *keys) {
    const char *name;
    json_t *child;
    for (size_t i = 0; i < json_array_size(config); i++)
        collect_keys(json_array_get(config, i), keys);
    json_object_foreach (config, name, child)
        if (text_ends_with(name, "_param"))
            json_object_update(keys, child);
        else
            collect_keys(child, keys);
}

static bool check_keys(const json_t *params, json_t *config, const char *objective,
                       struct error *error) {
    json_t *keys = json_pack("{sn sn}", "eval_metric", "verbosity");
    collect_keys(config, keys);
    const char *key, *known;
    const json_t *value, *unused;
    bool ok = true;
    json_object_foreach ((json_t *)params, key, value) {
        if (!ok || json_object_get(keys, key) != NULL)
            continue;
        struct nearest search = {.wanted = key};
        json_object_foreach (keys, known, unused)
            nearest_offer(&search, known);
        ok = search.best ? fail(error, "-p %s: XGBoost has no such parameter; did you mean %s?",
                                key, search.best)
                         : fail(error, "-p %s: XGBoost has no such parameter for the objective %s",
                                key, objective);
    }
    json_decref(keys);
    return ok;
}

static bool check_device(const char *device, struct error *error) {
    return device == NULL || strcmp(device, "cpu") == 0 || strcmp(device, "cuda") == 0 ||
           strcmp(device, "gpu") == 0 ||
           fail(error, "-p device=%s: give cpu or cuda; a worker's --gpus chooses among GPUs",
                device);
}

/* Earlier releases set each leaf to the mean of the ranks' own quantiles. */
static bool check_leaves(const char *objective, size_t rank_count, struct error *error) {
    return rank_count == 1 || xgb_is_at_least(3, 4) ||
           (strcmp(objective, "reg:absoluteerror") != 0 &&
            strcmp(objective, "reg:quantileerror") != 0) ||
           fail(error, "%s on several workers or GPUs needs XGBoost 3.4, and this is %s", objective,
                xgb_release().text);
}

/* XGBoost only reads parameters when it needs them, so a throwaway booster is made to. */
static bool try_params(const json_t *params, const json_t *metrics, const char *objective,
                       struct error *error) {
    BoosterHandle booster;
    if (!xgb_ok(XGBoosterCreate(NULL, 0, &booster), error))
        return false;
    XGBoosterSetParam(booster, "num_feature", "1");
    XGBoosterSetParam(booster, "objective", objective);
    if (objective_find(objective)->labels == LABELS_CLASSES)
        XGBoosterSetParam(booster, "num_class", "3");
    for (size_t i = 0; i < json_array_size(metrics); i++)
        XGBoosterSetParam(booster, "eval_metric", json_string_value(json_array_get(metrics, i)));
    /* This process has no GPU of its own, so it must not touch one. */
    json_t *on_cpu = json_copy((json_t *)params);
    json_object_del(on_cpu, "device");
    json_t *config = params_apply(on_cpu, booster, error) ? xgb_config(booster, error) : NULL;
    json_decref(on_cpu);
    bool ok = config != NULL ? check_keys(params, config, objective, error) : fail_in(error, "-p");
    if (config == NULL && objective_nearest(objective) != NULL)
        error_set(error, ERROR_USAGE, "-p objective=%s: no such objective; did you mean %s?",
                  objective, objective_nearest(objective));
    json_decref(config);
    XGBoosterFree(booster);
    return ok;
}

bool params_check(const json_t *params, const char *objective, size_t rank_count,
                  struct error *error) {
    json_t *metrics = params_metrics(params);
    bool ok = check_not_refused("objective", objective, rank_count, error) &&
              check_leaves(objective, rank_count, error) &&
              check_device(json_get_text(params, "device"), error);
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)params, key, value)
        ok = ok && check_not_refused(key, json_string_value(value), rank_count, error);
    for (size_t i = 0; ok && i < json_array_size(metrics); i++)
        ok = check_not_refused("eval_metric", json_string_value(json_array_get(metrics, i)),
                               rank_count, error);
    if (ok && strcmp(objective, "reg:quantileerror") == 0 &&
        !json_object_get(params, "quantile_alpha"))
        ok = fail(error, "reg:quantileerror needs -p quantile_alpha, such as 0.9 or [0.1,0.9]");
    ok = ok && try_params(params, metrics, objective, error);
    if (ok && params_max_bin(params) > MAX_BIN_MAX)
        ok = fail(error, "-p max_bin: the most is %d", MAX_BIN_MAX);
    json_decref(metrics);
    if (!ok)
        error->code = ERROR_USAGE;
    return ok;
}

bool params_check_gpu_trees(const json_t *params, size_t rank_count, bool has_categories,
                            struct error *error) {
    const char *strategy = json_get_text(params, "multi_strategy");
    const char *device = json_get_text(params, "device"), *obstacle = NULL;
    if (strategy == NULL || strcmp(strategy, "multi_output_tree") != 0 || device == NULL ||
        strcmp(device, "cpu") == 0 || xgb_is_at_least(3, 4))
        return true;
    if (rank_count > 1 && !xgb_is_at_least(3, 3))
        obstacle = "on several GPUs";
    else if (has_categories)
        obstacle = "on a GPU with categorical features";
    else if (json_object_get(params, "monotone_constraints") ||
             json_object_get(params, "interaction_constraints"))
        obstacle = "on a GPU with constraints";
    return obstacle == NULL ||
           fail_usage(error,
                      "-p multi_strategy=multi_output_tree: XGBoost %s cannot grow such trees %s",
                      xgb_release().text, obstacle);
}
