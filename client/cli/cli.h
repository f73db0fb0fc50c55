/* The `copse` program. It reaches the cluster through copse.h alone. */
#pragma once

#include "client/cli/local_cluster.h"
#include "common/alloc.h"
#include "common/flags.h"
#include "common/output.h"
#include "common/text.h"

#include <copse.h>

/* One run of the program. */
struct cli {
    const char *command;
    json_t *flags; /* all but a job's options */
    bool json;
    bool has_printed_end;       /* a job's last event */
    bool has_unmet_requirement; /* of an evaluation that is done */
    copse_client *client;
    struct local_cluster local;
    copse_error error; /* of the latest call to libcopse */
};

struct command {
    const char *name, *summary;
    flag_groups groups;
    bool (*run)(struct cli *cli, struct error *error);
};

/* session.c */
extern const struct flag connection_flags[], local_cluster_flags[];
/* Turns the status of a call that was given `&cli->error` into the usual form. */
bool cli_check(const struct cli *cli, copse_status status, struct error *error);
/* Connects to the scheduler that is named, or else to the default one. */
bool cli_connect(struct cli *cli, struct error *error);
bool cli_names_scheduler(const struct cli *cli);
/* Connects to the scheduler that is named, or else starts a private cluster; says which. */
bool cli_connect_or_start(struct cli *cli, struct error *error);
json_t *cli_status(struct cli *cli, struct error *error);
/* What the scheduler has under /api/v1/, or NULL. */
json_t *cli_view(struct cli *cli, const char *path, struct error *error);
/* `part` is "" for the job's details, or one such as "/record". */
json_t *cli_job_view(struct cli *cli, copse_job job, const char *part, struct error *error);
const char *text_or_blank(const json_t *object, const char *key);
/* Takes the reference, and prints it as a line of standard output. */
void cli_print_json(json_t *value);
/* From now on the first SIGINT or SIGTERM only makes `cli_interrupted` true. */
void cli_catch_signals(void);
bool cli_interrupted(void);

/* job_command.c: train and the other kinds of job */
struct job_schema;
bool job_command_run(struct cli *cli, const struct job_schema *schema, char **arguments,
                     struct error *error);

/* follow.c. Shows a job until it ends, then writes its model to `model_path` unless that is NULL.
 */
bool follow_job(struct cli *cli, copse_job job, const char *model_path, struct error *error);
extern const struct flag job_operand[], results_flags[];
copse_job named_job(const struct cli *cli);
bool check_results_path(const struct cli *cli, struct error *error);
extern const struct command wait_command, logs_command;

/* job_orders.c */

extern const struct command cancel_command, pause_command, resume_command;

/* status.c */
extern const struct command status_command, drain_command;

/* key.c */
extern const struct command key_command;

/* job_list.c */
extern const struct command jobs_command;
bool job_is_over(const json_t *job);
void jobs_print(const json_t *jobs);
void tags_describe(struct buffer *out, const json_t *job);
/* The JobList of the latest two whose entry has that text in that member, or NULL. */
json_t *jobs_find_latest(struct cli *cli, const char *member, const char *text,
                         struct error *error);

/* show.c */
extern const struct command show_command;
extern const struct flag record_flags[];
/* Both do nothing without --record. */
bool check_record_path(const struct cli *cli, struct error *error);
bool record_save(struct cli *cli, copse_job job, struct error *error);
/* Says whether the job has made the same model as the one whose record is `earlier`. */
void record_compare_model(struct cli *cli, copse_job job, const json_t *earlier);

/* report.c */
extern const struct command report_command;
bool report_save(struct cli *cli, copse_job job, const char *path, struct error *error);
/* client/top/ */
extern const struct command top_command;
/* run.c */
extern const struct command run_command;

/* inspection.c */
void inspection_print(const json_t *done);

/* evaluation.c */
void evaluation_print(const json_t *done);

/* summary.c */
void summary_print(const struct cli *cli, const json_t *done, const char *model_path);
/* Appends "name value" for each of an event's metrics, with its spread over folds. */
void metrics_describe(struct buffer *out, const json_t *event);
