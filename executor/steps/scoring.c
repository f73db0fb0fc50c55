#include "executor/steps/scoring.h"

#include "common/url.h"
#include "executor/boost/gpu.h"
#include "executor/table/spool.h"
#include "proto/job_options.h"
#include "proto/steps/score_report.h"

#include <sys/param.h>

const char *model_path(const json_t *spec, size_t index) {
    const json_t *models = json_object_get(spec, "model");
    return json_string_value(json_is_array(models) ? json_array_get(models, index) : models);
}

static bool is_prediction(const json_t *spec) {
    return json_get_text(spec, "out") != NULL;
}

static bool check_for_job(struct scorer *scorer, bool owns_folder, struct error *error) {
    if (is_prediction(scorer->spec))
        return prediction_check(scorer, owns_folder, error);
    return scorer->roles.group != NULL || !text_starts_with(scorer->objective, "rank:") ||
           fail_usage(error, "%s needs --group, the column of query ids", scorer->objective);
}

bool model_step(struct task *task, const struct model_arguments *arguments, struct error *error) {
    const char *path = model_path(task_spec(task), arguments->index);
    struct buffer fetched = {0};
    struct scorer scorer = {0};
    bool is_uploaded = arguments->uploaded.is_present;
    bool ok = is_uploaded || store_get(path, MODEL_BYTES_MAX, &fetched, error);
    struct bytes model = is_uploaded ? arguments->uploaded.bytes : buffer_bytes(&fetched);
    xgb_keep_warnings();
    ok = ok &&
         (scorer_open(&scorer, model, task_spec(task), error) ||
          fail_in(error, "--model %s", url_shown(path).text)) &&
         check_for_job(&scorer, arguments->owns_folder, error) &&
         (is_uploaded || task_attach_product(task, model, error));
    scorer_free(&scorer);
    buffer_free(&fetched);
    return ok;
}

bool scoring_open(struct scoring *scoring, struct task *task, const struct step_input *models,
                  size_t count, struct error *error) {
    *scoring = (struct scoring){
        task,
        {xcalloc(count, sizeof(struct scorer)), count, !is_prediction(task_spec(task))},
        .formats = json_object()};
    xgb_keep_warnings();
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = scorer_open(&scoring->scorers.items[i], models[i].bytes, task_spec(task), error);
    return ok && scorer_set_prepare(&scoring->scorers, error);
}

void scoring_close(struct scoring *scoring) {
    scorer_set_free(&scoring->scorers);
    json_decref(scoring->formats);
    json_decref(xgb_take_warnings());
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

/* The caller frees its members with score_report_free. */
static struct score_report report_of(const struct scoring *scoring) {
    struct score_report report = {scoring->rows,
                                  scoring->dropped_rows,
                                  .pieces = 1,
                                  .unseen = json_object(),
                                  .formats = json_incref(scoring->formats),
                                  .warnings = json_copy(scoring->scorers.options.warnings),
                                  .withdrawn = json_object()};
    for (size_t i = 0; i < scoring->scorers.count; i++) {
        json_object_update_missing(report.unseen, scoring->scorers.items[i].unseen);
        add_warnings(scoring, i, scoring->scorers.items[i].warnings, report.warnings);
        add_warnings(scoring, i, scoring->scorers.items[i].withdrawn, report.withdrawn);
    }
    return report;
}

struct share_scoring {
    const struct score_arguments *arguments;
    bool (*score)(struct scoring *scoring, struct error *error);
    struct score_report *reports; /* by piece */
    int gpus;                     /* that the pieces take in turn, or 0 */
};

static bool score_piece(void *context, struct piece *piece, struct error *error) {
    const struct share_scoring *share = context;
    struct scoring scoring;
    bool ok = scoring_open(&scoring, piece->pieces->task, share->arguments->models.items,
                           share->arguments->models.count, error);
    scoring.piece = piece;
    for (size_t i = 0; ok && share->gpus > 0 && i < scoring.scorers.count; i++)
        ok = scorer_use_gpu(&scoring.scorers.items[i], share->arguments->models.items[i].bytes,
                            (int)(piece->index % (size_t)share->gpus), error);
    ok = ok && share->score(&scoring, error);
    if (ok)
        share->reports[piece->index] = report_of(&scoring);
    scoring_close(&scoring);
    return ok;
}

/* The first scorers keep the models loaded between pieces, and show what each thread will need. */
static bool score_pieces(struct pieces *pieces, struct share_scoring *share, struct error *error) {
    struct scoring first;
    uint64_t thread_bytes = 0;
    bool ok = scoring_open(&first, pieces->task, share->arguments->models.items,
                           share->arguments->models.count, error);
    if (ok && spec_wants_gpus(task_spec(pieces->task)))
        ok = (gpu_check_xgboost(false, error) && cuda_count_gpus(&share->gpus, error)) ||
             fail_in(error, "-p device=cuda: worker %s", task_worker_name(pieces->task));
    for (size_t i = 0; ok && i < first.scorers.count; i++)
        thread_bytes += scorer_scratch_bytes(&first.scorers.items[i]);
    ok = ok && pieces_read(pieces, thread_bytes, score_piece, share, error);
    scoring_close(&first);
    return ok;
}

static bool write_section(void *task, struct bytes written, struct error *error) {
    enum { COPIED_BYTES = 4 << 20 };
    (void)error;
    task_write(task, &(uint64_t){written.size}, sizeof(uint64_t));
    for (size_t at = 0; at < written.size; at += COPIED_BYTES) {
        struct bytes stretch = {written.data + at, MIN(written.size - at, (size_t)COPIED_BYTES)};
        task_write(task, stretch.data, stretch.size);
        mapped_pages_release(stretch);
    }
    task_write(task, &(uint64_t){0}, -written.size % 8);
    return true;
}

bool score_share(struct task *task, const struct score_arguments *arguments,
                 bool (*score)(struct scoring *scoring, struct error *error), struct error *error) {
    struct pieces pieces;
    struct score_report total = score_report_empty();
    bool ok = pieces_open(&pieces, task, &arguments->share, false, error);
    struct share_scoring share = {arguments, score, xcalloc(pieces.count + 1, sizeof(total))};
    ok = ok && score_pieces(&pieces, &share, error) &&
         pieces_collect(&pieces, write_section, task, error);
    for (size_t i = 0; i < pieces.count; i++) {
        score_report_add(&total, &share.reports[i]);
        score_report_free(&share.reports[i]);
    }
    task_report(task, (struct step_report){STEP_PREDICT, &total});
    score_report_free(&total);
    free(share.reports);
    pieces_close(&pieces);
    return ok;
}

section_list sections_of(const struct step_input *results, size_t count) {
    section_list sections = {0};
    for (size_t i = 0; i < count; i++) {
        struct bytes result = results[i].bytes;
        for (size_t at = 0; at < result.size;) {
            uint64_t size = *(const uint64_t *)(result.data + at);
            array_push(&sections, (struct bytes){result.data + at + sizeof(size), size});
            at += sizeof(size) + size + -size % 8;
        }
    }
    return sections;
}
