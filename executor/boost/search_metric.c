#include "executor/boost/search_metric.h"

#include "common/array.h"
#include "common/text.h"
#include "executor/boost/objective.h"
#include "executor/boost/params.h"

#define AFT_WARNING                                                                                \
    "--search: aft-nloglik takes each trial's own distribution, so the search chooses the one "    \
    "under which the labels are likeliest; to rank by predictions alone, add -p "                  \
    "eval_metric=interval-regression-accuracy"

static const struct definition {
    const char *key;
    const char *metric;        /* the start of its name */
    const char *objectives[3]; /* that have it as their default */
    bool only_as_default;      /* one that is named has the value in its name, or a fixed one */
    const char *remedy;        /* a metric that does not depend on the key */
    const char *warning;       /* if the scores are comparable all the same */
} definitions[] = {
    {"huber_slope", "mphe", {"reg:pseudohubererror"}, .remedy = "mae"},
    {"quantile_alpha", "quantile", {"reg:quantileerror"}, .remedy = "mae"},
    {"expectile_alpha", "expectile", {"reg:expectileerror"}, .remedy = "rmse"},
    {"ndcg_exp_gain", "ndcg", {"rank:ndcg", "rank:pairwise"}, .remedy = "auc"},
    {"tweedie_variance_power",
     "tweedie-nloglik",
     {"reg:tweedie"},
     .only_as_default = true,
     .remedy = "tweedie-nloglik@1.5"},
    {"aft_loss_distribution", "aft-nloglik", {"survival:aft"}, .warning = AFT_WARNING},
    {"aft_loss_distribution_scale", "aft-nloglik", {"survival:aft"}, .warning = AFT_WARNING},
    /* With the method topk, the default metric counts as many rows as the objective pairs. */
    {"lambdarank_pair_method",
     "ndcg or map",
     {"rank:ndcg", "rank:pairwise", "rank:map"},
     .only_as_default = true,
     .remedy = "ndcg@10"},
    {"lambdarank_num_pair_per_sample",
     "ndcg or map",
     {"rank:ndcg", "rank:pairwise", "rank:map"},
     .only_as_default = true,
     .remedy = "ndcg@10"},
};

static bool varies(const json_t *trials, const char *key) {
    const json_t *first = json_object_get(json_array_get(trials, 0), key);
    for (size_t i = 1; first != NULL && i < json_array_size(trials); i++)
        if (!json_equal(first, json_object_get(json_array_get(trials, i), key)))
            return true;
    return false;
}

static bool is_ranked_by(const struct definition *definition, const json_t *spec,
                         const json_t *trial) {
    json_t *params = params_from_spec(spec);
    json_object_update(params, (json_t *)trial);
    json_t *metrics = params_metrics(params);
    const char *named = json_string_value(json_array_get(metrics, json_array_size(metrics) - 1));
    const char *objective = objective_implied(spec, params);
    bool is_used = named != NULL && !definition->only_as_default &&
                   text_starts_with(named, definition->metric);
    for (size_t i = 0; named == NULL && objective != NULL && i < COUNT_OF(definition->objectives);
         i++)
        is_used |= definition->objectives[i] && strcmp(objective, definition->objectives[i]) == 0;
    json_decref(metrics);
    json_decref(params);
    return is_used;
}

bool search_metric_check(const json_t *spec, const json_t *trials, const char **warning,
                         struct error *error) {
    if (json_object_get(spec, "metric") != NULL)
        return true;
    for (const struct definition *rule = definitions; rule < definitions + COUNT_OF(definitions);
         rule++) {
        size_t count = varies(trials, rule->key) ? json_array_size(trials) : 0;
        for (size_t i = 0; i < count; i++) {
            if (!is_ranked_by(rule, spec, json_array_get(trials, i)))
                continue;
            if (rule->warning == NULL)
                return fail_usage(error,
                                  "--search %s: it is part of the definition of the metric %s, so "
                                  "the trials' scores could not be compared; name one that stays "
                                  "the same, such as -p eval_metric=%s",
                                  rule->key, rule->metric, rule->remedy);
            *warning = rule->warning;
        }
    }
    return true;
}
