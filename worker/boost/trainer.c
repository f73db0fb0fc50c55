#include "worker/boost/trainer.h"

#include "worker/boost/collective.h"
#include "worker/boost/intercept.h"
#include "worker/boost/model.h"
#include "worker/boost/params.h"

#include <malloc.h>
#include <stdio.h>

bool trainer_init(struct trainer *trainer, const struct dataset *dataset, struct bytes cuts,
                  struct bytes earlier_model, size_t threads, struct error *error) {
    json_t *params = json_copy(json_object_get(dataset->settled, "params"));
    if (!json_object_get(params, "nthread") && !json_object_get(params, "n_jobs"))
        json_object_set_new(params, "nthread", json_sprintf("%zu", threads));
    *trainer = (struct trainer){
        dataset,
        params,
        earlier_model,
        {params_max_bin(params), threads},
        .metrics = {params_metrics(params), roles_count(&dataset->roles, ROLE_LABEL),
                    params_integer(params, "num_class", 0), dataset->roles.group != NULL},
        .best_round = -1};
    DMatrixHandle reference = NULL;
    bool ok = cuts.size == 0 ||
              matrix_from_cuts(&dataset->schema, cuts, &trainer->options, &reference, error);
    trainer->options.reference = reference;
    return ok;
}

static bool count_rows(struct trainer *trainer, size_t set, const struct row_info *info,
                       struct error *error) {
    double counts[3] = {(double)info->rows, (double)info->query_sizes.count};
    array_each (size, &info->query_sizes)
        counts[2] += *size == 1;
    if (!sum_over_ranks(counts, 3, error))
        return false;
    if (set == SET_TRAIN) {
        trainer->rows = (uint64_t)counts[0];
        trainer->queries = (uint64_t)counts[1];
        trainer->single_row_queries = (uint64_t)counts[2];
    }
    return counts[0] > 0 || fail(error, "--valid-fraction holds out no row of so few: raise it");
}

static bool prepare_training_rows(struct trainer *trainer, struct row_info *info,
                                  struct error *error) {
    const struct dataset *dataset = trainer->dataset;
    if (json_get_bool(dataset->spec, "balance") &&
        !row_info_balance(info, json_array_size(dataset->schema.classes), error))
        return false;
    /* One rank with --cuts exact is plain XGBoost, to the last bit. */
    bool plain = trainer->options.reference == NULL && !XGCommunicatorIsDistributed();
    return plain || trainer->earlier_model.size > 0 ||
           intercept_settle(info, trainer->params, error);
}

static bool build_set(struct trainer *trainer, size_t set, BoosterHandle earlier,
                      struct error *error) {
    const struct dataset *dataset = trainer->dataset;
    bool survival = strcmp(json_get_text(trainer->params, "objective"), "survival:aft") == 0;
    struct matrix_options options = trainer->options;
    if (set != SET_TRAIN)
        options.reference = trainer->matrices.items[SET_TRAIN];
    struct row_info info;
    DMatrixHandle matrix = NULL;
    bool ok = row_info_read(dataset, set, &info, error) && count_rows(trainer, set, &info, error) &&
              (set != SET_TRAIN || prepare_training_rows(trainer, &info, error)) &&
              matrix_from_set(dataset, set, &info, &options, &matrix, error) &&
              (!earlier || matrix_correct_margins(dataset, set, earlier, matrix, &info, error)) &&
              row_info_attach(&info, survival, matrix, error);
    if (matrix != NULL)
        array_push(&trainer->matrices, matrix);
    row_info_free(&info);
    return ok;
}

static bool build_sets(struct trainer *trainer, struct error *error) {
    BoosterHandle earlier = NULL;
    bool ok = true;
    if (trainer->earlier_model.size > 0) {
        char threads[24];
        snprintf(threads, sizeof(threads), "%zu", trainer->options.threads);
        ok = model_load(trainer->earlier_model, &earlier, error) &&
             xgb_ok(XGBoosterSetParam(earlier, "nthread", threads), error);
    }
    for (size_t set = 0; ok && set < spec_set_count(trainer->dataset->spec); set++)
        ok = build_set(trainer, set, earlier, error);
    if (earlier != NULL)
        XGBoosterFree(earlier);
    malloc_trim(0);
    return ok;
}

bool trainer_build(struct trainer *trainer, struct error *error) {
    struct bytes earlier = trainer->earlier_model;
    return build_sets(trainer, error) &&
           xgb_ok(
               XGBoosterCreate(trainer->matrices.items, trainer->matrices.count, &trainer->booster),
               error) &&
           (earlier.size == 0 ||
            xgb_ok(XGBoosterLoadModelFromBuffer(trainer->booster, earlier.data, earlier.size),
                   error)) &&
           xgb_ok(XGBoosterSetParam(trainer->booster, "validate_parameters", "1"), error) &&
           params_apply(trainer->params, trainer->booster, error) &&
           metrics_configure(&trainer->metrics, trainer->booster, error) &&
           xgb_ok(XGBoosterBoostedRounds(trainer->booster, &trainer->round), error);
}

/* The training set is scored only if there is no other: that costs about a tenth of a round. */
static bool evaluate(struct trainer *trainer, json_t *results, struct error *error) {
    bool ok = true;
    for (size_t set = trainer->matrices.count > 1; ok && set < trainer->matrices.count; set++) {
        char *name = spec_set_name(trainer->dataset->spec, set);
        ok = metrics_evaluate(&trainer->metrics, trainer->booster, trainer->matrices.items[set],
                              name, results, error);
        free(name);
    }
    return ok;
}

/* By the last metric of the last set, as rank 0 has it. */
static bool judge_round(struct trainer *trainer, json_t *results, bool *best, struct error *error) {
    const char *key, *last = NULL;
    const json_t *value;
    json_object_foreach (results, key, value)
        last = key;
    if (last == NULL)
        return fail_usage(error, "--early-stopping needs a metric: add -p eval_metric=NAME");
    if (!json_is_number(json_object_get(results, last)))
        return fail(
            error, "--early-stopping: %s has no value; is there only one class in that set?", last);
    double score = XGCommunicatorGetRank() == 0 ? json_get_number(results, last, 0) : 0;
    if (!sum_over_ranks(&score, 1, error))
        return false;
    *best = trainer->best_round < 0 ||
            (metric_is_maximised(last) ? score > trainer->best_score : score < trainer->best_score);
    if (*best) {
        trainer->best_round = trainer->round;
        trainer->best_score = score;
    }
    return true;
}

bool trainer_round(struct trainer *trainer, json_t **metrics, bool *stop, struct error *error) {
    int64_t patience = json_get_int(trainer->dataset->spec, "early-stopping", 0);
    json_t *results = json_object();
    bool keep = true;
    if (!xgb_ok(XGBoosterUpdateOneIter(trainer->booster, trainer->round,
                                       trainer->matrices.items[SET_TRAIN]),
                error) ||
        !evaluate(trainer, results, error) ||
        (patience > 0 && !judge_round(trainer, results, &keep, error))) {
        json_decref(results);
        return false;
    }
    if (keep) {
        json_decref(trainer->results);
        trainer->results = json_incref(results);
    }
    *metrics = results;
    *stop = patience > 0 && trainer->round - trainer->best_round >= patience;
    trainer->round++;
    return true;
}

bool trainer_finish_model(struct trainer *trainer, struct error *error) {
    char round[16], score[32];
    bool chosen = trainer->best_round >= 0;
    snprintf(round, sizeof(round), "%d", trainer->best_round);
    snprintf(score, sizeof(score), "%.17g", trainer->best_score);
    if (chosen && trainer->best_round + 1 < trainer->round) {
        BoosterHandle best;
        if (!xgb_ok(XGBoosterSlice(trainer->booster, 0, trainer->best_round + 1, 1, &best), error))
            return false;
        XGBoosterFree(trainer->booster);
        trainer->booster = best;
    }
    /* Those of an earlier model would have Python's estimators ignore the new rounds. */
    return xgb_ok(XGBoosterSetAttr(trainer->booster, "best_iteration", chosen ? round : NULL),
                  error) &&
           xgb_ok(XGBoosterSetAttr(trainer->booster, "best_score", chosen ? score : NULL), error) &&
           model_write_schema(trainer->booster, &trainer->dataset->schema, error);
}

void trainer_free(struct trainer *trainer) {
    if (trainer->booster != NULL)
        XGBoosterFree(trainer->booster);
    array_each (matrix, &trainer->matrices)
        XGDMatrixFree(*matrix);
    if (trainer->options.reference != NULL)
        XGDMatrixFree(trainer->options.reference);
    array_free(&trainer->matrices);
    json_decref(trainer->params);
    json_decref(trainer->metrics.names);
    json_decref(trainer->results);
}
