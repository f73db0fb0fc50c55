/* The commands that submit a job. Their flags are the job's options. */
#include "client/cli/cli.h"

#include "client/cli/outputs.h"
#include "common/files.h"
#include "common/url.h"
#include "proto/job_record.h"
#include "proto/job_spec.h"

#include <inttypes.h>
#include <string.h>

static const struct flag submitting_flags[] = {
    {"detach", NULL, "print the job's number and return, leaving it to run", OPTION_SWITCH},
    {"report", "FILE", "when the job ends, write its page of the dashboard to this HTML file",
     OPTION_PATH},
    {0},
};

struct job_line {
    struct cli *cli;
    struct job_flags options;
    copse_spec *spec;
    json_t *values;           /* the spec as typed, for checks before anything starts */
    const struct flag *model; /* the option that names the client's file, if the kind has one */
    bool is_dry_run;          /* its flags are those of the training that it stands for */
};

static bool take_flag(void *context, const struct flag *flag, const char *text,
                      struct error *error) {
    struct job_line *line = context;
    struct cli *cli = line->cli;
    if (flags_find(line->options.groups, flag->name, error) == NULL)
        return flag_set(flag, text, cli->flags, error);
    if (line->is_dry_run && strcmp(flag->name, "job-key") == 0)
        return true;
    return flag_set(flag, text, line->values, error) &&
           cli_check(cli, copse_spec_set(line->spec, flag->name, text, &cli->error), error);
}

static const struct flag *find_download(flag_groups groups) {
    for (; *groups != NULL; groups++)
        for (const struct flag *flag = *groups; flag->name != NULL; flag++)
            if (flag->type == OPTION_DOWNLOAD)
                return flag;
    return NULL;
}

static const char *local_model_path(const struct job_line *line) {
    const char *path = line->model ? json_get_text(line->values, line->model->name) : NULL;
    return path != NULL && !path_is_url(path) ? path : NULL;
}

static struct job_outputs outputs_of(const struct job_line *line) {
    return (struct job_outputs){.model = local_model_path(line),
                                .results = json_get_text(line->cli->flags, "results"),
                                .record = json_get_text(line->cli->flags, "record"),
                                .report = json_get_text(line->cli->flags, "report"),
                                .report_flag = "report"};
}

static bool check_local_count(const struct job_line *line, const char *option,
                              struct error *error) {
    int64_t count = json_get_int(line->values, option, 0);
    return count <= json_get_int(line->cli->flags, "local", 1) ||
           fail_usage(error,
                      "--%s %" PRId64 " is more than the private cluster has: add --local %" PRId64
                      ", or name a --scheduler",
                      option, count, count);
}

static bool check_line(const struct job_line *line, struct error *error) {
    const struct cli *cli = line->cli;
    bool is_private = !cli_names_scheduler(cli);
    const char *report = json_get_text(cli->flags, "report");
    if (report != NULL && json_get_bool(cli->flags, "detach"))
        return fail_usage(
            error, "--report waits for the job's end: after --detach, use `copse report JOB`");
    if (report != NULL && !file_check_replaceable(report, error))
        return fail_in(error, "--report");
    const char *side_file = json_object_get(cli->flags, "results") ? "results" : "record";
    if (json_object_get(cli->flags, side_file) != NULL && json_get_bool(cli->flags, "detach"))
        return fail_usage(error,
                          "--%s waits for the job's end: after --detach, give it to `copse wait`",
                          side_file);
    bool has_dataset =
        spec_dataset(line->values) != NULL || json_object_get(line->values, "name") != NULL;
    if (is_private && has_dataset)
        return fail_usage(error, "a dataset needs --scheduler or $COPSE_SCHEDULER: a private "
                                 "cluster ends with the command");
    struct job_outputs outputs = outputs_of(line);
    if (!check_results_path(cli, error) || !check_record_path(cli, error) ||
        !outputs_check(&outputs, line->values, error))
        return false;
    if (json_get_bool(cli->flags, "detach"))
        return !is_private ||
               fail_usage(error,
                          "--detach needs --scheduler: a private cluster ends with the command");
    /* Scores alone may be what is wanted, and `copse wait` can still collect from a dataset's
     * cluster. */
    bool needs_model = !has_dataset && json_object_get(line->values, "folds") == NULL;
    if (line->model != NULL && needs_model &&
        json_object_get(line->values, line->model->name) == NULL)
        return fail_usage(error, "--%s is required: %s", line->model->name, line->model->help);
    if (is_private && !line->is_dry_run &&
        !(check_local_count(line, "workers", error) && check_local_count(line, "parallel", error)))
        return false;
    const char *path = local_model_path(line);
    return path == NULL || file_check_replaceable(path, error) ||
           fail_in(error, "--%s", line->model->name);
}

/* libcopse has that event at hand, before any from the scheduler. */
static bool say_if_attached(const struct job_line *line, copse_job job) {
    copse_event first;
    if (json_object_get(line->values, "job-key") == NULL ||
        copse_job_next_event(line->cli->client, job, 0, &first, NULL) != COPSE_OK)
        return false;
    json_t *event = json_from_bytes(bytes_of_text(first.json), &(struct error){0});
    bool is_attached = json_get_bool(event, "attached");
    if (is_attached)
        print_inert(stderr, "%s", json_get_text(event, "message"));
    json_decref(event);
    return is_attached;
}

static void announce_detached(const struct job_line *line, copse_job job) {
    json_t *attached = say_if_attached(line, job) ? json_true() : NULL;
    if (line->cli->json)
        cli_print_json(json_pack("{ss sI so*}", "event", "submitted", "job", (json_int_t)job,
                                 "attached", attached));
    else
        printf("%" PRIu64 "\n", job);
    const char *path = local_model_path(line);
    print_inert(stderr, "Job %" PRIu64 " is submitted. To follow it%s: copse wait %" PRIu64 "%s%s",
                job, path ? " and collect its model" : "", job, path ? " --model " : "",
                path ? path : "");
}

/* A job that failed gets its report too, and its failure is the one to tell of. */
static bool follow_and_report(const struct job_line *line, copse_job job, struct error *error) {
    const char *report = json_get_text(line->cli->flags, "report");
    struct error lesser;
    /* It is read first, since --record may replace it. */
    const char *repeated = json_get_text(line->values, "from-record");
    json_t *earlier = repeated ? job_record_read(repeated, &lesser) : NULL;
    bool ok = follow_job(line->cli, job, line->is_dry_run ? NULL : local_model_path(line), error);
    if (ok && earlier != NULL && !line->is_dry_run)
        record_compare_model(line->cli, job, earlier);
    json_decref(earlier);
    return (report == NULL || report_save(line->cli, job, report, ok ? error : &lesser)) && ok;
}

/* Only the scheduler knows which files a dataset was loaded from. */
static bool check_dataset_spared(const struct job_line *line, copse_job job, struct error *error) {
    struct job_outputs outputs = outputs_of(line);
    if (spec_dataset(line->values) == NULL ||
        outputs_check_for_job(line->cli, &outputs, job, error))
        return true;
    if (error->code == ERROR_USAGE)
        copse_job_cancel(line->cli->client, job, NULL);
    return false;
}

static void fit_to_private_cluster(const struct job_line *line) {
    json_t *flags = line->cli->flags;
    /* No new worker will come to a private cluster that has lost all of its own. */
    copse_spec_set(line->spec, "wait", "0", NULL);
    if (line->is_dry_run)
        return;
    if (spec_wants_gpus(line->values)) {
        if (json_object_get(flags, "gpus") == NULL)
            json_object_set_new(flags, "gpus", json_pack("[s]", "0"));
    } else if (json_object_get(line->values, "workers") == NULL) {
        char *count = xasprintf("%" PRId64, json_get_int(flags, "local", 1));
        copse_spec_set(line->spec, "workers", count, NULL);
        free(count);
    }
}

static bool submit(struct job_line *line, struct error *error) {
    struct cli *cli = line->cli;
    copse_job job;
    if (!cli_names_scheduler(cli))
        fit_to_private_cluster(line);
    cli_catch_signals();
    if (!cli_connect_or_start(cli, error))
        return false;
    if (!cli_check(cli, copse_job_submit(cli->client, line->spec, &job, &cli->error), error) ||
        !check_dataset_spared(line, job, error))
        return false;
    if (!json_get_bool(cli->flags, "detach"))
        return follow_and_report(line, job, error);
    announce_detached(line, job);
    return true;
}

bool job_command_run(struct cli *cli, const struct job_schema *schema, char **arguments,
                     struct error *error) {
    const struct flag *const own[] = {submitting_flags,
                                      record_flags,
                                      connection_flags,
                                      local_cluster_flags,
                                      strcmp(schema->kind, "tune") == 0 ? results_flags : NULL,
                                      NULL};
    struct job_line line = {cli, job_flags_of(schema), .model = find_download(schema->groups),
                            .is_dry_run = strcmp(schema->kind, "check") == 0};
    struct job_flags all = line.options;
    memcpy(all.groups + all.count, own, sizeof(own));
    if (flags_want_help(arguments)) {
        char *usage = xasprintf("copse %s", schema->kind);
        flags_print_help(usage, schema->summary, all.groups);
        free(usage);
        return true;
    }
    line.values = json_object();
    bool ok = cli_check(cli, copse_spec_new(schema->kind, &line.spec, &cli->error), error) &&
              flags_read(all.groups, arguments, take_flag, &line, error) &&
              flags_complete(own, cli->flags, error) && spec_take_record(line.values, error) &&
              job_spec_complete(schema, line.values, error) && check_line(&line, error) &&
              submit(&line, error);
    copse_spec_free(line.spec);
    json_decref(line.values);
    return ok;
}
