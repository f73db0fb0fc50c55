/* What the steps of predict and evaluate share.
 *
 * The result of scoring a share has a section for each piece: its size as a uint64, and then its
 * bytes, padded to a multiple of 8. */
#pragma once

#include "executor/score/scorer_set.h"
#include "executor/steps/functions.h"
#include "executor/steps/pieces.h"

/* One thread's scorers, and what they have found. */
struct scoring {
    struct task *task;
    struct scorer_set scorers;
    uint64_t rows, dropped_rows;
    struct piece *piece; /* that is being scored */
    json_t *formats;     /* by kept column, an object whose keys are its formats */
};

const char *model_path(const json_t *spec, size_t index);
/* Close it also after a failure. */
bool scoring_open(struct scoring *scoring, struct task *task, const struct step_input *models,
                  size_t count, struct error *error);
void scoring_close(struct scoring *scoring);

/* Calls `score` for each piece, with open scorers, and gives the result and the report. */
bool score_share(struct task *task, const struct score_arguments *arguments,
                 bool (*score)(struct scoring *scoring, struct error *error), struct error *error);

typedef ARRAY(struct bytes) section_list;
/* The sections of all those results, in order. The caller frees the array. */
section_list sections_of(const struct step_input *results, size_t count);

/* Refuses flags that do not suit the model, and an --out that cannot be written. */
bool prediction_check(struct scorer *scorer, bool owns_folder, struct error *error);
/* Refuses a folder that has files, unless an unfinished job left them, or they are scores to
 * overwrite. */
bool folder_check_free(const char *folder, bool overwrites, struct error *error);
