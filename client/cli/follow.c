/* Showing a job's events, and the commands that follow a job by its number. */
#include "client/cli/cli.h"

#include "client/cli/leaderboard.h"
#include "client/cli/outputs.h"
#include "client/cli/progress.h"
#include "common/files.h"

#include <inttypes.h>
#include <string.h>

/* How soon a signal is acted on. */
enum { WAKE_MS = 100 };
enum { LEADERS_SHOWN = 8 };

/* `*event` is NULL if none came in time. */
static bool next_event(struct cli *cli, copse_job job, uint32_t timeout_ms, json_t **event,
                       struct error *error) {
    copse_event given;
    copse_status status = copse_job_next_event(cli->client, job, timeout_ms, &given, &cli->error);
    *event = NULL;
    return status == COPSE_TIMEOUT ||
           (cli_check(cli, status, error) &&
            (*event = json_from_bytes(bytes_of_text(given.json), error)) != NULL);
}

static bool is_event(const json_t *event, const char *name) {
    return json_text_is(event, "event", name);
}

static bool is_last(const json_t *event) {
    return is_event(event, "done") || is_event(event, "failed");
}

/* On a terminal as a table that stays above the bar, and elsewhere as lines. */
static void show_trial(const json_t *trial, const struct leaderboard *board) {
    const char *state = json_get_text(trial, "state");
    char *table = NULL;
    size_t size;
    FILE *stream = open_memstream(&table, &size);
    if (stream != NULL) {
        leaderboard_print(board, LEADERS_SHOWN, stream);
        fclose(stream);
    }
    if (progress_set_board(table) ? strcmp(state, "failed") != 0 : strcmp(state, "running") == 0)
        return;
    struct buffer text = {0};
    trial_describe(&text, trial);
    const json_t *leader = json_array_get(board->trials, 0);
    if (json_object_get(leader, "score") != NULL)
        buffer_printf(&text, "; trial %" PRId64 " leads", json_get_int(leader, "trial", 0));
    print_inert(stderr, "%s", buffer_text(&text));
    buffer_free(&text);
}

/* `metrics` holds the latest round's, for the bar. */
static void show(const json_t *event, struct buffer *metrics) {
    if (is_event(event, "message") || is_event(event, "warning")) {
        progress_clear();
        print_inert(stderr, "%s%s", is_event(event, "warning") ? "warning: " : "",
                    json_get_text(event, "message"));
    } else if (is_event(event, "round") &&
               json_object_size(json_object_get(event, "metrics")) > 0) {
        metrics->size = 0;
        if (json_object_get(event, "trial") != NULL)
            buffer_printf(metrics, "trial %" PRId64 ": ", json_get_int(event, "trial", 0));
        metrics_describe(metrics, event);
    } else if (is_event(event, "phase") || is_event(event, "progress")) {
        const char *phase = json_get_text(event, "phase");
        if (is_event(event, "phase"))
            progress_clear();
        progress_show(&(struct progress_view){phase ? phase : "", json_get_text(event, "unit"),
                                              buffer_text(metrics), json_get_int(event, "done", 0),
                                              json_get_int(event, "total", 0),
                                              json_get_number(event, "seconds_left", -1)});
    }
}

static json_t *await_end(struct cli *cli, copse_job job, struct leaderboard *board,
                         struct error *error) {
    struct buffer metrics = {0};
    json_t *event = NULL;
    bool cancelled = false;
    while (next_event(cli, job, WAKE_MS, &event, error) && !is_last(event)) {
        leaderboard_take(board, event);
        if (is_event(event, "trial"))
            show_trial(event, board);
        else if (event != NULL)
            show(event, &metrics);
        if (event != NULL && cli->json)
            cli_print_json(json_incref(event));
        json_decref(event);
        if (cli_interrupted() && !cancelled)
            cancelled = copse_job_cancel(cli->client, job, NULL) == COPSE_OK;
    }
    progress_set_board(NULL);
    leaderboard_take(board, event);
    buffer_free(&metrics);
    return event;
}

const struct flag results_flags[] = {
    {"results", "FILE", "write all trials of a search to this .csv or .json file", OPTION_PATH},
    {0}};

bool check_results_path(const struct cli *cli, struct error *error) {
    const char *path = json_get_text(cli->flags, "results");
    return path == NULL || leaderboard_check_path(path, error);
}

/* A search that failed or was cancelled leaves the trials that it had. */
static bool save_results(const struct cli *cli, const struct leaderboard *board,
                         struct error *error) {
    const char *path = json_get_text(cli->flags, "results");
    if (path != NULL && board->trials == NULL)
        return fail(error, "--results: the job has no trials");
    return path == NULL || leaderboard_save(board, path, error);
}

bool follow_job(struct cli *cli, copse_job job, const char *model_path, struct error *error) {
    struct leaderboard board = {0};
    struct error trouble;
    json_t *last = await_end(cli, job, &board, error);
    bool has_side_files = save_results(cli, &board, &trouble);
    json_decref(board.trials);
    if (last == NULL)
        return false;
    has_side_files &= record_save(cli, job, &trouble);
    bool is_done = is_event(last, "done");
    if (!is_done && model_path != NULL)
        checkpoint_rescue(cli, job, model_path);
    /* "done" is printed only once the model is in its place. */
    bool ok = cli_check(cli, copse_job_wait(cli->client, job, 0, &cli->error), error) &&
              (model_path == NULL || model_deliver(cli, job, model_path, error));
    if (ok && !(ok = has_side_files))
        *error = trouble;
    cli->has_unmet_requirement = json_is_false(json_object_get(last, "passed"));
    cli->has_printed_end = cli->json && ok == is_done;
    if (cli->has_printed_end)
        cli_print_json(json_incref(last));
    else if (ok)
        summary_print(cli, last, model_path);
    json_decref(last);
    return ok;
}

const struct flag job_operand[] = {
    {"job", "JOB", "the job's number, as `copse jobs` shows it", OPTION_INTEGER,
     OPTION_REQUIRED | OPTION_OPERAND, NULL, 1, 1e15},
    {0},
};

copse_job named_job(const struct cli *cli) {
    return (copse_job)json_get_int(cli->flags, "job", 0);
}

static bool run_wait(struct cli *cli, struct error *error) {
    const char *model = json_get_text(cli->flags, "model");
    if (model != NULL && !file_check_replaceable(model, error))
        return fail_in(error, "--model");
    struct job_outputs outputs = {model, json_get_text(cli->flags, "results"),
                                  json_get_text(cli->flags, "record")};
    return check_results_path(cli, error) && check_record_path(cli, error) &&
           cli_connect(cli, error) && outputs_check_for_job(cli, &outputs, named_job(cli), error) &&
           follow_job(cli, named_job(cli), model, error);
}

static const struct flag wait_flags[] = {
    {"model", "OUT", "write the job's model to this file", OPTION_PATH}, {0}};
const struct command wait_command = {"wait", "Follow a job to its end, and exit as it does",
                                     (const struct flag *const[]){job_operand, wait_flags,
                                                                  results_flags, record_flags,
                                                                  connection_flags, NULL},
                                     run_wait};

static void print_log_line(const json_t *event) {
    struct buffer text = {0};
    const char *detail = json_get_text(event, is_event(event, "phase") ? "phase" : "message");
    buffer_printf(&text, "%9.2f s  %-8s %s", json_get_number(event, "seconds", 0),
                  json_get_text(event, "event"), detail ? detail : "");
    if (is_event(event, "round"))
        buffer_printf(&text, "%" PRId64 "  ", json_get_int(event, "round", 0));
    if (is_event(event, "trial"))
        trial_describe(&text, event);
    metrics_describe(&text, event);
    print_inert(stdout, "%s", buffer_text(&text));
    buffer_free(&text);
}

static bool run_logs(struct cli *cli, struct error *error) {
    json_t *job = cli_connect(cli, error) ? cli_job_view(cli, named_job(cli), "", error) : NULL;
    int64_t left = json_get_bool(cli->flags, "follow") ? INT64_MAX : json_get_int(job, "events", 0);
    bool ok = job != NULL;
    json_decref(job);
    for (json_t *event;
         ok && left > 0 && (ok = next_event(cli, named_job(cli), COPSE_FOREVER, &event, error));
         json_decref(event)) {
        if (is_event(event, "progress"))
            continue;
        left = is_last(event) ? 0 : left - 1;
        if (cli->json)
            cli_print_json(json_incref(event));
        else
            print_log_line(event);
        ok = output_flush(error);
    }
    return ok;
}

static const struct flag logs_flags[] = {
    {"follow", NULL, "go on until the job ends", OPTION_SWITCH, .letter = 'f'}, {0}};
const struct command logs_command = {
    "logs", "Print a job's events so far",
    (const struct flag *const[]){job_operand, logs_flags, connection_flags, NULL}, run_logs};
