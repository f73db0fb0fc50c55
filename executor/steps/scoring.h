/* What the tasks of predict and evaluate share. Their first inputs are the models. */
#pragma once

#include "executor/score/scorer_set.h"
#include "executor/steps/builtins.h"

struct scoring {
    struct task *task;
    struct scorer_set scorers;
    uint64_t rows, dropped_rows;
};

/* Close it also after a failure. */
bool scoring_open(struct scoring *scoring, struct task *task, bool wants_labels,
                  struct error *error);
/* Reads the share of the list task that follows the models, and reports `report`, whose reference
 * it takes, with the counts and warnings added. */
bool scoring_scan(struct scoring *scoring, const struct scan_visitor *visitor, json_t *report,
                  struct error *error);
void scoring_tell_progress(struct scoring *scoring, const struct reader *reader);
void scoring_close(struct scoring *scoring);

/* Refuses flags that do not suit the model, and an --out that cannot be written. */
bool prediction_check(struct scorer *scorer, struct error *error);
