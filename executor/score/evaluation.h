/* Metrics over all rows. Workers reduce each row to its labels and a model's margins; one task then
 * has them all, so that no metric depends on how rows were shared. */
#pragma once

#include "executor/score/scorer.h"

/* Appends a record for each row of the batch, and counts those it drops as bad. */
bool evaluation_record(struct scorer *scorer, const struct batch *batch, struct buffer *records,
                       uint64_t *dropped_rows, struct error *error);
size_t evaluation_record_size(const struct scorer *scorer);
/* With --by. */
uint64_t evaluation_segment_of(const struct scorer *scorer, const uint8_t *record);
/* The same for the rows of one query, and otherwise as if drawn at random for the row of that
 * number. */
uint64_t evaluation_hash_of(const struct scorer *scorer, const uint8_t *record, uint64_t number);
/* Fails if evaluation_finish would not fit in memory, beside all records if they are sorted into
 * segments. Call it before collecting the records. */
bool evaluation_check_memory(const struct scorer *scorer, uint64_t records_bytes,
                             struct error *error);
/* Sets each metric in the object `out` and, unless that is NULL, `*curves` to the model's
 * binary_curves or NULL. Frees the records, and leaves the buffer empty. */
bool evaluation_finish(struct scorer *scorer, struct buffer *records, json_t *out, json_t **curves,
                       struct error *error);
