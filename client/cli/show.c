/* A job's record: finding it, showing it and saving it. */
#include "client/cli/cli.h"

#include "client/cli/leaderboard.h"
#include "client/cli/outputs.h"
#include "common/files.h"
#include "common/sha256.h"

#include <inttypes.h>

enum { INPUTS_SHOWN = 10, TRIALS_SHOWN = 10 };

const struct flag record_flags[] = {
    {"record", "FILE", "write the job's record to this JSON file", OPTION_PATH}, {0}};

bool check_record_path(const struct cli *cli, struct error *error) {
    const char *path = json_get_text(cli->flags, "record");
    return path == NULL || file_check_replaceable(path, error) || fail_in(error, "--record");
}

static bool write_record(const json_t *record, const char *path, struct error *error) {
    char *text = json_dumps(record, JSON_INDENT(2)), *lines = xasprintf("%s\n", text);
    bool ok = file_replace(path, bytes_of_text(lines), error);
    free(text);
    free(lines);
    return ok;
}

bool record_save(struct cli *cli, copse_job job, struct error *error) {
    const char *path = json_get_text(cli->flags, "record");
    json_t *record = path ? cli_job_view(cli, job, "/record", error) : NULL;
    bool ok = path == NULL || (record != NULL && write_record(record, path, error)) ||
              fail_in(error, "--record");
    json_decref(record);
    return ok;
}

static bool differ_in(const json_t *a, const json_t *b, const char *member) {
    return !json_equal(json_object_get(a, member), json_object_get(b, member));
}

static void say_how_models_compare(const json_t *earlier, const json_t *record) {
    const json_t *was = json_object_get(earlier, "model"), *is = json_object_get(record, "model");
    int64_t job = json_get_int(earlier, "job", 0);
    if (json_equal(was, is))
        print_inert(stderr, "The model is that of job %" PRId64 ", byte for byte", job);
    else if (differ_in(was, is, "format"))
        print_inert(stderr,
                    "Job %" PRId64 " made a .%s file, so the models' bytes cannot be compared", job,
                    text_or_blank(was, "format"));
    else
        print_inert(stderr, "warning: the model differs from that of job %" PRId64 "%s", job,
                    differ_in(earlier, record, "recipe") ? ", which had other options"
                    : differ_in(earlier, record, "versions")
                        ? ", which had other versions of Copse or XGBoost"
                        : ", though its options and inputs are the same");
}

void record_compare_model(struct cli *cli, copse_job job, const json_t *earlier) {
    json_t *record = cli_job_view(cli, job, "/record", &(struct error){0});
    if (json_object_get(earlier, "model") != NULL && json_object_get(record, "model") != NULL)
        say_how_models_compare(earlier, record);
    json_decref(record);
}

static void print_line(const char *title, struct buffer *text) {
    if (text->size > 0)
        print_inert(stdout, "  %-10s %s", title, buffer_text(text));
    text->size = 0;
}

static void print_member(const char *title, const json_t *object, const char *member) {
    if (json_get_text(object, member) != NULL)
        print_inert(stdout, "  %-10s %s", title, json_get_text(object, member));
}

static void append_count(struct buffer *out, int64_t count, const char *one, const char *many) {
    if (count > 0)
        buffer_printf(out, "%s%s %s", out->size > 0 ? ", " : "", format_count(count).text,
                      count == 1 ? one : many);
}

static void print_origin(const json_t *record, struct buffer *text) {
    const json_t *versions = json_object_get(record, "versions");
    const char *host = json_get_text(record, "host");
    print_member("message", record, "message");
    buffer_printf(text, "%s%s%s", text_or_blank(record, "user"), host ? " on " : "",
                  host ? host : "");
    print_line("user", text);
    print_member("submitted", record, "submitted");
    buffer_printf(text, "%s", format_duration(json_get_number(record, "seconds", 0)).text);
    print_line("time", text);
    tags_describe(text, record);
    print_line("tags", text);
    print_member("key", record, "key");
    if (json_get_text(versions, "copse") != NULL)
        buffer_printf(text, "Copse %s", json_get_text(versions, "copse"));
    if (json_get_text(versions, "xgboost") != NULL)
        buffer_printf(text, ", XGBoost %s", json_get_text(versions, "xgboost"));
    print_line("versions", text);
}

static void print_outcome(const json_t *record, struct buffer *text) {
    append_count(text, (int64_t)json_array_size(json_object_get(record, "workers")), "worker",
                 "workers");
    append_count(text, json_get_int(record, "attempts", 0), "attempt", "attempts");
    append_count(text, json_get_int(record, "recoveries", 0), "recovery", "recoveries");
    append_count(text, json_get_int(record, "handovers", 0), "handover", "handovers");
    print_line("ran on", text);
    append_count(text, json_get_int(record, "rows", 0), "row", "rows");
    append_count(text, json_get_int(record, "features", 0), "feature", "features");
    append_count(text, json_get_int(record, "rounds", 0), "round", "rounds");
    if (json_get_bool(record, "stopped_early"))
        buffer_printf(text, ", stopped early");
    append_count(text, json_get_int(record, "trial_count", 0), "trial", "trials");
    print_line("trained", text);
    metrics_describe(text, record);
    print_line("metrics", text);
    print_member("sha256", json_object_get(record, "model"), "sha256");
}

static void print_options(const json_t *options, struct buffer *text) {
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)options, name, value) {
        buffer_printf(text, "%s%s=", text->size > 0 ? " " : "", name);
        json_write(text, value);
    }
    print_line("options", text);
}

static void print_inputs(const json_t *inputs, struct buffer *text) {
    size_t count = json_array_size(inputs);
    for (size_t i = 0; i < count && i < INPUTS_SHOWN; i++) {
        const json_t *input = json_array_get(inputs, i);
        const char *version = json_get_text(input, "version");
        buffer_printf(text, "%s, %s%s%s", json_get_text(input, "path"),
                      format_bytes(json_get_int(input, "bytes", 0)).text, version ? ", " : "",
                      version ? version : "");
        print_line(i == 0 ? "inputs" : "", text);
    }
    if (count > INPUTS_SHOWN)
        buffer_printf(text, "and %s more; --record writes them all",
                      format_count(count - INPUTS_SHOWN).text);
    print_line("", text);
}

static void print_record(const json_t *record) {
    struct buffer text = {0};
    struct leaderboard board = {json_object_get(record, "trials")};
    print_inert(stdout, "Job %" PRId64 ": %s, %s", json_get_int(record, "job", 0),
                json_get_text(record, "kind"), json_get_text(record, "state"));
    print_origin(record, &text);
    print_outcome(record, &text);
    print_options(json_object_get(record, "options"), &text);
    print_inputs(json_object_get(record, "inputs"), &text);
    print_member("command", record, "command");
    if (board.trials != NULL)
        leaderboard_print(&board, TRIALS_SHOWN, stdout);
    if (json_array_size(board.trials) > TRIALS_SHOWN)
        printf("  and %zu more; --record writes them all\n",
               json_array_size(board.trials) - TRIALS_SHOWN);
    buffer_free(&text);
}

/* `*job` stays as it is if none has that text. */
static bool search(struct cli *cli, const char *member, const char *text, copse_job *job,
                   struct error *error) {
    json_t *list = jobs_find_latest(cli, member, text, error),
           *jobs = json_object_get(list, "jobs");
    size_t count = json_array_size(jobs);
    if (count > 0)
        *job = (copse_job)json_get_int(json_array_get(jobs, count - 1), "job", 0);
    if (count > 1)
        fprintf(stderr, "This is the latest of several such jobs; the one before is %" PRId64 ".\n",
                json_get_int(json_array_get(jobs, count - 2), "job", 0));
    json_decref(list);
    return list != NULL;
}

static bool search_by_file(struct cli *cli, const char *path, copse_job *job, struct error *error) {
    struct buffer model = {0};
    bool ok = file_read(path, SIZE_MAX, &model, error);
    struct sha256_text hash = sha256_of(buffer_bytes(&model));
    buffer_free(&model);
    return ok && search(cli, "model_sha256", hash.text, job, error) &&
           (*job != 0 ||
            fail(error, "no job that the scheduler remembers made %s, whose SHA-256 is %s", path,
                 hash.text));
}

static bool find_job(struct cli *cli, const char *name, copse_job *job, struct error *error) {
    struct stat status;
    int64_t number;
    if (text_to_integer(name, &number) && number > 0) {
        json_t *details = cli_job_view(cli, (copse_job)number, "", error);
        *job = (copse_job)json_get_int(details, "job", 0);
        json_decref(details);
        /* A key may be a number too, such as a date. */
        return *job != 0 || (search(cli, "key", name, job, &(struct error){0}) && *job != 0);
    }
    if (stat(name, &status) == 0 && S_ISREG(status.st_mode))
        return search_by_file(cli, name, job, error);
    return search(cli, "key", name, job, error) &&
           (*job != 0 || search(cli, "model_sha256", name, job, error)) &&
           (*job != 0 || fail(error,
                              "\"%s\" is no file, and no job that the scheduler remembers has "
                              "it as its --job-key or its model's SHA-256",
                              name));
}

static bool run_show(struct cli *cli, struct error *error) {
    const char *name = json_get_text(cli->flags, "job"),
               *path = json_get_text(cli->flags, "record");
    copse_job job = 0;
    if (path != NULL && paths_name_one_file(name, path))
        return fail_usage(error, "--record %s would replace the model", path);
    bool ok = check_record_path(cli, error) && cli_connect(cli, error) &&
              find_job(cli, name, &job, error) &&
              outputs_check_for_job(cli, &(struct job_outputs){.record = path}, job, error);
    json_t *record = ok ? cli_job_view(cli, job, "/record", error) : NULL;
    ok = record != NULL &&
         (path == NULL || write_record(record, path, error) || fail_in(error, "--record"));
    if (ok && cli->json)
        cli_print_json(json_incref(record));
    else if (ok)
        print_record(record);
    json_decref(record);
    return ok;
}

static const struct flag show_flags[] = {
    {"job", "JOB", "the job's number or --job-key, or its model's file or SHA-256", OPTION_TEXT,
     OPTION_REQUIRED | OPTION_OPERAND},
    {0},
};
const struct command show_command = {
    "show", "Show who ran a job, on what, and what came of it",
    (const struct flag *const[]){show_flags, record_flags, connection_flags, NULL}, run_show};
