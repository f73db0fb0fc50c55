#include "proto/params.h"

#include "common/alloc.h"
#include "common/text.h"
#include "proto/job_options.h"
#include "proto/job_spec.h"
#include "proto/release.h"
#include "proto/search.h"

#include <string.h>

const char *params_other_name(const char *key) {
    static const char *const pairs[][2] = {{"eta", "learning_rate"}, {"gamma", "min_split_loss"},
                                           {"alpha", "reg_alpha"},   {"lambda", "reg_lambda"},
                                           {"seed", "random_state"}, {"nthread", "n_jobs"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        for (size_t side = 0; side < 2; side++)
            if (strcmp(key, pairs[i][side]) == 0)
                return pairs[i][1 - side];
    return key;
}

json_t *params_from_spec(const json_t *spec) {
    json_t *params = json_object();
    size_t index;
    const json_t *param;
    json_array_foreach (json_object_get(spec, "param"), index, param) {
        const char *text = json_string_value(param), *equals = strchrnul(text, '=');
        const char *value = *equals ? equals + 1 + strspn(equals + 1, " ") : "";
        while (equals > text && equals[-1] == ' ')
            equals--;
        char *key = xstrndup(text, equals - text);
        const char *before = strcmp(key, "eval_metric") == 0 ? json_get_text(params, key) : NULL;
        /* Given both names, XGBoost takes the one that is later in the alphabet. */
        if (params_other_name(key) != key && !spec_is_of_0_1(spec))
            json_object_del(params, params_other_name(key));
        json_object_set_new(params, key,
                            before ? json_sprintf("%s,%s", before, value) : json_string(value));
        free(key);
    }
    return params;
}

int64_t params_integer(const json_t *params, const char *key, int64_t absent) {
    const char *text = json_get_text(params, key);
    int64_t value;
    return text != NULL && text_to_integer(text, &value) ? value : absent;
}

static bool is_below_one(const json_t *params, const char *key) {
    const char *text = json_get_text(params, key);
    return text != NULL && strtod(text, NULL) < 1;
}

bool params_follow_ranks(const json_t *params, const json_t *spec) {
    /* LambdaMART divides by the mean weight of a rank's own queries. */
    bool weighs_queries = json_get_text(spec, "group") && json_get_text(spec, "weight");
    return is_below_one(params, "subsample") ||
           json_text_is(params, "lambdarank_pair_method", "mean") || spec_has_exact_cuts(spec) ||
           weighs_queries;
}

bool params_grow_by_level(const json_t *params) {
    return !json_text_is(params, "grow_policy", "lossguide");
}

static bool trial_allows_twins(const json_t *params) {
    bool draws_twins_apart = is_below_one(params, "colsample_bytree") ||
                             is_below_one(params, "colsample_bylevel") ||
                             is_below_one(params, "colsample_bynode");
    /* The last leaves go to the nodes on the left, and a twin's split is a mirror image. */
    bool has_favoured_side = params_grow_by_level(params) &&
                             json_object_get(params, "max_leaves") != NULL &&
                             !json_text_is(params, "max_leaves", "0");
    bool may_change_trees = json_object_get(params, "updater") != NULL ||
                            json_object_get(params, "process_type") != NULL;
    return !draws_twins_apart && !has_favoured_side && !may_change_trees;
}

bool params_allow_twins(json_t *params, const json_t *spec) {
    if (json_text_is(spec, "layout", "plain") || spec_has_exact_cuts(spec) ||
        spec_wants_gpus(spec) || spec_is_of_0_1(spec))
        return false;
    json_t *trials = search_parameter_sets(spec, params);
    bool allows = true;
    for (size_t i = 0; i < json_array_size(trials); i++)
        allows &= trial_allows_twins(json_array_get(trials, i));
    json_decref(trials);
    return allows;
}
