/* Metrics over all rows. Workers reduce each row to its labels and a model's margins; one task then
 * has them all, so that no metric depends on how rows were shared. */
#pragma once

#include "executor/score/scorer.h"

/* Appends a record for each row of the batch, and counts those it drops as bad. */
bool evaluation_record(struct scorer *scorer, const struct batch *batch, struct buffer *records,
                       uint64_t *dropped_rows, struct error *error);
size_t evaluation_record_size(const struct scorer *scorer);
/* Fails if evaluation_finish would not fit in memory. Call it before collecting the records. */
bool evaluation_check_memory(const struct scorer *scorer, uint64_t records_bytes,
                             struct error *error);
/* Sets each metric in the object `out`. Frees the records, and leaves the buffer empty. */
bool evaluation_finish(struct scorer *scorer, struct buffer *records, json_t *out,
                       struct error *error);
