/* What predict and evaluate share: check the models and list the files -> score each share. The
 * scores wait in the steps' results, so that bad input leaves no output. */
#pragma once

#include "scheduler/data/scan.h"

/* A kind's state starts with this. */
struct scoring {
    struct scan scan;
    ARRAY(struct step_input) models; /* which the scheduler holds */
    size_t checked_models;
    ARRAY(struct step_input) scores; /* of all shares, in order */
    struct score_report total;       /* of the shares that are counted; zeroed before the first */
    json_t *summary;                 /* NULL until all have been scored once */
};

/* Call it from `advance` until it returns true. Then every share has been scored, by `step`. */
bool scoring_advance(struct job *job, enum step step, size_t model_count, bool owns_folder);
void scoring_resume(struct job *job);
void scoring_close(struct job *job);
const char *scoring_broken_invariant(struct job *job);
/* The members of a job_kind after `advance`. */
#define SCORING_CALLBACKS                                                                          \
    scoring_resume, .close = scoring_close, .broken_invariant = scoring_broken_invariant
