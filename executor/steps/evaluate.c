/* Evaluating models. A section of a measure step's result is a run of blocks, each a header and
 * then one model's records of one batch. */
#include "common/url.h"
#include "executor/score/evaluation.h"
#include "executor/steps/scoring.h"

struct block_header {
    uint64_t model, size;
};

static bool measure_batch(void *context, const struct batch *batch, struct error *error) {
    struct scoring *scoring = context;
    struct buffer records = {0};
    uint64_t dropped = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < scoring->scorers.count; i++) {
        records.size = dropped = 0;
        ok = evaluation_record(&scoring->scorers.items[i], batch, &records, &dropped, error);
        piece_write(scoring->piece, &(struct block_header){i, records.size},
                    sizeof(struct block_header));
        piece_write(scoring->piece, records.data, records.size);
    }
    scoring->rows += batch->picks.count - dropped;
    scoring->dropped_rows += dropped;
    buffer_free(&records);
    return ok;
}

static bool partition_done(void *scoring, struct reader *reader, struct error *error) {
    (void)error;
    ((struct scoring *)scoring)->dropped_rows += reader->dropped_rows;
    return true;
}

static bool measure_piece(struct scoring *scoring, struct error *error) {
    return piece_scan(scoring->piece, 0, &scoring->scorers.options,
                      &(struct scan_visitor){measure_batch, partition_done, scoring}, error);
}

bool measure_step(struct task *task, const struct score_arguments *arguments, struct error *error) {
    return score_share(task, arguments, measure_piece, error);
}

/* Returns the size of the model's records, and appends them to `records` unless that is NULL. */
static uint64_t collect(struct bytes result, size_t model, struct buffer *records) {
    struct block_header header;
    uint64_t size = 0;
    for (size_t at = 0; at < result.size; at += sizeof(header) + header.size) {
        memcpy(&header, result.data + at, sizeof(header));
        if (header.model != model)
            continue;
        size += header.size;
        if (records != NULL)
            buffer_append(records, result.data + at + sizeof(header), header.size);
    }
    return size;
}

static bool evaluate_model(struct scorer *scorer, size_t model, const section_list *sections,
                           json_t *metrics, struct error *error) {
    uint64_t size = 0;
    array_each (section, sections)
        size += collect(*section, model, NULL);
    if (!evaluation_check_memory(scorer, size, error))
        return false;
    struct buffer records = {0};
    array_each (section, sections)
        collect(*section, model, &records);
    bool ok = evaluation_finish(scorer, &records, metrics, error);
    buffer_free(&records);
    return ok;
}

bool metrics_step(struct task *task, const struct metrics_arguments *arguments,
                  struct error *error) {
    struct scoring scoring;
    json_t *models = json_array();
    section_list sections = sections_of(arguments->scores.items, arguments->scores.count);
    bool ok = scoring_open(&scoring, task, arguments->models.items, arguments->models.count, error);
    for (size_t i = 0; ok && i < scoring.scorers.count; i++) {
        struct shown_url name = url_shown(model_path(task_spec(task), i));
        json_t *metrics = json_object();
        ok = evaluate_model(&scoring.scorers.items[i], i, &sections, metrics, error) ||
             fail_in(error, "--model %s", name.text);
        json_array_append_new(models,
                              json_pack("{ss ss so}", "model", name.text, "objective",
                                        scoring.scorers.items[i].objective, "metrics", metrics));
    }
    task_report(task, STEP_REPORT(METRICS, models));
    json_decref(models);
    array_free(&sections);
    scoring_close(&scoring);
    return ok;
}
