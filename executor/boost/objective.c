#include "executor/boost/objective.h"

#include "common/text.h"
#include "executor/boost/classes.h"
#include "executor/boost/params.h"

#include <float.h>
#include <math.h>

/* With no objective named, numbers are only taken for classes if there are no more than this. */
#define GUESSED_NUMBER_CLASSES_MAX 20
/* NDCG's default gain is 2 to the power of the label. */
#define EXPONENTIAL_GAIN_MAX 31

#define FROM_0_TO_1 0, 1, "from 0 to 1"
#define NOT_NEGATIVE 0, INFINITY, "of 0 or more"

static const struct objective objectives[] = {
    {"reg:squarederror", LABELS_NUMBERS, INTERCEPT_MEAN},
    {"reg:squaredlogerror", LABELS_NUMBERS, INTERCEPT_XGBOOST, -0.99999994F, INFINITY, "above -1"},
    {"reg:logistic", LABELS_NUMBERS, INTERCEPT_MEAN, FROM_0_TO_1},
    {"reg:pseudohubererror"},
    {"reg:absoluteerror"},
    {"reg:quantileerror", LABELS_NUMBERS, INTERCEPT_QUANTILES},
    {"reg:expectileerror"},
    {"reg:gamma", LABELS_NUMBERS, INTERCEPT_MEAN, FLT_MIN, INFINITY, "above 0"},
    {"reg:tweedie", LABELS_NUMBERS, INTERCEPT_MEAN, NOT_NEGATIVE},
    {"count:poisson", LABELS_NUMBERS, INTERCEPT_MEAN, NOT_NEGATIVE},
    {"survival:aft", LABELS_NUMBERS, INTERCEPT_XGBOOST, NOT_NEGATIVE},
    {"survival:cox"},
    {"binary:logistic", LABELS_BINARY, INTERCEPT_MEAN, FROM_0_TO_1},
    {"binary:logitraw", LABELS_BINARY, INTERCEPT_XGBOOST, FROM_0_TO_1},
    {"binary:hinge", LABELS_BINARY, INTERCEPT_XGBOOST, FROM_0_TO_1},
    {"multi:softprob", LABELS_CLASSES},
    {"multi:softmax", LABELS_CLASSES},
    {"rank:ndcg", LABELS_RANKS, INTERCEPT_XGBOOST, NOT_NEGATIVE},
    {"rank:map", LABELS_RANKS, INTERCEPT_XGBOOST, FROM_0_TO_1},
    {"rank:pairwise", LABELS_RANKS},
};

const struct objective *objective_find(const char *name) {
    static const struct objective unknown = {NULL};
    for (size_t i = 0; i < COUNT_OF(objectives); i++)
        if (strcmp(objectives[i].name, name) == 0)
            return &objectives[i];
    return &unknown;
}

const char *objective_nearest(const char *name) {
    struct nearest search = {.wanted = name};
    for (size_t i = 0; objective_find(name)->name == NULL && i < COUNT_OF(objectives); i++)
        nearest_offer(&search, objectives[i].name);
    return search.best;
}

const char *objective_implied(const json_t *spec, const json_t *params) {
    if (json_get_text(params, "objective") != NULL)
        return json_get_text(params, "objective");
    if (json_get_text(spec, "group") != NULL)
        return "rank:ndcg";
    if (json_get_text(spec, "label-upper") != NULL)
        return "survival:aft";
    if (json_get_text(params, "quantile_alpha") != NULL)
        return "reg:quantileerror";
    if (params_integer(params, "num_class", 0) > 0)
        return "multi:softprob";
    /* A guess would give the model a link that the job's own objective does not expect. */
    return json_object_get(spec, "objective") != NULL ? "reg:squarederror" : NULL;
}

bool objective_check_options(const char *name, const json_t *spec, struct error *error) {
    enum objective_labels labels = objective_find(name)->labels;
    bool grouped = json_get_text(spec, "group"), balanced = json_get_bool(spec, "balance");
    bool survival = strcmp(name, "survival:aft") == 0;
    if (labels == LABELS_RANKS && !grouped)
        return fail_usage(error, "%s needs --group, the column of query ids", name);
    if (grouped && labels != LABELS_RANKS && (balanced || json_get_text(spec, "weight")))
        return fail_usage(error, "with --group, weights are per query, which %s cannot use", name);
    if (json_get_text(spec, "label-upper") && !survival)
        return fail_usage(error, "--label-upper is for survival:aft, not for %s", name);
    if (json_array_size(json_object_get(spec, "label")) > 1 &&
        (labels >= LABELS_CLASSES || survival))
        return fail_usage(error, "%s takes one --label", name);
    if (balanced && labels != LABELS_BINARY && labels != LABELS_CLASSES)
        return fail_usage(error, "--balance needs classes, but the objective is %s", name);
    if (json_object_get(spec, "folds") && strcmp(name, "survival:cox") == 0)
        return fail_usage(error, "--folds: survival:cox would count held-out rows as at risk");
    if (json_object_get(spec, "sample-negatives") &&
        (strcmp(name, "binary:logistic") != 0 || grouped))
        return fail_usage(
            error, "--sample-negatives needs binary:logistic, without --group; the objective is %s",
            name);
    if (json_get_text(spec, "positive") && labels != LABELS_BINARY)
        return fail_usage(error, "--positive needs two classes, but the objective is %s", name);
    return true;
}

static bool all_labels_are_flags(const struct settling *settling) {
    array_each (info, &settling->roles->info) {
        const struct column_summary *column = summary_find(settling->sets, info->name);
        if (info->role == ROLE_LABEL &&
            (column->values.count != 2 || column->min != 0 || column->max != 1))
            return false;
    }
    return true;
}

static const char *guess_objective(const struct settling *settling, const json_t *spec,
                                   const struct label *label) {
    size_t count = json_array_size(label->values);
    if (roles_count(settling->roles, ROLE_LABEL) > 1)
        return all_labels_are_flags(settling) ? "binary:logistic" : "reg:squarederror";
    if (!label->named && !label->whole)
        return "reg:squarederror";
    if (count <= 2)
        return "binary:logistic";
    float first = class_number(json_array_get(label->values, 0));
    float last = class_number(json_array_get(label->values, count - 1));
    bool numbered = (first == 0 || first == 1) && last - first + 1 == (float)count &&
                    count <= GUESSED_NUMBER_CLASSES_MAX;
    return label->named || numbered || json_get_bool(spec, "balance") ? "multi:softprob"
                                                                      : "reg:squarederror";
}

/* All but a label with classes have to be numbers, and labels must be in the objective's range. */
static bool check_numbers(const struct settling *settling, const char *name, bool has_classes,
                          struct error *error) {
    const struct objective *objective = objective_find(name);
    array_each (info, &settling->roles->info) {
        enum column_kind kind;
        if (!settle_kind(settling, info->name, &kind, error))
            return false;
        for (size_t set = 0;
             !(has_classes && info->role == ROLE_LABEL) && set < settling->set_count; set++) {
            const struct column_summary *column = summary_find(&settling->sets[set], info->name);
            if (column != NULL && dictionary_count(&column->names) > 0)
                return fail(error,
                            "column \"%s\" holds names, such as \"%.*s\", but %s needs numbers",
                            info->name, BYTES_ARG(dictionary_name(&column->names, 0)),
                            info->role == ROLE_LABEL ? name : "its role");
            if (column != NULL && info->role == ROLE_LABEL && objective->range != NULL &&
                (column->min < objective->min || column->max > objective->max))
                return fail(error, "%s needs labels %s, but \"%s\" runs from %g to %g", name,
                            objective->range, info->name, column->min, column->max);
        }
    }
    return true;
}

static bool takes_classes(const struct settling *settling, const struct objective *objective,
                          const struct label *label) {
    const struct column_summary *column = summary_find(settling->sets, label->name);
    if (roles_count(settling->roles, ROLE_LABEL) > 1)
        return false;
    /* A binary objective also takes probabilities. */
    bool soft = !label->named && !label->whole && column->min >= 0 && column->max <= 1;
    return objective->labels == LABELS_CLASSES || (objective->labels == LABELS_BINARY && !soft);
}

static void say_objective(const struct settling *settling, const char *name, bool guessed,
                          const struct label *label, const json_t *classes) {
    char *list = classes_list(classes), *detail;
    if (objective_find(name)->labels == LABELS_BINARY && classes != NULL) {
        char *positive = class_name(json_array_get(classes, 1));
        detail = xasprintf("; of the classes %s, the positive one is \"%s\"", list, positive);
        free(positive);
    } else {
        detail = classes ? xasprintf("; the classes are %s", list) : xstrdup("");
    }
    if (guessed)
        settling_note(settling, "say", "objective %s, chosen for label \"%s\"%s", name, label->name,
                      detail);
    else if (classes != NULL)
        settling_note(settling, "say", "objective %s%s", name, detail);
    free(detail);
    free(list);
}

static bool settle_objective(const struct settling *settling, const json_t *spec, bool continued,
                             const struct label *label, json_t *params, struct schema *schema,
                             struct error *error) {
    bool guessed = json_get_text(params, "objective") == NULL;
    const char *name = objective_implied(spec, params);
    name = name ? name : guess_objective(settling, spec, label);
    if (guessed)
        json_object_set_new(params, "objective", json_string(name));
    const struct objective *objective = objective_find(name);
    if (!objective_check_options(name, spec, error))
        return false;
    bool classes = schema->classes != NULL || takes_classes(settling, objective, label);
    struct class_rules rules = {objective->labels == LABELS_BINARY, guessed, continued,
                                json_get_text(spec, "positive")};
    if ((classes && !classes_settle(settling, label, &rules, params, schema, error)) ||
        !check_numbers(settling, name, classes, error))
        return false;
    if (!classes && (json_get_bool(spec, "balance") || json_get_text(spec, "positive")))
        return fail_usage(error, "--balance and --positive need one label with classes");
    if (!classes && json_object_get(spec, "sample-negatives") != NULL)
        return fail_usage(error, "--sample-negatives needs one label with two classes");
    const char *fold_mode = json_get_text(spec, "fold-mode");
    if (!classes && fold_mode != NULL && strcmp(fold_mode, "stratified") == 0)
        return fail_usage(
            error, "--fold-mode stratified needs one label with classes, but the objective is %s",
            name);
    size_t margins = roles_count(settling->roles, ROLE_MARGIN);
    size_t outputs =
        params_integer(params, "num_class", (int64_t)roles_count(settling->roles, ROLE_LABEL));
    if (margins > 0 && margins != outputs && objective->labels != LABELS_NUMBERS)
        return fail_usage(error, "--base-margin needs %zu column%s, one for each output", outputs,
                          plural(outputs));
    if (guessed && !classes && json_object_get(spec, "objective") != NULL)
        settling_note(settling, "say",
                      "the model will predict margins, as no -p objective names a link");
    else
        say_objective(settling, name, guessed, label, schema->classes);
    if (objective->labels == LABELS_RANKS && !json_object_get(params, "ndcg_exp_gain") &&
        (!label->whole || summary_find(settling->sets, label->name)->max > EXPONENTIAL_GAIN_MAX)) {
        json_object_set_new(params, "ndcg_exp_gain", json_string("false"));
        settling_note(settling, "say",
                      "the labels are not grades from 0 to %d, so NDCG takes them "
                      "as gains (ndcg_exp_gain=false)",
                      EXPONENTIAL_GAIN_MAX);
    }
    return true;
}

bool objective_settle(const struct settling *settling, const json_t *spec, bool continued,
                      json_t *params, struct schema *schema, struct error *error) {
    struct label label = {0};
    bool ok = label_read(settling, &label, error) &&
              settle_objective(settling, spec, continued, &label, params, schema, error);
    json_decref(label.values);
    json_t *labels = json_array();
    for (size_t i = 0; i < roles_count(settling->roles, ROLE_LABEL); i++)
        json_array_append_new(labels, json_string(settling->roles->info.items[i].name));
    json_decref(schema->labels);
    schema->labels = labels;
    return ok;
}
