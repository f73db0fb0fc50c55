/* Fetching models, and evaluating them. A "measure" result is a run of blocks, each a header and
 * then one model's records of one batch. */
#include "common/url.h"
#include "executor/score/evaluation.h"
#include "executor/steps/scoring.h"

struct block_header {
    uint64_t model, size;
};

static const char *model_path(const json_t *spec, size_t index) {
    const json_t *models = json_object_get(spec, "model");
    return json_string_value(json_is_array(models) ? json_array_get(models, index) : models);
}

static bool check_for_job(struct scorer *scorer, struct error *error) {
    if (json_get_text(scorer->spec, "out") != NULL)
        return prediction_check(scorer, error);
    return scorer->roles.group != NULL || !text_starts_with(scorer->objective, "rank:") ||
           fail_usage(error, "%s needs --group, the column of query ids", scorer->objective);
}

bool model_task(struct task *task, struct error *error) {
    const char *path = model_path(task_spec(task), json_get_int(task_arguments(task), "index", 0));
    struct buffer fetched = {0};
    struct scorer scorer = {0};
    bool is_uploaded = task_input_count(task) > 0;
    bool ok = is_uploaded || store_get(path, MODEL_BYTES_MAX, &fetched, error);
    struct bytes model = is_uploaded ? task_input(task, 0) : buffer_bytes(&fetched);
    xgb_keep_warnings();
    ok = ok &&
         (scorer_open(&scorer, model, task_spec(task), error) ||
          fail_in(error, "--model %s", url_shown(path).text)) &&
         check_for_job(&scorer, error);
    if (ok)
        task_write(task, model.data, model.size);
    scorer_free(&scorer);
    buffer_free(&fetched);
    return ok;
}

bool scoring_open(struct scoring *scoring, struct task *task, bool wants_labels,
                  struct error *error) {
    size_t count = wants_labels ? json_array_size(json_object_get(task_spec(task), "model")) : 1;
    *scoring = (struct scoring){task, {xcalloc(count, sizeof(struct scorer)), count, wants_labels}};
    xgb_keep_warnings();
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = scorer_open(&scoring->scorers.items[i], task_input(task, i), task_spec(task), error);
    return ok && scorer_set_prepare(&scoring->scorers, error);
}

void scoring_tell_progress(struct scoring *scoring, const struct reader *reader) {
    scoring->dropped_rows += reader->dropped_rows;
    task_note(
        scoring->task,
        json_pack("{sI}", "bytes", (json_int_t)(reader->partition.end - reader->partition.begin)));
}

/* Among several models, a warning names the one that it is about. */
static void add_warnings(const struct scoring *scoring, size_t model, json_t *own, json_t *all) {
    const char *text;
    json_t *value;
    json_object_foreach (own, text, value) {
        char *named =
            xasprintf("%s: %s", url_shown(model_path(task_spec(scoring->task), model)).text, text);
        json_object_set(all, scoring->scorers.count > 1 ? named : text, value);
        free(named);
    }
}

bool scoring_scan(struct scoring *scoring, const struct scan_visitor *visitor, json_t *report,
                  struct error *error) {
    json_t *sources = task_share(scoring->task, scoring->scorers.count, error);
    const struct read_options *options = &scoring->scorers.options;
    bool ok = sources != NULL && scan_share(json_array_get(sources, 0), options, visitor, error);
    json_t *unseen = json_object(), *warnings = json_copy(options->warnings),
           *withdrawn = json_object();
    for (size_t i = 0; i < scoring->scorers.count; i++) {
        json_object_update_missing(unseen, scoring->scorers.items[i].unseen);
        add_warnings(scoring, i, scoring->scorers.items[i].warnings, warnings);
        add_warnings(scoring, i, scoring->scorers.items[i].withdrawn, withdrawn);
    }
    json_object_update_new(report,
                           json_pack("{sI sI so so so}", "rows", (json_int_t)scoring->rows,
                                     "dropped_rows", (json_int_t)scoring->dropped_rows, "unseen",
                                     unseen, "warnings", warnings, "withdrawn", withdrawn));
    task_report(scoring->task, report);
    json_decref(sources);
    return ok;
}

void scoring_close(struct scoring *scoring) {
    scorer_set_free(&scoring->scorers);
    json_decref(xgb_take_warnings());
}

static bool measure_batch(void *context, const struct batch *batch, struct error *error) {
    struct scoring *scoring = context;
    struct buffer records = {0};
    uint64_t dropped = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < scoring->scorers.count; i++) {
        records.size = dropped = 0;
        ok = evaluation_record(&scoring->scorers.items[i], batch, &records, &dropped, error);
        task_write(scoring->task, &(struct block_header){i, records.size},
                   sizeof(struct block_header));
        task_write(scoring->task, records.data, records.size);
    }
    scoring->rows += batch->picks.count - dropped;
    scoring->dropped_rows += dropped;
    buffer_free(&records);
    return ok;
}

static bool partition_done(void *scoring, struct reader *reader, struct error *error) {
    (void)error;
    scoring_tell_progress(scoring, reader);
    return true;
}

bool measure_task(struct task *task, struct error *error) {
    struct scoring scoring;
    bool ok =
        scoring_open(&scoring, task, true, error) &&
        scoring_scan(&scoring, &(struct scan_visitor){measure_batch, partition_done, &scoring},
                     json_object(), error);
    scoring_close(&scoring);
    return ok;
}

static void collect(struct bytes result, size_t model, struct buffer *records) {
    struct block_header header;
    for (size_t at = 0; at < result.size; at += sizeof(header) + header.size) {
        memcpy(&header, result.data + at, sizeof(header));
        if (header.model == model)
            buffer_append(records, result.data + at + sizeof(header), header.size);
    }
}

bool metrics_task(struct task *task, struct error *error) {
    struct scoring scoring;
    json_t *models = json_array();
    bool ok = scoring_open(&scoring, task, true, error);
    for (size_t i = 0; ok && i < scoring.scorers.count; i++) {
        struct shown_url name = url_shown(model_path(task_spec(task), i));
        struct buffer records = {0};
        for (size_t input = scoring.scorers.count; input < task_input_count(task); input++)
            collect(task_input(task, input), i, &records);
        json_t *metrics = json_object();
        ok = evaluation_finish(&scoring.scorers.items[i], &records, metrics, error) ||
             fail_in(error, "--model %s", name.text);
        json_array_append_new(models,
                              json_pack("{ss ss so}", "model", name.text, "objective",
                                        scoring.scorers.items[i].objective, "metrics", metrics));
        buffer_free(&records);
    }
    json_t *only =
        json_array_size(models) == 1 ? json_object_get(json_array_get(models, 0), "metrics") : NULL;
    task_report(task, json_pack("{so sO*}", "models", models, "metrics", only));
    scoring_close(&scoring);
    return ok;
}
