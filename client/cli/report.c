/* A job's page of the dashboard, as one file. */
#include "client/cli/cli.h"

#include "client/cli/outputs.h"
#include "common/files.h"

#include <inttypes.h>

enum { REPORT_WAIT_MS = 60000 };

bool report_save(struct cli *cli, copse_job job, const char *path, struct error *error) {
    char view[48];
    const char *page;
    snprintf(view, sizeof(view), "jobs/%" PRIu64 "/report", job);
    if (!cli_check(cli, copse_cluster_view(cli->client, view, REPORT_WAIT_MS, &page, &cli->error),
                   error) ||
        !file_replace(path, bytes_of_text(page), error))
        return fail_in(error, "no report was written");
    print_inert(stderr, "The report on job %" PRIu64 " is in %s", job, path);
    return true;
}

static bool run_report(struct cli *cli, struct error *error) {
    json_int_t job = json_get_int(cli->flags, "job", 0);
    const char *out = json_get_text(cli->flags, "out");
    char *path = out ? xstrdup(out) : xasprintf("copse-job-%lld.html", job);
    bool ok =
        (file_check_replaceable(path, error) || fail_in(error, "--out")) &&
        cli_connect(cli, error) &&
        outputs_check_for_job(cli, &(struct job_outputs){.report = path, .report_flag = "out"},
                              (copse_job)job, error) &&
        report_save(cli, (copse_job)job, path, error);
    if (ok && cli->json)
        cli_print_json(json_pack("{sI so}", "job", job, "out", json_readable(bytes_of_text(path))));
    free(path);
    return ok;
}

static const struct flag report_flags[] = {
    {"out", "FILE", "the HTML file to write (default: copse-job-JOB.html)", OPTION_PATH}, {0}};
const struct command report_command = {
    "report", "Save a job's charts, timeline and log as one HTML file",
    (const struct flag *const[]){job_operand, report_flags, connection_flags, NULL}, run_report};
