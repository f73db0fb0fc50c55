#include "executor/boost/model_growth.h"

#include "common/text.h"
#include "executor/boost/best_model.h"
#include "executor/boost/collective.h"
#include "executor/boost/memory_needs.h"
#include "executor/boost/params.h"
#include "executor/memory_budget.h"
#include "proto/job_options.h"

#include <math.h>
#include <sys/param.h>

/* The scheduler plans for less, so some is always left for the model. */
#define USABLE_SHARE 0.95
/* The next round may be this much larger than those before. */
#define NEXT_ROUND_FACTOR 1.5
/* Measuring copies trees, so many rounds are measured in this many parts. */
#define MEASURED_PARTS 8
/* A carried model is text in its own booster and in an attribute, which saving copies, escapes and
 * writes, into buffers that double as they grow. */
#define CARRIED_COPIES 8

static struct model_size size_of_names(const struct schema *schema) {
    enum { FEATURE_VALUES = 6 };
    struct model_size size = {.values = FEATURE_VALUES * (double)schema->features.count};
    array_each (feature, &schema->features) {
        size.text_bytes += (double)strlen(feature->name);
        size.numbers +=
            (double)(feature->categories.bytes.size + 2 * dictionary_count(&feature->categories));
    }
    return size;
}

/* A split on categories lists those that go one way, and half of the nodes are splits. */
static struct model_size size_of_worst_round(const struct growth_setting *setting) {
    const json_t *params = setting->params;
    int64_t depth = params_integer(params, "max_depth", 6);
    int64_t leaves = params_integer(params, "max_leaves", 0);
    double nodes = 2 * (double)setting->rows, categories = 0;
    nodes = depth > 0 ? fmin(nodes, exp2((double)depth + 1)) : nodes;
    nodes = leaves > 0 ? fmin(nodes, 2 * (double)leaves) : nodes;
    array_each (feature, &setting->dataset->schema.features)
        categories = fmax(categories, (double)dictionary_count(&feature->categories));
    double trees = (double)count_outputs(&setting->dataset->roles, params) *
                   (double)params_integer(params, "num_parallel_tree", 1);
    return (struct model_size){.numbers = trees * nodes * (NODE_NUMBERS + categories / 2),
                               .values = trees * TREE_VALUES};
}

static double rank_bytes(const struct model_growth *growth, size_t rank, struct model_size size) {
    double bytes =
        growth->boosters * model_trained_bytes(size) + growth->copies * model_loaded_bytes(size);
    if (rank > 0)
        return bytes;
    /* An ordinary copy is loaded from a file, while the trained model's own file is still there. */
    if (growth->has_twins)
        bytes += model_loaded_bytes(size) + growth->boosters * 2 * model_file_bytes(size, false);
    return bytes + growth->first_copies * model_loaded_bytes(size) +
           model_saving_bytes(size, growth->is_json) +
           growth->carried * CARRIED_COPIES * model_file_bytes(size, true);
}

/* The --memory with which a worker would just hold `bytes` of models in each of its ranks. */
static double worker_needs(const struct rank_memory *rank, double bytes) {
    return (rank->planned_bytes + rank->worker_ranks * bytes) / USABLE_SHARE;
}

/* The rank whose worker lacks the most, or has the least to spare. */
static size_t tightest_rank(const struct model_growth *growth, struct model_size size,
                            double *needed_bytes) {
    size_t tightest = 0;
    double least_spare = INFINITY;
    for (size_t i = 0; i < growth->ranks.count; i++) {
        const struct rank_memory *rank = &growth->ranks.items[i];
        double needed = worker_needs(rank, rank_bytes(growth, i, size));
        if (rank->budget_bytes - needed < least_spare) {
            least_spare = rank->budget_bytes - needed;
            *needed_bytes = needed;
            tightest = i;
        }
    }
    return tightest;
}

static bool fits(const struct model_growth *growth, struct model_size size) {
    double needed = 0;
    size_t rank = tightest_rank(growth, size, &needed);
    return needed <= growth->ranks.items[rank].budget_bytes;
}

static bool check_start(const struct model_growth *growth, struct bytes model,
                        struct error *error) {
    size_t index = XGCommunicatorGetRank();
    const struct rank_memory *rank = &growth->ranks.items[index];
    double bytes = rank_bytes(growth, index, growth->size);
    if (model.size > 0) {
        /* What a checkpoint carries as text is loaded after it, one model at a time. */
        struct model_size size = model_size_of_file(model);
        struct model_size carried = {.numbers = size.text_bytes / fmax(1, growth->carried) /
                                                model_file_bytes((struct model_size){1}, true)};
        bytes = fmax(bytes, (growth->boosters - 1) * model_loaded_bytes(size) +
                                model_loading_bytes(size, document_is_json(model)) +
                                model_loading_bytes(carried, true));
    }
    return worker_needs(rank, bytes) <= rank->budget_bytes ||
           fail(error, "with %s, a worker needs about %s of memory, and has %s (see --memory)",
                model.size > 0 ? "the model that it goes on from"
                               : "the names of the features and categories in the model",
                format_bytes((uint64_t)worker_needs(rank, bytes)).text,
                format_bytes((uint64_t)rank->budget_bytes).text);
}

bool model_growth_start(struct model_growth *growth, const struct growth_setting *setting,
                        struct error *error) {
    const json_t *spec = setting->dataset->spec;
    double folds = (double)json_get_int(spec, "folds", 0);
    bool keeps_best = json_get_int(spec, "early-stopping", 0) > 0 && !setting->only_folds;
    bool drops = params_drop_trees(setting->params), has_start = setting->starting_model.size > 0;
    /* With folds it is a fold that is measured, and the model of all rows is larger. */
    double own = setting->only_folds ? 0 : folds > 1 ? folds / (folds - 1) : 1;
    *growth =
        (struct model_growth){.boosters = folds + own,
                              .copies = drops && has_start,
                              .first_copies = keeps_best * (1 + drops),
                              .carried = folds + (keeps_best && drops),
                              .is_json = spec_wants_json_model(spec),
                              .has_twins = json_get_bool(setting->dataset->settled, "has_twins"),
                              .size = size_of_names(&setting->dataset->schema),
                              .has_earlier_rounds = has_start,
                              .worst_round = size_of_worst_round(setting)};
    while (growth->ranks.count < (size_t)XGCommunicatorGetWorldSize())
        array_push(&growth->ranks, (struct rank_memory){0});
    growth->ranks.items[XGCommunicatorGetRank()] =
        (struct rank_memory){.budget_bytes = (double)memory_budget(),
                             .planned_bytes = (double)setting->planned_bytes,
                             .worker_ranks = (double)MAX(1, setting->dataset->portions)};
    return sum_over_ranks((double *)growth->ranks.items,
                          growth->ranks.count * sizeof(struct rank_memory) / sizeof(double),
                          error) &&
           check_start(growth, setting->starting_model, error);
}

static bool measure_rounds(BoosterHandle booster, int first, int end, struct model_size *out,
                           struct error *error) {
    BoosterHandle slice = NULL;
    struct bytes saved;
    struct item document = {0};
    bool ok = xgb_ok(XGBoosterSlice(booster, first, end, 1, &slice), error) &&
              xgb_save(slice, false, &saved, error) && document_read(saved, &document, error);
    *out = model_size_of(item_member(document_forest(&document), "trees"));
    document_free(&document);
    if (slice != NULL)
        XGBoosterFree(slice);
    return ok || fail_in(error, "measure the model");
}

/* The first rank measures, since only it has kept room for copies. */
static bool measure(struct model_growth *growth, BoosterHandle booster, int rounds,
                    struct error *error) {
    struct {
        struct model_size added, recent_round;
    } found = {0};
    int step = (rounds - growth->measured_rounds) / MEASURED_PARTS + 1;
    for (int first = growth->measured_rounds; XGCommunicatorGetRank() == 0 && first < rounds;
         first += step) {
        int end = MIN(first + step, rounds);
        struct model_size part;
        if (!measure_rounds(booster, first, end, &part, error))
            return false;
        found.added = model_size_plus(found.added, 1, part);
        found.recent_round = model_size_plus((struct model_size){0}, 1.0 / (end - first), part);
    }
    if (!sum_over_ranks((double *)&found, sizeof(found) / sizeof(double), error))
        return false;
    growth->size = model_size_plus(growth->size, 1, found.added);
    growth->recent_round = found.recent_round;
    growth->measured_rounds = rounds;
    growth->has_earlier_rounds = false;
    return true;
}

bool model_growth_check(struct model_growth *growth, BoosterHandle booster, int rounds,
                        bool *fits_another_round, struct error *error) {
    double unknown_rounds = rounds + 1 - growth->measured_rounds;
    *fits_another_round = true;
    if (!growth->has_earlier_rounds &&
        fits(growth, model_size_plus(growth->size, unknown_rounds, growth->worst_round)))
        return true;
    if (!measure(growth, booster, rounds, error))
        return false;
    *fits_another_round =
        fits(growth, model_size_plus(growth->size, NEXT_ROUND_FACTOR, growth->recent_round));
    return true;
}

bool model_growth_can_save(const struct model_growth *growth) {
    const struct rank_memory *first = growth->ranks.items;
    return worker_needs(first, rank_bytes(growth, 0, growth->size)) * USABLE_SHARE <=
           first->budget_bytes;
}

bool model_growth_refuse(const struct model_growth *growth, int wanted_rounds,
                         struct error *error) {
    double left = wanted_rounds - growth->measured_rounds + NEXT_ROUND_FACTOR, needed = 0;
    size_t rank =
        tightest_rank(growth, model_size_plus(growth->size, left, growth->recent_round), &needed);
    return fail(error,
                "the model has grown to %s in %d round%s, and is held several times over while it "
                "is saved: for %d rounds, a worker needs about %s of memory, and has %s. Add "
                "--memory, or use fewer rounds or smaller trees",
                format_bytes((uint64_t)model_file_bytes(growth->size, growth->is_json)).text,
                growth->measured_rounds, plural(growth->measured_rounds), wanted_rounds,
                format_bytes((uint64_t)needed).text,
                format_bytes((uint64_t)growth->ranks.items[rank].budget_bytes).text);
}

void model_growth_free(struct model_growth *growth) {
    array_free(&growth->ranks);
}
