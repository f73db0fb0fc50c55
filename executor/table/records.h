/* Rows on their way to another worker: so that a query is whole on one rank, or to even out the
 * workers. They travel row by row, already in settled form. */
#pragma once

#include "executor/table/cursor.h"

struct record;

/* Appends a row of a block that has features. */
void record_write(const struct dataset *dataset, size_t set, const struct block *block, size_t row,
                  struct buffer *out);
/* Adds the row to a block that has room. */
void record_read(const struct dataset *dataset, const struct record *record, struct block *block);

/* Adds to the counts for the first records of `bytes`, about `size_max` of them. Returns their
 * size. */
size_t records_count(const struct dataset *dataset, struct bytes bytes, size_t size_max,
                     uint64_t *rows, uint64_t *valid_rows);

struct records {
    struct record_place {
        uint64_t key, order;
        const struct record *record;
    } * items;
    size_t count, capacity;
};

/* The set's records among dataset->moved, by query if there are queries. Free `items`. */
struct records records_find(const struct dataset *dataset, size_t set);

/* Gives row `row` of a block, the next one, its sparse entries. */
void block_add_sparse(struct block *block, size_t row, const uint32_t *indices, const float *values,
                      size_t count);
