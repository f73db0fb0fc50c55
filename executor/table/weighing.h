/* What each training row counts for when bin edges are chosen.
 *
 * That is its part of all the weight, so the total has to be known before any row is sampled. Each
 * worker sums its weights without rounding, which makes the total the same on any workers. */
#pragma once

#include "executor/table/cursor.h"

/* Whether --balance counts for the edges. It does not for those that folds share, since it would
 * let the held-out labels in. */
bool edges_follow_balance(const json_t *spec);
/* Whether rows count unequally for the edges. */
bool edges_follow_weights(const json_t *spec);

/* Sums the weights of one worker's training rows, by class if the edges follow --balance. */
struct weight_sums;
struct weight_sums *weight_sums_new(const struct dataset *dataset);
void weight_sums_add(struct weight_sums *sums, const struct block *block);
/* Adds what weight_sums_write gave for another worker. */
void weight_sums_merge(struct weight_sums *sums, struct bytes written);
void weight_sums_write(const struct weight_sums *sums, struct buffer *out);
/* Appends a double for each class, or just one: the factor that turns a row's weight into its part
 * of the whole. */
void weight_sums_write_scales(const struct weight_sums *sums, struct buffer *out);
void weight_sums_free(struct weight_sums *sums);

/* Where a block has what weighs its rows. */
struct weighing {
    size_t column; /* among the block's `info`, or SIZE_MAX without --weight */
    bool by_class;
    const double *scales; /* from weight_sums_write_scales */
};

struct weighing weighing_make(const struct dataset *dataset, const double *scales);
/* From 0 to 1. The parts of all training rows add up to 1, unless no row has any weight. */
double weighing_part(const struct weighing *weighing, const struct block *block, size_t row);
