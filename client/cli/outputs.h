/* The files that `copse` itself writes for a job. */
#pragma once

#include "client/cli/cli.h"

/* Any may be NULL. */
struct job_outputs {
    const char *model, *results, *record, *report;
    const char *report_flag;
};

/* Fails if they would replace each other, or something that a job with this spec reads. */
bool outputs_check(const struct job_outputs *outputs, const json_t *spec, struct error *error);
/* The same for a job that has been submitted, and for the dataset that it uses. */
bool outputs_check_for_job(struct cli *cli, const struct job_outputs *outputs, copse_job job,
                           struct error *error);

/* If the model cannot be written to `path`, the error says how it can still be had. */
bool model_deliver(struct cli *cli, copse_job job, const char *path, struct error *error);
/* Saves what a job that did not finish has left, if anything, and says where. */
void checkpoint_rescue(struct cli *cli, copse_job job, const char *model_path);
