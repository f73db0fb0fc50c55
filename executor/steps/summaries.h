/* What reading has learnt about some rows: the result of a load or inspect step, or of a merge. */
#pragma once

#include "executor/steps/functions.h"
#include "executor/table/summary.h"

/* A zeroed one is empty. */
struct summaries {
    ARRAY(struct summary) sets;
    json_t *findings; /* as in read_options */
};

/* The form of a result. Takes both references; `sets` is an array of what summary_to_json gives. */
json_t *summaries_json(json_t *sets, json_t *findings);
/* Adds a result for the rows that come next. `summaries` is a struct summaries. */
bool summaries_append(void *summaries, struct bytes result, struct error *error);
/* From those results, with at least `set_count` sets. Free `out` also after a failure. */
bool summaries_read(const struct step_input *results, size_t count, size_t set_count,
                    struct summaries *out, struct error *error);
void summaries_to_text(const struct summaries *summaries, struct buffer *out);
void summaries_write(const struct summaries *summaries, struct task *task);
void summaries_free(struct summaries *summaries);
