/* The columns of predictions, for the steps that make them and those that write them out.
 *
 * Rows wait in the results of predict steps, on scratch. For CSV a section is the text. For Parquet
 * it is chunks: a count of rows and then each column as its format, validity, starts and values,
 * each after its size. A count of 0 ends a partition. */
#pragma once

#include "executor/score/cells.h"
#include "executor/score/outputs.h"
#include "executor/steps/scoring.h"
#include "proto/job_options.h"

struct prediction {
    struct scoring *scoring;
    struct outputs outputs;
    enum output_form form;
    const json_t *keep;
    struct column_copy *copies; /* one for each column of the output */
    struct column *columns;     /* the kept ones, and then the outputs */
    size_t kept_count, count;
    struct buffer text;
};

/* Close it also after a failure. */
bool prediction_open(struct prediction *prediction, struct scoring *scoring, struct error *error);
void prediction_close(struct prediction *prediction);
/* NULL for a column that is an output. */
const char *prediction_kept_name(const struct prediction *prediction, size_t index);
