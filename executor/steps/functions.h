/* The function that carries out each step of proto/steps/steps.def. On failure, `error` goes to the
 * job as it is. Inputs are aligned to 8 bytes, and valid until the function returns. */
#pragma once

#include "executor/table/dataset.h"
#include "executor/task.h"

#define STEP(NAME, name, argument_record, report)                                                  \
    bool name##_step(struct task *task, const struct argument_record *arguments,                   \
                     struct error *error);
#include "proto/steps/expand.h"

bool step_run(enum step step, struct task *task, const void *arguments, struct error *error);

/* What several steps need. */

void task_write_json(struct task *task, const json_t *json);
bool task_attach_json(struct task *task, const json_t *product, struct error *error);
/* An input that holds JSON. Leaves `*out` NULL if it is absent. */
bool input_read_json(struct step_input input, json_t **out, struct error *error);
/* The worker's spools of those shares. Free `out` also after a failure. */
bool task_dataset(const struct task *task, const struct worker_rows *rows, struct dataset *out,
                  struct error *error);
