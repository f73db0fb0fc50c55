#include "executor/boost/memory_needs.h"

#include "executor/boost/params.h"
#include "executor/memory_budget.h"

#include <math.h>

/* Copies of the edges, and XGBoost's counts of each bin. */
#define BYTES_PER_BIN 48
/* XGBoost's sketch of a feature, which it makes even of one that no row has. */
#define SKETCH_FEATURE_BYTES 520
/* Sorting by query, and LambdaMART's own order and gains. */
#define RANKING_ROW_BYTES 48
#define HELD_OUT_ROW_BYTES 24
/* A guess at the cells of the fullest row, over those of the mean one. */
#define FULLEST_ROW_FACTOR 4

/* At most: a column with few values has fewer, which only the surveys find out. */
static double count_bins(const struct summary *train, const struct schema *schema, size_t max_bin) {
    double bins = 0;
    for (size_t i = 0; i < schema->width; i++) {
        const struct feature *feature = schema->sparse ? NULL : &schema->features.items[i];
        bins += feature && feature->categorical
                    ? (double)dictionary_count(&feature->categories)
                    : fmin((double)max_bin, (double)feature_present(train, schema, i) + 1);
    }
    return bins;
}

size_t count_outputs(const struct roles *roles, const json_t *params) {
    const char *alphas = json_get_text(params, "quantile_alpha");
    alphas = alphas ? alphas : json_get_text(params, "expectile_alpha");
    size_t outputs = params_integer(params, "num_class", 0);
    outputs = outputs ? outputs : roles_count(roles, ROLE_LABEL);
    for (; alphas != NULL && (alphas = strchr(alphas, ',')) != NULL; alphas++)
        outputs++;
    return outputs;
}

/* Of a tree, or `most` if its parameters allow more. */
static double count_nodes(const json_t *params, double most) {
    int64_t depth = params_integer(params, "max_depth", 6);
    int64_t leaves = params_integer(params, "max_leaves", 0);
    double nodes = depth > 0 ? fmin(most, exp2((double)depth) - 1) : most;
    return leaves > 0 ? fmin(nodes, 2 * (double)leaves) : nodes;
}

static double count_histograms(const json_t *params, uint64_t rows) {
    double cached = (double)params_integer(params, "max_cached_hist_node", 65536) + 512;
    return count_nodes(params, fmin((double)rows / 4 + 1, cached));
}

/* On a GPU, bin numbers are packed into bits, and each row takes the room of the fullest. If that
 * has every value, they count within a feature, and otherwise over all features. */
static double gpu_matrix_row_bytes(const struct summary *train, const struct schema *schema,
                                   size_t max_bin) {
    double present = count_row_cells(train, schema);
    double width = (double)schema->width, feature_bins = (double)max_bin;
    array_each (feature, &schema->features)
        feature_bins = fmax(feature_bins, (double)dictionary_count(&feature->categories));
    /* With fewer gaps than rows, some row has none. "Missing" is then one more bin. */
    if (width - present < 1)
        return width * ceil(log2(feature_bins + (present < width))) / 8;
    double bits = ceil(log2(count_bins(train, schema, max_bin) + 1));
    return fmin(width, FULLEST_ROW_FACTOR * present) * bits / 8;
}

/* XGBoost copies the host's index to the GPU to convert it: where each row starts, and its bins. */
static double gpu_conversion_row_bytes(const struct summary *train, const struct schema *schema,
                                       size_t max_bin) {
    double present = count_row_cells(train, schema);
    return 8 + present * (present < (double)schema->width ? 4 : max_bin > 256 ? 2 : 1);
}

struct memory_needs memory_needs(const struct summary *train, const struct schema *schema,
                                 const struct roles *roles, const json_t *params, size_t folds,
                                 size_t twins) {
    const char *strategy = json_get_text(params, "multi_strategy");
    double outputs = (double)count_outputs(roles, params);
    double tree_outputs = strategy && strcmp(strategy, "multi_output_tree") == 0 ? outputs : 1;
    double info = 4 * (double)roles->info.count + (roles->group ? RANKING_ROW_BYTES : 0);
    /* Each further output has a prediction, its copy for metrics, and a gradient. */
    double train_row = ROW_STATE_BYTES - 4 + info + (outputs > 1 ? 16 * outputs : 0);
    /* Each fold has a booster, and each row is held out once. */
    double boosters = 1 + (double)folds;
    train_row =
        train_row * boosters + (folds > 0 ? 2 * info + HELD_OUT_ROW_BYTES + 8 * outputs : 0);
    return (struct memory_needs){
        .fixed = PROCESS_BYTES + SKETCH_FEATURE_BYTES * (double)schema->width,
        .train_row = train_row,
        .valid_row = info + 8 + 8 * outputs,
        .info_row = 8 + 4 * (double)roles->info.count,
        .matrix_row = training_bytes_per_row(train, schema, twins) - ROW_STATE_BYTES,
        .gpu_row = gpu_matrix_row_bytes(train, schema, params_max_bin(params)),
        .gpu_conversion_row = gpu_conversion_row_bytes(train, schema, params_max_bin(params)),
        .bin = BYTES_PER_BIN,
        .histogram_bin = 16 * tree_outputs,
        .bins = count_bins(train, schema, params_max_bin(params)) +
                (double)(twins * params_max_bin(params)),
        .histograms = count_histograms(params, train->rows) * boosters};
}

void memory_needs_add_functions(struct memory_needs *needs, const json_t *spec,
                                const struct roles *roles, const json_t *params) {
    /* The second is a guess at the arrays that an objective makes on its way, in doubles. */
    enum { PYTHON_BYTES = 48 << 20, WORKING_CELL_BYTES = 32, SHARED_CELL_BYTES = 12 };
    bool has_objective = json_object_get(spec, "objective") != NULL;
    needs->fixed += PYTHON_BYTES * (has_objective + (json_object_get(spec, "metric") != NULL));
    if (has_objective)
        needs->train_row +=
            4 * (double)roles->info.count +
            (SHARED_CELL_BYTES + WORKING_CELL_BYTES) * (double)count_outputs(roles, params);
}

struct round_work round_work(const struct summary *train, const struct schema *schema,
                             const struct roles *roles, const json_t *params, size_t folds,
                             size_t twins) {
    /* Trees seldom grow leaves of fewer rows, however deep they may be. */
    enum { LEAF_ROWS = 64 };
    double trees = (double)count_outputs(roles, params) * (double)(1 + folds) *
                   fmax((double)params_integer(params, "num_parallel_tree", 1), 1);
    double nodes = count_nodes(params, (double)train->rows / LEAF_ROWS + 1);
    return (struct round_work){.trees = trees,
                               .levels = trees * log2(fmax(nodes, 1) + 1),
                               .nodes = trees * fmax(nodes, 1),
                               .row_cells = twins > 0 ? (double)(schema->width + twins)
                                                      : count_row_cells(train, schema)};
}
