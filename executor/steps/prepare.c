#include "common/sha256.h"
#include "common/url.h"
#include "executor/boost/best_model.h"
#include "executor/boost/constraints.h"
#include "executor/boost/model.h"
#include "executor/boost/objective.h"
#include "executor/boost/params.h"
#include "executor/boost/search_metric.h"
#include "executor/function/process.h"
#include "executor/steps/earlier_model.h"
#include "executor/steps/functions.h"
#include "executor/store/store.h"
#include "proto/release.h"
#include "proto/search.h"

/* A column has one role. */
static bool check_roles(const json_t *spec, struct error *error) {
    struct roles roles;
    struct dictionary seen = {0};
    roles_init(&roles, spec, NULL);
    bool ok = true;
    for (size_t i = 0; ok && !roles.label_implied && i < roles.info.count; i++) {
        const char *name = roles.info.items[i].name;
        if (dictionary_add(&seen, bytes_of_text(name)) != i ||
            dictionary_has(&roles.features, name))
            ok = fail_usage(error,
                            "column \"%s\" is named twice among --label, --label-upper, --weight, "
                            "--base-margin and --features",
                            name);
    }
    dictionary_free(&seen);
    roles_free(&roles);
    return ok;
}

static bool check_params(const json_t *spec, uint64_t ranks, json_t *params,
                         const char *earlier_objective, struct error *error) {
    if (!params_check_gpu_trees(params, ranks, false, error))
        return false;
    constraints_remove_named(params);
    const char *named = json_get_text(params, "objective");
    const char *objective = earlier_objective ? earlier_objective : objective_implied(spec, params);
    if (named != NULL && strcmp(named, objective) != 0)
        return fail_usage(error, "-p objective=%s: the model of --init has %s", named, objective);
    if (json_object_get(spec, "out-of-fold") && json_object_get(spec, "early-stopping") &&
        params_drop_trees(params))
        return fail_usage(error, "--out-of-fold with dropout cannot go back to the best round: "
                                 "leave out --early-stopping");
    /* The parameters of the objectives that may yet be chosen are all known to this one. */
    return params_check(params, objective ? objective : "reg:squarederror", ranks, error) &&
           (objective == NULL || objective_check_options(objective, spec, error));
}

/* A search that release 0.1 accepted goes on, with a warning. */
static bool check_metric(struct task *task, const json_t *trials, struct error *error) {
    const char *warning = NULL;
    bool ok = search_metric_check(task_spec(task), trials, &warning, error);
    if (!ok && !spec_is_of_0_1(task_spec(task)))
        return false;
    if (!ok || warning != NULL)
        task_warn(task, "%s", ok ? warning : error->message);
    return true;
}

/* A search is refused only if none of its trials could start: one bad value just fails its own. */
static bool check_trials(struct task *task, uint64_t ranks, struct error *error) {
    json_t *trials = search_trials(task_spec(task), error);
    if (json_object_get(json_array_get(trials, 0), "device") != NULL) {
        json_decref(trials);
        return fail_usage(error,
                          "--search device: all trials share one; give it as -p device=cuda");
    }
    struct error later;
    bool ok = false;
    for (size_t i = 0; !ok && i < json_array_size(trials); i++) {
        json_t *params = params_from_spec(task_spec(task));
        json_object_update(params, json_array_get(trials, i));
        ok = check_params(task_spec(task), ranks, params, NULL, i == 0 ? error : &later);
        json_decref(params);
    }
    if (!ok && trials != NULL)
        error_prefix(error, "no trial of --search can start");
    ok = ok && check_metric(task, trials, error);
    json_decref(trials);
    return ok;
}

static bool check_code(const struct task *task, const struct user_code *code, struct error *error) {
    struct user_function *objective = NULL, *metric = NULL;
    bool ok = (!code->objective.is_present ||
               user_function_open(task, "objective", code->objective.bytes, &objective, error)) &&
              (!code->metric.is_present ||
               user_function_open(task, "metric", code->metric.bytes, &metric, error)) &&
              user_function_check(objective, error) && user_function_check(metric, error);
    user_function_close(objective);
    user_function_close(metric);
    return ok;
}

static bool check_job(struct task *task, const struct prepare_arguments *arguments,
                      const struct earlier_model *earlier, struct error *error) {
    const json_t *spec = task_spec(task), *missing = earlier->schema.missing;
    /* Its rows were read without the model's markers. */
    if (arguments->is_dataset && missing != NULL &&
        !json_equal(missing, json_object_get(spec, "missing")))
        return fail_usage(error, "--init: the model has other --missing values than the dataset");
    json_t *params = params_from_spec(spec);
    json_t *inherited = kept_params_inherit(&earlier->kept, params);
    bool ok = check_roles(spec, error) &&
              (json_object_get(spec, "search")
                   ? check_trials(task, arguments->ranks, error)
                   : check_params(spec, arguments->ranks, params, earlier->objective, error));
    if (!ok && json_object_size(inherited) > 0)
        error_set(error, error->code, "%s (the model of --init adds the parameters that it keeps)",
                  error->message);
    json_decref(inherited);
    json_decref(params);
    return ok && check_code(task, &arguments->code, error);
}

static bool check_as_recorded(const char *init, const char *sha256, struct bytes record,
                              struct error *error) {
    json_t *parsed = json_from_bytes(record, error);
    const char *recorded = json_get_text(parsed, "init_sha256");
    bool ok = parsed != NULL &&
              (recorded == NULL || strcmp(recorded, sha256) == 0 ||
               fail_usage(error, "--from-record: --init %s has changed", url_shown(init).text));
    json_decref(parsed);
    return ok;
}

static bool check_out_of_fold(const json_t *spec, struct error *error) {
    const char *path = json_get_text(spec, "out-of-fold");
    struct store_writer *trial = NULL;
    bool ok = path == NULL ||
              (store_writer_open(path, &trial, error) && store_check_writable(path, error));
    store_writer_close(trial);
    return ok || fail_in(error, "--out-of-fold");
}

bool prepare_step(struct task *task, const struct prepare_arguments *arguments,
                  struct error *error) {
    const char *init = json_get_text(task_spec(task), "init");
    struct buffer fetched = {0};
    struct earlier_model earlier = {0};
    xgb_keep_warnings();
    bool uploaded = arguments->uploaded_model.is_present;
    bool ok = init == NULL || uploaded || store_get(init, MODEL_BYTES_MAX, &fetched, error);
    struct bytes model = uploaded ? arguments->uploaded_model.bytes : buffer_bytes(&fetched);
    if (ok && init != NULL)
        ok = ((model.size > 0 || fail(error, "the file is empty")) &&
              earlier_model_read(model, &earlier, error)) ||
             fail_in(error, "--init %s", url_shown(init).text);
    struct sha256_text hash = sha256_of(model);
    if (ok && init != NULL && arguments->record.is_present)
        ok = check_as_recorded(init, hash.text, arguments->record.bytes, error);
    task_report(task, STEP_REPORT(PREPARE, init ? hash.text : NULL));
    const char *out = json_get_text(task_spec(task), "model");
    ok = ok && check_job(task, arguments, &earlier, error) &&
         (out == NULL || store_check_writable(out, error)) &&
         check_out_of_fold(task_spec(task), error);
    ok = ok && (model.size == 0 || task_attach_product(task, model, error));
    json_decref(xgb_take_warnings());
    earlier_model_free(&earlier);
    buffer_free(&fetched);
    return ok;
}
