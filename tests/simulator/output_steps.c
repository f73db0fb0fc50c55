/* The simulated steps that score rows and write files. */
#include "tests/simulator/steps.h"

#include <sys/param.h>

/* A step that the scheduler has cancelled is as good as killed, so it writes nothing. */
static struct output *output_of(const struct step_run *run) {
    struct run_facts facts;
    return graph_find_run(run->world->graph, run->id, &facts) ? &run->world->steps->output : NULL;
}

bool simulate_model(struct step_run *run) {
    const struct model_arguments *arguments = ARGUMENTS_OF(MODEL, run);
    const struct output *output = output_of(run);
    REQUIRE(run,
            output == NULL || !output->was_opened || arguments->owns_folder ||
                json_object_get(run->spec, "out") == NULL,
            "the job's own parts block its retry");
    if (optional_input(run, arguments->uploaded, TOKEN_MODEL) == NULL)
        send_note(run, (struct note){NOTE_PRODUCT},
                  token_new(run->world, TOKEN_MODEL, model_size(&run->world->steps->source, 100)));
    return true;
}

bool simulate_predict(struct step_run *run) {
    const struct score_arguments *arguments = run->call.record;
    for (size_t i = 0; i < arguments->models.count; i++)
        required_input(run, arguments->models.items[i], TOKEN_MODEL);
    struct stretch stretch = share_rows(run, &arguments->share, 0);
    uint64_t rows = stretch.end - stretch.first;
    struct token *scores = give_result(run, TOKEN_SCORES, rows * sizeof(float));
    array_push(&scores->stretches, stretch);
    scores->pieces = MIN(arguments->share.pieces, rows);
    send_note(run, (struct note){NOTE_PROGRESS, .progress = {rows * BYTES_PER_ROW}}, NULL);
    /* The largest report there is: each row has, in every column, a value new to the model. */
    json_t *unseen = object_of_columns(&run->world->steps->source, json_integer((json_int_t)rows));
    give_report(run,
                STEP_REPORT(PREDICT, .rows = rows, .pieces = scores->pieces, .unseen = unseen));
    json_decref(unseen);
    return true;
}

bool simulate_measure(struct step_run *run) {
    return simulate_predict(run);
}

/* `*next` is the first row that has not come yet. */
static void require_next_rows(const struct step_run *run, struct stretch stretch, uint64_t *next) {
    REQUIRE(run, stretch.first == *next, "rows are lost, doubled or out of order");
    *next = stretch.end;
}

static void require_all_scores(const struct step_run *run, const struct step_input *scores,
                               size_t count) {
    uint64_t next = 0;
    for (size_t i = 0; i < count; i++)
        require_next_rows(run, required_input(run, scores[i], TOKEN_SCORES)->stretches.items[0],
                          &next);
    REQUIRE(run, next == run->world->steps->source.rows[0], "the last rows are lost");
}

bool simulate_metrics(struct step_run *run) {
    const struct metrics_arguments *arguments = ARGUMENTS_OF(METRICS, run);
    require_all_scores(run, arguments->scores.items, arguments->scores.count);
    json_t *models = json_array();
    for (size_t i = 0; i < arguments->models.count; i++) {
        required_input(run, arguments->models.items[i], TOKEN_MODEL);
        json_array_append_new(models, json_pack("{s{sf}}", "metrics", "auc", 0.5));
    }
    json_t *details = json_pack("{so}", "models", models);
    give_report(run, STEP_REPORT(METRICS, details));
    json_decref(details);
    return true;
}

bool simulate_open_folder(struct step_run *run) {
    struct output *output = output_of(run);
    if (output == NULL)
        return true;
    REQUIRE(run, !output->was_opened || ARGUMENTS_OF(OPEN_FOLDER, run)->is_repeat,
            "the job's own mark blocks its retry");
    id_map_each (part, &output->parts, struct stretch)
        free(part);
    id_map_free(&output->parts);
    output->was_opened = true;
    output->is_sealed = false;
    return true;
}

static void write_parts(const struct step_run *run, const struct token *scores,
                        struct output *output) {
    REQUIRE(run, output->was_opened && !output->is_sealed, "the folder is not open");
    for (uint64_t piece = 0; piece < scores->pieces; piece++) {
        uint64_t name = ARGUMENTS_OF(WRITE, run)->first_piece + piece + 1;
        struct stretch part = stretch_part(scores->stretches.items[0], piece, scores->pieces);
        free(id_map_take(&output->parts, name));
        id_map_put(&output->parts, name, xmemdup(&part, sizeof(part)));
    }
}

bool simulate_write(struct step_run *run) {
    const struct write_arguments *arguments = ARGUMENTS_OF(WRITE, run);
    struct output *output = output_of(run);
    required_input(run, arguments->model, TOKEN_MODEL);
    if (output == NULL)
        return true;
    if (strchr(json_get_text(run->spec, "out"), '.') != NULL) {
        require_all_scores(run, arguments->scores.items, arguments->scores.count);
        output->has_file = true;
        return give_report(run, STEP_REPORT(WRITE, 1));
    }
    REQUIRE(run, arguments->scores.count == 1, "a folder's parts are written share by share");
    const struct token *scores = required_input(run, arguments->scores.items[0], TOKEN_SCORES);
    write_parts(run, scores, output);
    return give_report(run, STEP_REPORT(WRITE, scores->pieces));
}

bool simulate_seal_folder(struct step_run *run) {
    struct output *output = output_of(run);
    if (output == NULL)
        return true;
    REQUIRE(run, !output->is_sealed || ARGUMENTS_OF(SEAL_FOLDER, run)->is_repeat,
            "the job's own seal blocks its retry");
    uint64_t next = 0;
    for (uint64_t name = 1; name <= output->parts.count; name++) {
        const struct stretch *part = id_map_get(&output->parts, name);
        REQUIRE(run, part != NULL, "a part is missing");
        require_next_rows(run, *part, &next);
    }
    REQUIRE(run, next == run->world->steps->source.rows[0], "the last rows are lost");
    output->is_sealed = true;
    return true;
}

bool simulate_check_folder(struct step_run *run) {
    REQUIRE(run,
            run->world->steps->output.generated_files.count <=
                ARGUMENTS_OF(CHECK_FOLDER, run)->files,
            "the job's own files block its retry");
    return true;
}

bool simulate_generate(struct step_run *run) {
    const struct generate_arguments *arguments = ARGUMENTS_OF(GENERATE, run);
    struct output *output = output_of(run);
    REQUIRE(run, arguments->end <= arguments->files, "there are not so many files");
    for (uint64_t file = arguments->first; output != NULL && file < arguments->end; file++)
        if (id_map_get(&output->generated_files, file) == NULL)
            id_map_put(&output->generated_files, file, output);
    send_note(run, (struct note){NOTE_PROGRESS, .progress = {arguments->end - arguments->first}},
              NULL);
    return true;
}
