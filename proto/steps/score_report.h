/* Adding up reports of scoring, as a worker does for its threads and a job for its workers. */
#pragma once

#include "proto/steps/steps.h"

struct score_report score_report_empty(void);
/* `total` began as an empty one. `more` may be zeroed. */
void score_report_add(struct score_report *total, const struct score_report *more);
/* For one that owns its members. */
void score_report_free(struct score_report *report);
