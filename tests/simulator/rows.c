#include "tests/simulator/rows.h"

#include "common/hash.h"

#include <sys/param.h>

/* --valid-fraction holds out the last of every so many rows. */
enum { HELD_OUT_PERIOD = 4 };

size_t spec_set_count(const json_t *spec) {
    return 1 + json_array_size(json_object_get(spec, "valid"));
}

/* Where one stretch ends and the next begins, the two terms cancel. */
static uint64_t boundary(uint64_t set, uint64_t row) {
    return hash_u64(row * SETS_MAX + set + 1);
}

struct tally tally_of(const json_t *spec, struct stretch stretch) {
    uint64_t rows = stretch.end - stretch.first, valid_rows = stretch.set > 0 ? rows : 0;
    if (stretch.set == 0 && json_object_get(spec, "valid-fraction") != NULL)
        valid_rows = stretch.end / HELD_OUT_PERIOD - stretch.first / HELD_OUT_PERIOD;
    return (struct tally){rows - valid_rows, valid_rows,
                          boundary(stretch.set, stretch.end) -
                              boundary(stretch.set, stretch.first)};
}

struct tally tally_of_source(const json_t *spec, const struct source *source) {
    struct tally sum = {0};
    for (size_t set = 0; set < spec_set_count(spec); set++)
        tally_add(&sum, tally_of(spec, (struct stretch){set, 0, source->rows[set]}));
    return sum;
}

void tally_add(struct tally *sum, struct tally more) {
    sum->rows += more.rows;
    sum->valid_rows += more.valid_rows;
    sum->checksum += more.checksum;
}

bool tallies_equal(struct tally a, struct tally b) {
    return a.rows == b.rows && a.valid_rows == b.valid_rows && a.checksum == b.checksum;
}

struct stretch stretch_within(struct stretch stretch, uint64_t first, uint64_t end) {
    stretch.first = MAX(stretch.first, first);
    stretch.end = MAX(stretch.first, MIN(stretch.end, end));
    return stretch;
}

struct stretch stretch_part(struct stretch stretch, uint64_t index, uint64_t count) {
    uint64_t rows = stretch.end - stretch.first;
    return (struct stretch){stretch.set, stretch.first + rows * index / count,
                            stretch.first + rows * (index + 1) / count};
}
