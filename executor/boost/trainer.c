#include "executor/boost/trainer.h"

#include "common/hash.h"
#include "common/machine.h"
#include "executor/boost/best_model.h"
#include "executor/boost/collective.h"
#include "executor/boost/intercept.h"
#include "executor/boost/margins.h"
#include "executor/boost/model.h"
#include "executor/boost/params.h"
#include "executor/boost/sampling.h"
#include "executor/memory_budget.h"
#include "executor/table/value_set.h"
#include "executor/table/weighing.h"
#include "executor/team.h"
#include "proto/job_options.h"
#include "proto/release.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/param.h>

void matrices_free(struct matrices *matrices) {
    array_each (matrix, &matrices->sets)
        XGDMatrixFree(*matrix);
    array_free(&matrices->sets);
}

static void free_reference(struct trainer *trainer) {
    if (trainer->options.reference != NULL)
        XGDMatrixFree(trainer->options.reference);
    trainer->options.reference = NULL;
}

static bool make_reference(struct trainer *trainer, struct error *error) {
    const struct schema *columns = &trainer->dataset->schema;
    struct bytes cuts = trainer->inputs.cuts;
    if (!twins_new(trainer->dataset, cuts, &trainer->twins, error))
        return false;
    if (trainer->twins != NULL) {
        twins_adapt_params(trainer->twins, trainer->params);
        trainer->options.max_bin = params_max_bin(trainer->params);
        trainer->options.twins = trainer->twins;
        trainer->models = (struct twin_models){
            trainer->twins, params_grow_by_level(trainer->params), trainer->inputs.earlier_model};
        columns = &trainer->twins->columns;
        cuts = buffer_bytes(&trainer->twins->cuts);
    }
    return matrix_from_cuts(columns, cuts, &trainer->options, &trainer->options.reference, error);
}

bool trainer_init(struct trainer *trainer, const struct dataset *dataset,
                  const struct trainer_inputs *inputs, struct error *error) {
    struct bytes cuts = inputs->cuts;
    json_t *params = json_copy(json_object_get(dataset->settled, "params"));
    if (!json_object_get(params, "nthread") && !json_object_get(params, "n_jobs"))
        json_object_set_new(params, "nthread", json_sprintf("%zu", inputs->threads));
    if (inputs->cached_histograms > 0)
        json_object_set_new(params, "max_cached_hist_node",
                            json_sprintf("%d", inputs->cached_histograms));
    /* A model does not hold the state of the random numbers, so a resumed one would sample others.
     */
    if (cuts.size > 0 && !json_object_get(params, "seed_per_iteration"))
        json_object_set_new(params, "seed_per_iteration", json_string("1"));
    *trainer = (struct trainer){
        dataset,
        *inputs,
        params,
        checkpoint_identity(dataset->spec, inputs->files),
        {params_max_bin(params), inputs->threads, .page_cells = inputs->page_cells,
         .device = inputs->device},
        .metrics = {params_metrics(params), roles_count(&dataset->roles, ROLE_LABEL),
                    params_integer(params, "num_class", 0), dataset->roles.group != NULL},
        .own_metric = {.function = inputs->metric,
                       .takes_margins = inputs->objective != NULL,
                       .is_maximised = json_get_bool(dataset->spec, "maximize"),
                       .room_bytes = memory_budget() - MIN(memory_budget(), inputs->planned_bytes),
                       .higher_is_better =
                           json_object_get(dataset->spec, "metric") ? json_object() : NULL},
        .progress = {.best_round = -1, .is_of_0_1 = spec_is_of_0_1(dataset->spec)}};
    /* Bins that are sketched anew would no longer fit the folds' trees. */
    if (cuts.size == 0 && json_object_get(dataset->spec, "folds") != NULL)
        trainer->inputs.checkpoint = (struct bytes){0};
    team_set_size(inputs->threads);
    return cuts.size == 0 || make_reference(trainer, error);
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

static struct bytes starting_model(const struct trainer *trainer) {
    const struct trainer_inputs *inputs = &trainer->inputs;
    return inputs->checkpoint.size > 0 ? inputs->checkpoint : inputs->earlier_model;
}

/* The sum is exact, and so the same in any order. */
static void sum_label_hashes(void *context, struct stretch cells, double *sum) {
    const float *labels = context;
    uint64_t total = 0;
    for (size_t i = cells.first; i < cells.end; i++)
        total += hash_u64(float_order(labels[i])) & 0xffff;
    *sum += (double)total;
}

/* Notices what a listing cannot: a file that was rewritten with the same size. */
static bool identify_values(struct trainer *trainer, const struct row_info *info,
                            struct error *error) {
    double labels;
    team_sum(info->labels.count, sum_label_hashes, info->labels.items, &labels, 1);
    if (!sum_over_ranks(&labels, 1, error))
        return false;
    uint64_t code = user_function_hash(trainer->inputs.objective) +
                    3 * user_function_hash(trainer->inputs.metric);
    if (!send_from_rank(0, &code, sizeof(code), error))
        return false;
    uint64_t hash = hash_u64(hash_u64((uint64_t)labels) ^ trainer->rows) ^ code;
    hash = hash_u64(hash ^ hash_bytes(trainer->inputs.cuts)) ^
           hash_bytes(trainer->inputs.earlier_model);
    json_object_set_new(trainer->identity, "values", json_hash(hash));
    return true;
}

static bool prepare_training_rows(struct trainer *trainer, struct row_info *info,
                                  struct error *error) {
    const struct dataset *dataset = trainer->dataset;
    if (!identify_values(trainer, info, error))
        return false;
    if (json_get_bool(dataset->spec, "balance") &&
        !row_info_balance(info, json_array_size(dataset->schema.classes), error))
        return false;
    if (json_get_number(dataset->spec, "sample-negatives", 1) < 1)
        return starting_model(trainer).size > 0 ||
               sampling_settle_intercept(dataset->spec, info, trainer->params, error);
    /* One rank with --cuts exact is plain XGBoost, to the last bit. */
    bool plain = trainer->options.reference == NULL && !XGCommunicatorIsDistributed();
    return plain || starting_model(trainer).size > 0 || trainer->inputs.objective != NULL ||
           intercept_settle(info, trainer->params, error);
}

static bool get_matrix(struct trainer *trainer, size_t set, const struct row_info *info,
                       DMatrixHandle *out, struct error *error) {
    struct matrices *matrices = trainer->inputs.matrices;
    if (!trainer->has_built)
        return row_info_detach(*out = matrices->sets.items[set], error);
    struct matrix_options options = trainer->options;
    if (set != SET_TRAIN)
        options.reference = matrices->sets.items[SET_TRAIN];
    bool ok = matrix_from_set(trainer->dataset, set, info, &options, out, error);
    if (*out != NULL)
        array_push(&matrices->sets, *out);
    return ok;
}

/* Labels and weights are set every time: they depend on more than the bins do. */
static bool build_set(struct trainer *trainer, size_t set, struct booster_pair earlier,
                      struct error *error) {
    const struct dataset *dataset = trainer->dataset;
    bool survival = strcmp(json_get_text(trainer->params, "objective"), "survival:aft") == 0;
    struct row_info info;
    DMatrixHandle matrix = NULL;
    /* XGBoost's own sketch goes by the weights that the rows have when the matrix is built. */
    bool prepares_first = set == SET_TRAIN && (edges_follow_balance(dataset->spec) ||
                                               !json_get_bool(dataset->spec, "balance"));
    bool prepares_last = set == SET_TRAIN && !prepares_first;
    bool ok = row_info_read(dataset, set, &info, error) && count_rows(trainer, set, &info, error) &&
              (!prepares_first || prepare_training_rows(trainer, &info, error)) &&
              get_matrix(trainer, set, &info, &matrix, error) &&
              (!prepares_last || prepare_training_rows(trainer, &info, error)) &&
              (!earlier.ordinary || margins_correct(dataset, set, earlier, matrix, &info, error)) &&
              row_info_attach(&info, survival, matrix, error);
    row_info_free(&info);
    return ok;
}

/* Building involves all ranks, so one that has lost its matrices has them all start over. */
static bool agree_to_build(struct trainer *trainer, struct error *error) {
    struct matrices *matrices = trainer->inputs.matrices;
    double lacking = matrices->sets.count < spec_set_count(trainer->dataset->spec);
    bool ok = sum_over_ranks(&lacking, 1, error);
    if ((trainer->has_built = lacking > 0))
        matrices_free(matrices);
    return ok;
}

/* A checkpoint's own trees fit the bins, unless those have been sketched anew. */
static struct bytes model_of_other_bins(const struct trainer *trainer) {
    return trainer->inputs.cuts.size > 0 ? trainer->inputs.earlier_model : starting_model(trainer);
}

static bool give_threads(const struct trainer *trainer, BoosterHandle booster,
                         struct error *error) {
    char threads[24];
    snprintf(threads, sizeof(threads), "%zu", trainer->options.threads);
    return xgb_ok(XGBoosterSetParam(booster, "nthread", threads), error);
}

static void free_pair(struct booster_pair pair) {
    if (pair.binned != pair.ordinary)
        xgb_replace(&pair.binned, NULL);
    xgb_replace(&pair.ordinary, NULL);
}

static bool raise_margins(const struct trainer *trainer, struct error *error) {
    return sampling_raise_margins(trainer->dataset->spec, trainer->booster,
                                  trainer->inputs.matrices->sets.items[SET_TRAIN], error);
}

static bool copy_for_cpus(BoosterHandle booster, BoosterHandle *out, struct error *error) {
    int rounds = 0;
    return xgb_ok(XGBoosterBoostedRounds(booster, &rounds), error) &&
           xgb_ok(XGBoosterSlice(booster, 0, rounds, 1, out), error) &&
           xgb_ok(XGBoosterSetParam(*out, "device", "cpu"), error);
}

/* Dropout rescales the earlier model's trees, and with them the error that the margins correct.
 * Folds share the margins of the training rows, so those stay as they are. */
bool trainer_renew_margins(struct trainer *trainer, struct error *error) {
    const struct matrices *matrices = trainer->inputs.matrices;
    if (!params_drop_trees(trainer->params) || model_of_other_bins(trainer).size == 0 ||
        trainer->inputs.only_folds || trainer->progress.is_of_0_1)
        return true;
    /* A copy has no cached predictions, which would hold the margins that are being replaced. */
    struct booster_pair copy = {0};
    int rounds = 0;
    bool ok = xgb_ok(XGBoosterBoostedRounds(trainer->booster, &rounds), error) &&
              xgb_ok(XGBoosterSlice(trainer->booster, 0, rounds, 1, &copy.binned), error) &&
              twin_model_export(&trainer->models, copy.binned, &copy.ordinary, error) &&
              (!spec_wants_gpus(trainer->dataset->spec) ||
               copy_for_cpus(copy.binned, &copy.ordinary, error)) &&
              (copy.ordinary == NULL || give_threads(trainer, copy.ordinary, error));
    copy.ordinary = copy.ordinary ? copy.ordinary : copy.binned;
    for (size_t set = trainer->folds != NULL; ok && set < matrices->sets.count; set++)
        ok = margins_renew(trainer->dataset, set, copy, matrices->sets.items[set], error);
    free_pair(copy);
    return ok && raise_margins(trainer, error);
}

static bool load_pair(const struct trainer *trainer, struct bytes model, struct booster_pair *out,
                      struct error *error) {
    if (!model_load(model, &out->ordinary, error) || !give_threads(trainer, out->ordinary, error))
        return false;
    bool is_on_gpu = spec_wants_gpus(trainer->dataset->spec);
    if (trainer->twins == NULL && !is_on_gpu) {
        out->binned = out->ordinary;
        return true;
    }
    struct buffer room = {0};
    bool ok = twin_model_import(&trainer->models, &model, &room, error) &&
              model_load(model, &out->binned, error) && give_threads(trainer, out->binned, error) &&
              /* On the CPUs it would have XGBoost copy the whole matrix back to them. */
              (!is_on_gpu || xgb_ok(XGBoosterSetParam(out->binned, "device", "cuda"), error));
    buffer_free(&room);
    return ok;
}

static bool build_sets(struct trainer *trainer, struct error *error) {
    struct booster_pair earlier = {0};
    struct bytes other_bins = model_of_other_bins(trainer);
    bool ok = agree_to_build(trainer, error) &&
              (other_bins.size == 0 || load_pair(trainer, other_bins, &earlier, error));
    for (size_t set = 0; ok && set < spec_set_count(trainer->dataset->spec); set++)
        ok = build_set(trainer, set, earlier, error);
    free_pair(earlier);
    free_reference(trainer);
    malloc_trim(0);
    return ok;
}

bool trainer_copies_best(const struct trainer *trainer) {
    return trainer->progress.best_round >= 0 && params_drop_trees(trainer->params) &&
           !trainer->inputs.only_folds && XGCommunicatorGetRank() == 0;
}

static bool recall_best(struct trainer *trainer, struct error *error) {
    const struct progress *progress = &trainer->progress;
    if (!trainer_copies_best(trainer))
        return true;
    if (!best_model_read(trainer->booster, &trainer->best, error))
        return false;
    if (trainer->best != NULL)
        return true;
    trainer->has_lost_best = progress->best_round + 1 < progress->round;
    return best_model_take(trainer->booster, progress->best_round + 1, &trainer->best, error);
}

static bool find_progress(struct trainer *trainer, struct error *error) {
    struct progress *progress = &trainer->progress;
    if (trainer->inputs.checkpoint.size > 0)
        return checkpoint_read(trainer->booster, trainer->identity, progress, error) &&
               recall_best(trainer, error);
    bool ok = xgb_ok(XGBoosterBoostedRounds(trainer->booster, &progress->round), error);
    progress->first_round = progress->round;
    return ok;
}

static bool start_folds(struct trainer *trainer, const json_t *params, struct error *error) {
    const struct trainer_inputs *inputs = &trainer->inputs;
    struct row_info info;
    bool ok =
        row_info_read(trainer->dataset, SET_TRAIN, &info, error) &&
        folds_new(trainer->dataset, &info, inputs->matrices->sets.items[SET_TRAIN],
                  &(struct fold_terms){
                      .metrics = &trainer->metrics,
                      .models = &trainer->models,
                      .objective = inputs->objective,
                      .own_metric = trainer_has_own_metric(trainer) ? &trainer->own_metric : NULL},
                  &trainer->folds, error) &&
        folds_start(trainer->folds, params, inputs->checkpoint.size ? trainer->booster : NULL,
                    inputs->earlier_model, error) &&
        (inputs->checkpoint.size == 0 ||
         folds_boosted_rounds(trainer->folds, &trainer->progress.round, error));
    row_info_free(&info);
    return ok;
}

static bool watch_growth(struct trainer *trainer, struct error *error) {
    struct growth_setting setting = {.dataset = trainer->dataset,
                                     .params = trainer->params,
                                     .starting_model = starting_model(trainer),
                                     .rows = trainer->rows,
                                     .planned_bytes = trainer->inputs.planned_bytes,
                                     .only_folds = trainer->inputs.only_folds};
    return model_growth_start(&trainer->growth, &setting, error);
}

/* To XGBoost, a number below 1 stands for all CPUs. */
static size_t count_threads(const struct trainer *trainer) {
    int64_t threads =
        params_integer(trainer->params, "nthread", params_integer(trainer->params, "n_jobs", 0));
    return MAX(trainer->inputs.threads, threads > 0 ? (size_t)threads : machine_threads());
}

static bool make_booster(struct trainer *trainer, struct error *error) {
    const struct matrices *matrices = trainer->inputs.matrices;
    struct bytes model = starting_model(trainer);
    struct buffer room = {0};
    bool ok = twin_model_import(&trainer->models, &model, &room, error) &&
              params_make_booster(trainer->params, matrices->sets.items, matrices->sets.count,
                                  model, &trainer->booster, error);
    buffer_free(&room);
    return ok;
}

bool trainer_build(struct trainer *trainer, struct error *error) {
    json_t *without_base_score = json_copy(trainer->params);
    bool ok = cpu_sharing_agree(count_threads(trainer), &trainer->cpus, error) &&
              build_sets(trainer, error) && watch_growth(trainer, error) &&
              make_booster(trainer, error) && raise_margins(trainer, error) &&
              metrics_configure(&trainer->metrics, trainer->booster, error) &&
              find_progress(trainer, error) &&
              (json_object_get(trainer->dataset->spec, "folds") == NULL ||
               start_folds(trainer, without_base_score, error)) &&
              (trainer->inputs.checkpoint.size == 0 || trainer_renew_margins(trainer, error));
    json_decref(without_base_score);
    return ok;
}

void trainer_free(struct trainer *trainer) {
    xgb_replace(&trainer->booster, NULL);
    xgb_replace(&trainer->best, NULL);
    xgb_replace(&trainer->saved, NULL);
    twins_free(trainer->twins);
    team_set_size(1);
    free_reference(trainer);
    folds_free(trainer->folds);
    model_growth_free(&trainer->growth);
    cpu_sharing_end(&trainer->cpus);
    json_decref(trainer->params);
    json_decref(trainer->identity);
    json_decref(trainer->metrics.names);
    json_decref(trainer->own_metric.higher_is_better);
    json_decref(trainer->progress.results);
    json_decref(trainer->progress.spreads);
}
