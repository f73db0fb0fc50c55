#include "executor/score/evaluation.h"

#include "common/hash.h"
#include "executor/boost/classes.h"
#include "executor/boost/metrics.h"
#include "executor/boost/row_info.h"
#include "executor/memory_budget.h"
#include "executor/score/binary_metrics.h"
#include "executor/table/text/census.h"
#include "proto/requirements.h"

#include <math.h>

/* XGBoost has each margin in the matrix, in its cache, and as the result for its metrics and for
 * ours. */
#define MARGIN_COPIES 4
/* The start of an empty row, and its score, truth and total for an area under a curve. */
#define ROW_BYTES 20
/* XGBoost's order of the rows within their queries, and what it keeps of each query. */
#define RANKED_ROW_BYTES 48

/* A record is a query's key if there are queries, and then floats: the columns of roles.info up to
 * the base margins, and the model's margins. With --by, its segment's key comes last. */
static size_t key_size(const struct scorer *scorer) {
    return scorer->roles.group != NULL ? sizeof(uint64_t) : 0;
}

static size_t info_count(const struct scorer *scorer) {
    return roles_first(&scorer->roles, ROLE_MARGIN);
}

static size_t segment_offset(const struct scorer *scorer) {
    return key_size(scorer) + (info_count(scorer) + scorer->groups) * sizeof(float);
}

static bool has_segments(const struct scorer *scorer) {
    return json_object_get(scorer->spec, "by") != NULL;
}

size_t evaluation_record_size(const struct scorer *scorer) {
    return segment_offset(scorer) + (has_segments(scorer) ? sizeof(uint64_t) : 0);
}

uint64_t evaluation_segment_of(const struct scorer *scorer, const uint8_t *record) {
    uint64_t key;
    return *(uint64_t *)memcpy(&key, record + segment_offset(scorer), sizeof(key));
}

uint64_t evaluation_hash_of(const struct scorer *scorer, const uint8_t *record, uint64_t number) {
    return hash_u64(*(uint64_t *)memcpy(&number, record, key_size(scorer)));
}

/* Starts the message with the cell. */
static void show_cell(struct value cell, struct error *error) {
    if (cell.kind != KIND_TEXT)
        error_set(error, ERROR_FAILED, "%.15g", cell.number);
    else
        error_set(error, ERROR_FAILED, "\"%s\"", example_make(0, cell.text).text);
}

static bool read_class(struct scorer *scorer, struct value cell, float *out, struct error *error) {
    uint32_t code = 0;
    enum category_match match = category_find(&scorer->class_finder, cell, &code);
    *out = match == CATEGORY_FOUND ? (float)code : NAN;
    if (match == CATEGORY_FOUND || match == CATEGORY_MISSING)
        return true;
    char *list = classes_list(scorer->schema.classes);
    show_cell(cell, error);
    error_set(error, ERROR_FAILED, "%s is not one of the model's classes, %s", error->message,
              list);
    free(list);
    return false;
}

/* A classifier that stores no classes takes 0, 1 and so on, or with two classes a probability. */
static bool is_label_for(const struct scorer *scorer, struct value label) {
    if (text_starts_with(scorer->objective, "multi:"))
        return label.kind != KIND_REAL && label.number >= 0 &&
               label.number < (double)scorer->groups;
    if (text_starts_with(scorer->objective, "binary:"))
        return label.number >= 0 && label.number <= 1;
    return value_is_number(label) || label.kind == KIND_TIME;
}

/* NaN if it is missing. */
static bool read_info(struct scorer *scorer, enum role role, const struct column *column,
                      size_t row, float *out, struct error *error) {
    struct value cell = value_unless_marked(column, row, &scorer->roles.label_markers);
    if (role == ROLE_LABEL && scorer->schema.classes != NULL)
        return read_class(scorer, cell, out, error);
    struct value value = cell.kind == KIND_TEXT ? value_of_text(cell.text, DECIMAL_POINT) : cell;
    *out = (float)value.number;
    if (value.kind == KIND_EMPTY ||
        (role == ROLE_LABEL ? is_label_for(scorer, value) : value.kind != KIND_TEXT))
        return true;
    show_cell(cell, error);
    bool is_classifier = role == ROLE_LABEL && (text_starts_with(scorer->objective, "multi:") ||
                                                text_starts_with(scorer->objective, "binary:"));
    if (is_classifier)
        return fail(error,
                    "%s is no class of a model that knows only 0, 1 and so on; name its classes in "
                    "their order with --classes",
                    error->message);
    return fail(error, "it holds names, such as %s, but the model needs numbers", error->message);
}

/* `columns` are those of the record's `count` floats, and then the queries'. Sets `*lacking` to the
 * first that has no usable value. */
static bool read_record(struct scorer *scorer, const struct column *const *columns, size_t count,
                        size_t row, uint8_t *record, const struct column **lacking,
                        struct error *error) {
    for (size_t i = 0; i < count; i++) {
        enum role role = scorer->roles.info.items[i].role;
        float value;
        if (!read_info(scorer, role, columns[i], row, &value, error))
            return fail_in(error, "column \"%s\"", columns[i]->field.name);
        if (isnan(value) || (isinf(value) && role != ROLE_UPPER) ||
            (role == ROLE_WEIGHT && value < 0))
            *lacking = columns[i];
        memcpy(record + key_size(scorer) + i * sizeof(float), &value, sizeof(float));
    }
    char digits[CELL_DIGITS_BYTES];
    struct bytes name = {0};
    if (key_size(scorer) > 0 && column_name(columns[count], row, &scorer->roles.label_markers,
                                            digits, &name) != CELL_PRESENT)
        *lacking = columns[count];
    memcpy(record, &(uint64_t){hash_bytes(name)}, key_size(scorer));
    return true;
}

static bool read_segment(struct scorer *scorer, const struct column *column, size_t row,
                         uint8_t *record, struct error *error) {
    uint64_t key = 0;
    bool ok = column->field.kind == KIND_NESTED
                  ? fail_usage(error, "--by: column \"%s\" is nested", column->field.name)
                  : segments_find(&scorer->segments, column, row, &key, error);
    memcpy(record + segment_offset(scorer), &key, sizeof(key));
    return ok;
}

bool evaluation_record(struct scorer *scorer, const struct batch *batch, struct buffer *records,
                       uint64_t *dropped_rows, struct error *error) {
    size_t count = info_count(scorer), size = evaluation_record_size(scorer);
    size_t margin_bytes = scorer->groups * sizeof(float),
           margins_offset = segment_offset(scorer) - margin_bytes;
    const struct column **columns = xcalloc(count + 1, sizeof(*columns));
    for (size_t i = 0; i < count + (key_size(scorer) > 0); i++)
        columns[i] = batch_column(
            batch, (i < count ? scorer->matching.info.items[i] : scorer->matching.group)->name);
    const char *by = json_get_text(scorer->spec, "by");
    const struct column *segments =
        by ? batch_verbatim(batch, reader_find(batch->reader, by)) : NULL;
    struct scores margins;
    bool ok = scorer_run(scorer, batch, batch->picks, SCORE_MARGIN, &margins, error);
    for (size_t i = 0; ok && i < batch->picks.count; i++) {
        uint8_t *record = buffer_reserve(records, size);
        const struct column *lacking = NULL;
        ok =
            read_record(scorer, columns, count, picked(batch->picks, i), record, &lacking, error) &&
            (lacking == NULL || scorer->roles.drop_bad_rows ||
             fail(error,
                  "column \"%s\": the value is missing or out of range; --drop-bad-rows drops "
                  "such rows",
                  lacking->field.name));
        ok = ok && (segments == NULL || lacking != NULL ||
                    read_segment(scorer, segments, picked(batch->picks, i), record, error));
        ok = ok || batch_fail_at(batch, picked(batch->picks, i), error);
        memcpy(record + margins_offset, margins.values + i * scorer->groups, margin_bytes);
        records->size += lacking == NULL ? size : 0;
        *dropped_rows += lacking != NULL;
    }
    free(columns);
    return ok;
}

static int compare_keys(const void *a, const void *b) {
    return memcmp(a, b, sizeof(uint64_t));
}

static struct row_info unpack(const struct scorer *scorer, struct buffer *records) {
    size_t size = evaluation_record_size(scorer), count = info_count(scorer);
    struct row_info info = {records->size / size, roles_count(&scorer->roles, ROLE_LABEL),
                            scorer->groups};
    float_array *arrays[] = {
        [ROLE_LABEL] = &info.labels, [ROLE_UPPER] = &info.uppers, [ROLE_WEIGHT] = &info.weights};
    if (key_size(scorer) > 0)
        qsort(records->data, info.rows, size, compare_keys);
    for (const uint8_t *record = records->data; record < records->data + records->size;
         record += size) {
        const float *values = (const float *)(record + key_size(scorer));
        for (size_t i = 0; i < count + scorer->groups; i++)
            array_push(i < count ? arrays[scorer->roles.info.items[i].role] : &info.margins,
                       values[i]);
        if (key_size(scorer) > 0 &&
            (record == records->data || compare_keys(record, record - size) != 0))
            array_push(&info.query_sizes, 0);
        if (key_size(scorer) > 0)
            info.query_sizes.items[info.query_sizes.count - 1]++;
    }
    return info;
}

/* An empty array leaves the choice to XGBoost. */
static json_t *usual_metrics(const struct scorer *scorer) {
    const char *objective = scorer->objective;
    if (json_object_get(scorer->spec, "metric") != NULL)
        return json_deep_copy(json_object_get(scorer->spec, "metric"));
    if (strcmp(objective, "binary:logistic") == 0)
        return json_pack("[ssss]", "logloss", "error", "auc", "aucpr");
    if (text_starts_with(objective, "binary:"))
        return json_pack("[ss]", "auc", "aucpr");
    if (text_starts_with(objective, "multi:"))
        return json_pack("[sss]", "mlogloss", "merror", "auc");
    if (text_starts_with(objective, "rank:"))
        return json_pack("[ss]", "ndcg", "ndcg@10");
    return strcmp(objective, "reg:squarederror") == 0 ? json_pack("[ss]", "rmse", "mae")
                                                      : json_array();
}

static json_t *wanted_metrics(const struct scorer *scorer) {
    json_t *names = usual_metrics(scorer);
    requirement_list requirements = {0};
    requirements_read(scorer->spec, &requirements, &(struct error){0});
    array_each (requirement, &requirements)
        if (!json_has_text(names, requirement->metric))
            json_array_append_new(names, json_string(requirement->metric));
    requirements_free(&requirements);
    return names;
}

/* XGBoost computes metrics only of a booster and a matrix. So it gets the model's first round, and
 * empty rows whose base margins make up the difference to the whole model on the real rows. */
static bool subtract_stand_in(const struct scorer *scorer, BoosterHandle stand_in,
                              struct row_info *info, struct error *error) {
    float *zeros = xcalloc(scorer->groups, sizeof(float));
    DMatrixHandle row = NULL;
    const float *own;
    size_t count;
    bool ok = xgb_empty_rows(1, scorer->schema.width, &row, error) &&
              xgb_ok(XGDMatrixSetInfoFromInterface(row, "base_margin",
                                                   xgb_array(zeros, "<f4", 1, scorer->groups).text),
                     error) &&
              xgb_margins(stand_in, row, &own, &count, error);
    for (size_t i = 0; ok && i < info->margins.count; i++)
        info->margins.items[i] -= own[i % count];
    if (row != NULL)
        XGDMatrixFree(row);
    free(zeros);
    return ok;
}

bool evaluation_check_memory(const struct scorer *scorer, uint64_t records_bytes,
                             struct error *error) {
    uint64_t rows = records_bytes / evaluation_record_size(scorer);
    uint64_t row_bytes = ROW_BYTES + (key_size(scorer) > 0 ? RANKED_ROW_BYTES : 0) +
                         sizeof(float) * (2 * info_count(scorer) + MARGIN_COPIES * scorer->groups);
    row_bytes += has_segments(scorer) ? evaluation_record_size(scorer) : 0;
    return memory_check(rows * row_bytes + scorer_scratch_bytes(scorer), error,
                        "evaluating %s rows with %s output%s each, which one worker does,",
                        format_count(rows).text, format_count(scorer->groups).text,
                        plural(scorer->groups));
}

/* Frees `rows` as soon as XGBoost has its copy. Takes `names`. */
static bool ask_xgboost(struct scorer *scorer, json_t *names, struct row_info *rows, json_t *out,
                        struct error *error) {
    struct row_info info = *rows;
    *rows = (struct row_info){0};
    struct metrics metrics = {names, info.label_count,
                              text_starts_with(scorer->objective, "multi:") ? scorer->groups : 0,
                              key_size(scorer) > 0};
    BoosterHandle first_round = NULL;
    DMatrixHandle matrix = NULL;
    json_t *results = json_object(), *value;
    bool ok = scorer->model->is_linear ||
              xgb_ok(XGBoosterSlice(scorer->model->booster, 0, 1, 1, &first_round), error);
    BoosterHandle stand_in = scorer->model->is_linear ? scorer->model->booster : first_round;
    ok = ok && subtract_stand_in(scorer, stand_in, &info, error) &&
         xgb_empty_rows(info.rows, scorer->schema.width, &matrix, error) &&
         row_info_attach(&info, strcmp(scorer->objective, "survival:aft") == 0, matrix, error);
    row_info_free(&info);
    ok = ok && metrics_configure(&metrics, stand_in, error) &&
         metrics_evaluate(&metrics, stand_in, matrix, "x", results, error);
    const char *name;
    json_object_foreach (results, name, value)
        json_object_set(out, name + strlen("x-"), value);
    if (matrix != NULL)
        XGDMatrixFree(matrix);
    if (first_round != NULL)
        XGBoosterFree(first_round);
    json_decref(results);
    json_decref(metrics.names);
    return ok;
}

static bool gives_probability(const struct scorer *scorer) {
    return strcmp(scorer->objective, "binary:logistic") == 0 && scorer->groups == 1;
}

bool evaluation_finish(struct scorer *scorer, struct buffer *records, json_t *out, json_t **curves,
                       struct error *error) {
    struct row_info rows = unpack(scorer, records);
    buffer_free(records);
    json_t *names = wanted_metrics(scorer), *xgboost_names = json_array(), *own = json_object(),
           *name;
    size_t index;
    bool ok = true;
    json_array_foreach (names, index, name) {
        const char *text = json_string_value(name);
        if (!binary_metric_is_known(text))
            json_array_append(xgboost_names, name);
        else if (ok && !gives_probability(scorer))
            ok = fail_usage(error, "%s needs a model of binary:logistic with one label", text);
        else
            ok = ok && binary_metric_evaluate(text, &rows, own, error);
    }
    if (curves != NULL)
        *curves = gives_probability(scorer) ? binary_curves(&rows) : NULL;
    if (ok && (json_array_size(xgboost_names) > 0 || json_array_size(names) == 0))
        ok = ask_xgboost(scorer, json_incref(xgboost_names), &rows, out, error);
    json_object_update_new(out, own);
    json_decref(xgboost_names);
    json_decref(names);
    row_info_free(&rows);
    return ok;
}
