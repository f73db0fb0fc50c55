/* The rows that simulated steps pass around. A stretch of any length is counted in constant time,
 * and yet a single row that is lost or doubled changes the tally. */
#pragma once

#include "common/array.h"
#include "common/json.h"

enum { SETS_MAX = 3, BYTES_PER_ROW = 100 };

/* The files that all jobs of one world read. */
struct source {
    uint64_t rows[SETS_MAX]; /* of DATA, and of each --valid that a job may give */
    uint64_t filtered_rows;  /* come before those of DATA, so the first workers get fewer */
    uint64_t files, columns;
    bool needs_types; /* so the first reading is in vain */
    bool has_weights;
};

/* Rows of a set, by their numbers in it. */
struct stretch {
    uint64_t set, first, end;
};
typedef ARRAY(struct stretch) stretch_list;

struct tally {
    uint64_t rows, valid_rows, checksum;
};

size_t spec_set_count(const json_t *spec);
struct tally tally_of(const json_t *spec, struct stretch stretch);
/* Of all rows that a job with this spec reads. */
struct tally tally_of_source(const json_t *spec, const struct source *source);
void tally_add(struct tally *sum, struct tally more);
bool tallies_equal(struct tally a, struct tally b);

/* It is empty, and starts at or after `stretch`, if they have no rows in common. */
struct stretch stretch_within(struct stretch stretch, uint64_t first, uint64_t end);
/* The `index`th of so many even parts. */
struct stretch stretch_part(struct stretch stretch, uint64_t index, uint64_t count);
