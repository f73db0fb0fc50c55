#include "executor/boost/own_metric.h"

#include "common/text.h"
#include "executor/boost/collective.h"
#include "executor/boost/matrix_rows.h"

#include <sys/param.h>

/* XGBoost's collective cannot send to one rank alone, so the others take rows in such stretches,
 * and drop them. */
#define STRETCH_CELLS (1U << 20)
/* The rows, and as much twice again for what the function makes of them. */
#define COPIES 3

/* What each rank has, as numbers that can be summed. */
struct holding {
    double rows, queries, outputs, label_count, has_upper_labels, has_weights;
};

struct gathering {
    struct holding *holdings; /* by rank */
    size_t ranks, rank;
    struct rows_shape whole;
    struct shared_rows own; /* on the first rank, this is the start of all rows */
    float *allocated, *dropped;
};

static bool agree_on_shape(struct gathering *gathering, struct rows_shape own,
                           struct error *error) {
    gathering->holdings[gathering->rank] =
        (struct holding){(double)own.rows,        (double)own.query_count, (double)own.outputs,
                         (double)own.label_count, own.has_upper_labels,    own.has_weights};
    if (!sum_over_ranks(&gathering->holdings->rows,
                        gathering->ranks * sizeof(struct holding) / sizeof(double), error))
        return false;
    struct rows_shape *whole = &gathering->whole;
    for (size_t rank = 0; rank < gathering->ranks; rank++) {
        const struct holding *holding = &gathering->holdings[rank];
        whole->rows += (size_t)holding->rows;
        whole->query_count += (size_t)holding->queries;
        whole->outputs = MAX(whole->outputs, (size_t)holding->outputs);
        whole->label_count = MAX(whole->label_count, (size_t)holding->label_count);
        whole->has_upper_labels |= holding->has_upper_labels > 0;
        whole->has_weights |= holding->has_weights > 0;
    }
    return true;
}

static bool make_all_rows(const struct own_metric *metric, struct gathering *gathering,
                          const char *set, struct error *error) {
    uint64_t needed = COPIES * rows_shape_bytes(&gathering->whole);
    if (needed <= metric->room_bytes)
        return user_function_make_rows(metric->function, &gathering->whole, &gathering->own, error);
    error_set(error, ERROR_FAILED,
              "the %s rows of the set \"%s\" need about %s on one worker, which has %s left beside "
              "training: validate on fewer rows, or raise its --memory",
              format_count(gathering->whole.rows).text, set, format_bytes(needed).text,
              format_bytes(metric->room_bytes).text);
    return user_function_fail(metric->function, error);
}

static void make_own_rows(struct gathering *gathering, struct rows_shape own) {
    size_t row_cells = own.outputs + own.label_count + 3;
    float *next = gathering->allocated = xcalloc(own.rows * row_cells + 1, sizeof(float));
    gathering->dropped = xmalloc(STRETCH_CELLS * sizeof(float));
    gathering->own.predictions = next;
    gathering->own.labels = next += own.rows * own.outputs;
    gathering->own.upper_labels = next += own.rows * own.label_count;
    gathering->own.weights = next += own.rows;
    gathering->own.query_sizes = (uint32_t *)(next + own.rows);
}

/* The array has `width` cells of four bytes for each row, or for each query. */
static bool gather_array(const struct gathering *gathering, void *array, size_t width,
                         bool is_by_query, struct error *error) {
    size_t before = 0;
    for (size_t rank = 0; rank < gathering->ranks; rank++) {
        const struct holding *holding = &gathering->holdings[rank];
        size_t cells = width * (size_t)(is_by_query ? holding->queries : holding->rows);
        for (size_t at = 0; rank > 0 && at < cells; at += STRETCH_CELLS) {
            float *stretch = gathering->rank == 0      ? (float *)array + before + at
                             : gathering->rank == rank ? (float *)array + at
                                                       : gathering->dropped;
            if (!send_from_rank(rank, stretch, MIN(cells - at, STRETCH_CELLS) * sizeof(float),
                                error))
                return false;
        }
        before += cells;
    }
    return true;
}

static bool gather_rows(const struct gathering *gathering, struct error *error) {
    const struct rows_shape *whole = &gathering->whole;
    const struct shared_rows *own = &gathering->own;
    return gather_array(gathering, own->predictions, whole->outputs, false, error) &&
           gather_array(gathering, own->labels, whole->label_count, false, error) &&
           gather_array(gathering, own->upper_labels, whole->has_upper_labels, false, error) &&
           gather_array(gathering, own->weights, whole->has_weights, false, error) &&
           gather_array(gathering, own->query_sizes, 1, true, error);
}

/* All ranks get the scores, since they have to act alike on them. NULL on failure. */
static json_t *score(const struct own_metric *metric, struct error *error) {
    json_t *scores = NULL;
    struct buffer text = {0};
    if (metric->function != NULL && !user_function_call(metric->function, &scores, error))
        return NULL;
    if (scores != NULL)
        json_write(&text, scores);
    json_decref(scores);
    size_t size = text.size;
    text.size = 0;
    bool ok = send_from_rank(0, &size, sizeof(size), error) &&
              send_from_rank(0, buffer_reserve(&text, size), size, error);
    scores = ok ? json_from_bytes((struct bytes){text.data, size}, error) : NULL;
    buffer_free(&text);
    return scores;
}

/* They come last, even under the name of one of XGBoost's, and so decide early stopping. */
static void add_scores(const struct own_metric *metric, json_t *scores, const char *set,
                       json_t *out) {
    const char *name;
    json_t *value;
    json_object_foreach (scores, name, value) {
        char *key = xasprintf("%s-%s", set, name);
        json_object_del(out, key);
        json_object_set(out, key, value);
        json_object_set_new(metric->higher_is_better, key, json_boolean(metric->is_maximised));
        free(key);
    }
}

static bool predict(const struct own_metric *metric, BoosterHandle booster, DMatrixHandle matrix,
                    struct matrix_rows *rows, const float **out, struct error *error) {
    size_t count;
    if (!matrix_rows_view(matrix, rows, error))
        return false;
    if (rows->shape.rows == 0)
        return true;
    if (!(metric->takes_margins ? xgb_margins(booster, matrix, out, &count, error)
                                : xgb_predictions(booster, matrix, out, &count, error)))
        return false;
    rows->shape.outputs = count / rows->shape.rows;
    return true;
}

bool own_metric_evaluate(const struct own_metric *metric, BoosterHandle booster,
                         DMatrixHandle matrix, bool has_rows, const char *set, json_t *out,
                         struct error *error) {
    struct gathering gathering = {.ranks = (size_t)XGCommunicatorGetWorldSize(),
                                  .rank = (size_t)XGCommunicatorGetRank()};
    gathering.holdings = xcalloc(gathering.ranks, sizeof(struct holding));
    struct matrix_rows rows = {0};
    const float *predictions = NULL;
    bool ok = (!has_rows || predict(metric, booster, matrix, &rows, &predictions, error)) &&
              agree_on_shape(&gathering, rows.shape, error) &&
              (gathering.rank > 0 || make_all_rows(metric, &gathering, set, error));
    if (ok && gathering.rank > 0)
        make_own_rows(&gathering, rows.shape);
    if (ok && rows.shape.rows > 0)
        matrix_rows_copy(&rows, NULL, predictions, rows.shape.outputs, &gathering.own);
    json_t *scores = ok && gather_rows(&gathering, error) ? score(metric, error) : NULL;
    add_scores(metric, scores, set, out);
    ok = scores != NULL;
    json_decref(scores);
    free(gathering.holdings);
    free(gathering.allocated);
    free(gathering.dropped);
    return ok;
}
