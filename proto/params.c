#include "proto/params.h"

#include "common/alloc.h"
#include "common/text.h"
#include "proto/release.h"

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

bool params_follow_ranks(const json_t *params, const json_t *spec) {
    const char *subsample = json_get_text(params, "subsample"), *cuts = json_get_text(spec, "cuts");
    const char *pairs = json_get_text(params, "lambdarank_pair_method");
    /* LambdaMART divides by the mean weight of a rank's own queries. */
    bool weighs_queries = json_get_text(spec, "group") && json_get_text(spec, "weight");
    return (subsample != NULL && strtod(subsample, NULL) < 1) ||
           (pairs != NULL && strcmp(pairs, "mean") == 0) ||
           (cuts != NULL && strcmp(cuts, "exact") == 0) || weighs_queries;
}
