/* The commands that cancel, pause and resume a job. */
#include "client/cli/cli.h"

#include <inttypes.h>

static bool run_cancel(struct cli *cli, struct error *error) {
    copse_job job = named_job(cli);
    if (!cli_connect(cli, error) ||
        !cli_check(cli, copse_job_cancel(cli->client, job, &cli->error), error))
        return false;
    copse_status end = copse_job_wait(cli->client, job, COPSE_FOREVER, NULL);
    const char *state = end == COPSE_CANCELLED ? "cancelled" : end == COPSE_OK ? "done" : "failed";
    if (cli->json)
        cli_print_json(json_pack("{sI ss}", "job", (json_int_t)job, "state", state));
    else
        printf(end == COPSE_CANCELLED ? "Job %" PRIu64 " is %s\n"
                                      : "Job %" PRIu64 " had ended already: %s\n",
               job, state);
    return true;
}

const struct command cancel_command = {
    "cancel", "Stop a job", (const struct flag *const[]){job_operand, connection_flags, NULL},
    run_cancel};

static bool run_pause(struct cli *cli, struct error *error) {
    copse_job job = named_job(cli);
    if (!cli_connect(cli, error) ||
        !cli_check(cli, copse_job_pause(cli->client, job, &cli->error), error))
        return false;
    if (cli->json)
        cli_print_json(json_pack("{sI sb}", "job", (json_int_t)job, "paused", true));
    else
        printf("Job %" PRIu64 " pauses at the end of its round. To go on: copse resume %" PRIu64
               "\n",
               job, job);
    return true;
}

const struct command pause_command = {
    "pause", "Have a job let go of its workers until it is resumed",
    (const struct flag *const[]){job_operand, connection_flags, NULL}, run_pause};

static bool run_resume(struct cli *cli, struct error *error) {
    copse_job job = named_job(cli);
    if (!cli_connect(cli, error) ||
        !cli_check(cli, copse_job_resume(cli->client, job, &cli->error), error))
        return false;
    if (cli->json)
        cli_print_json(json_pack("{sI sb}", "job", (json_int_t)job, "paused", false));
    else
        printf("Job %" PRIu64 " goes on\n", job);
    return true;
}

const struct command resume_command = {
    "resume", "Go on with a job that was paused",
    (const struct flag *const[]){job_operand, connection_flags, NULL}, run_resume};
