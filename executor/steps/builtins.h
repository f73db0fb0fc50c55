/* The functions that jobs run in executors. Those that read tables get the job's "spec" among their
 * arguments. */
#pragma once

#include "executor/table/dataset.h"
#include "executor/task.h"

/* Dials each address of its arguments, {worker's name: address}. */
builtin_function reach_task;
/* Plans the spec's data, and each --valid, for workers with so many "threads". The result has a
 * line for each share: an array with its partitions of each. The report has "files", "bytes", a
 * "fingerprint" of names, sizes and versions, a "stamp" that also covers times of change, and
 * "shares": [{"offset", "size", "bytes"}, ...]; pass a share on as the argument "part". */
builtin_function list_task;
/* For a job that lists nothing: fails if an output would replace the files of its dataset. */
builtin_function spare_sources_task;
/* Attaches a record of the files that the job reads or, given that as input, adds those of --out.
 */
builtin_function inventory_task;
/* Inputs, either of which may be empty: that record, and the job's model. Fails, as ERROR_USAGE, if
 * a file that was read has changed. Puts the model back at its URL, and reports "lacks_output". */
builtin_function recheck_task;
/* Checks the parameters. Attaches the model to continue, if any: the input, or --init's URL. */
builtin_function prepare_task;
/* Checks that the GPUs it is given can train, and reports their memory. */
builtin_function gpus_task;
/* Checks and gives the checkpoint to resume, if any: the input, or the one of --checkpoint. One
 * of release 0.1 is also attached, and reported as "is_of_0_1". */
builtin_function recall_task;
/* Input: the plan. Refuses more --folds than there are groups. */
builtin_function folds_task;
/* Inputs: the plan and the earlier model. Spools one share, and gives its summaries. */
builtin_function load_task;
/* Inputs: the barrier, the earlier model and all loads. Gives what all ranks must agree on. */
builtin_function settle_task;
/* Inputs: the settle task and a worker's loads. Sums the training rows' weights. */
builtin_function weigh_task;
/* Inputs: the settle task and all weigh tasks. Gives what makes the weights add up to 1. */
builtin_function scales_task;
/* Inputs: the settle task, a load, on whose worker it runs, and the scales if rows are weighed. */
builtin_function survey_task;
/* Inputs: the settle task and all surveys. */
builtin_function cuts_task;
/* Inputs: the settle task and a worker's loads. Gives the rows that go to rank "part" of "parts".
 */
builtin_function move_task;
/* Inputs: the settle task, the cuts, the earlier model, the checkpoint, so many "loads" of this
 * worker, and then moves. It pauses after "until" rounds, and at 0 only builds. If "matrices" is
 * not 0, its process keeps them for the next rank task with that number. */
builtin_function rank_task;
/* Input: a model, which it writes to the URL of --model. */
builtin_function publish_task;
builtin_function check_output_task;
builtin_function generate_task;
/* Input: the list task. Gives a share's summary and findings. */
builtin_function inspect_task;
/* Inputs: all inspect tasks. Reports the columns and their problems, or "types" to read again with.
 */
builtin_function judge_task;
/* Checks the model of that "index", which is the input or else at its URL, and gives it. */
builtin_function model_task;
/* Inputs: the models and the list task. They score one share. */
builtin_function predict_task, measure_task;
/* Inputs: the models, and then predict or measure tasks in order. */
builtin_function write_task, metrics_task;
/* Marks the folder of predictions as finished. */
builtin_function seal_task;

const json_t *task_spec(const struct task *task);
/* Hands the job bytes to keep, in the note {"attached": what}. */
bool task_attach(struct task *task, const char *what, struct bytes bytes, struct error *error);
void task_write_json(struct task *task, const json_t *json);
/* The line of a list task's result that the argument "part" names. NULL on failure. */
json_t *task_share(const struct task *task, size_t list_input, struct error *error);
/* From the settle task, which is the first input, and some loads. Free it also after a failure. */
bool task_dataset(const struct task *task, size_t first_load, size_t load_count,
                  struct dataset *out, struct error *error);
