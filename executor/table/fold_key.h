/* A value of the --fold-by column as 64 bits: equal values have equal keys, whatever their type in
 * each file, and numbers and times keep their order. */
#pragma once

#include "executor/table/value.h"

enum { FOLD_KEY_MISSING };
/* Text is hashed to below this, where no number is. */
#define FOLD_KEY_FIRST_NUMBER (((uint64_t)1 << 52) - 1)

uint64_t fold_key_of(const struct column *column, size_t row, const struct markers *markers);
/* Refuses, as ERROR_USAGE, a key that has no place in time. */
bool fold_key_check_time(uint64_t key, const char *column, struct error *error);
/* Refuses, as ERROR_USAGE, too few different values for the spec's --folds. */
bool fold_values_check(const json_t *spec, uint64_t count, struct error *error);

bool spec_folds_forward(const json_t *spec);
/* How many parts the rows are cut into: forward in time, the first is only trained on. */
size_t spec_fold_slices(const json_t *spec);
