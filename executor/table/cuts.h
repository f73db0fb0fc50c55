/* Bin edges that do not depend on how rows are shared among workers.
 *
 * Each worker surveys its training rows: per feature the range, the distinct values if they are
 * few, and a sample chosen by a hash of the row's number in the whole set. The surveys are then
 * merged into at most `max_bin` values per feature, from which XGBoost takes its edges as they are.
 *
 * With weights, a row's chance of being sampled also grows with its weight, and it then stands for
 * its weight over that chance. Bins get even parts of the weight instead of the rows. */
#pragma once

#include "executor/table/cursor.h"

/* With this max_bin, a feature that has gaps gets one bin less, so that a byte has room for
 * "missing". That is so in every layout, which thus makes no difference to the model. */
#define BINS_IN_A_BYTE 256

struct survey;

/* Borrows `scales`, which are those of weight_sums_write_scales, or NULL if rows count equally. */
struct survey *survey_new(const struct dataset *dataset, size_t max_bin, const double *scales);
void survey_add(struct survey *survey, const struct block *block);
/* Hands the survey to `write` in pieces, and frees it. */
void survey_finish(struct survey *survey, void (*write)(void *sink, const void *data, size_t size),
                   void *sink);

/* Hands `write` one survey of all their rows. Uses up `surveys`. */
void surveys_merge(const struct schema *schema, size_t max_bin, struct bytes *surveys,
                   size_t survey_count, void (*write)(void *sink, const void *data, size_t size),
                   void *sink);

/* Appends, for each feature, a uint32 count and that many floats in rising order: its minimum, the
 * edges between and its maximum, or all codes of a categorical one. Runs on the team. */
void cuts_from_surveys(const struct dataset *dataset, size_t max_bin, const struct bytes *surveys,
                       size_t survey_count, struct buffer *out);
/* Appends the cuts of a feature whose values are the whole numbers below `count`. */
void cuts_append_codes(struct buffer *out, uint32_t count);
/* How many bins the features with gaps have together. */
size_t cuts_count_gapped_bins(const struct dataset *dataset, struct bytes cuts);
