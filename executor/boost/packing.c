#include "executor/boost/packing.h"

#include "executor/table/cursor.h"
#include "executor/table/value_set.h"
#include "executor/team.h"

#include <math.h>
#include <sys/param.h>

#define LINE_FLOATS 16
#define ROWS_MIN 256

struct packing {
    const struct block *from;
    size_t width;
    struct block *to;
    uint64_t *cells_before; /* each stretch; at first, the cells of the stretch before */
};

static void count_cells(void *context, struct stretch rows) {
    const struct packing *packing = context;
    size_t count = 0;
    for (size_t i = 0; i < packing->width; i++)
        count +=
            floats_tally(packing->from->features[i] + rows.first, rows.end - rows.first).present;
    packing->cells_before[rows.part + 1] = count;
}

static void pack_rows(void *context, struct stretch rows) {
    const struct packing *packing = context;
    const float *const *columns = packing->from->features;
    uint32_t *indices = packing->to->indices.items;
    float *values = packing->to->values.items;
    size_t width = packing->width, count = packing->cells_before[rows.part];
    size_t end = packing->cells_before[rows.part + 1];
    for (size_t row = rows.first; row < rows.end; row++) {
        packing->to->starts[row] = count;
        /* There are more columns than the processor follows by itself. */
        for (size_t i = row % LINE_FLOATS; i < width; i += LINE_FLOATS)
            __builtin_prefetch(columns[i] + MIN(row + LINE_FLOATS, rows.end - 1));
        /* A gap is written too, and then overwritten, which must not reach the next stretch. */
        for (size_t i = 0; i < width && count < end; i++) {
            float value = columns[i][row];
            indices[count] = i;
            values[count] = value;
            count += !isnan(value);
        }
    }
}

void packing_fill(const struct block *block, size_t width, struct block *out) {
    size_t parts = team_parts(block->rows, ROWS_MIN);
    struct packing packing = {block, width, out, xcalloc(parts + 1, sizeof(uint64_t))};
    if (block->rows > 0)
        team_run(block->rows, ROWS_MIN, count_cells, &packing);
    for (size_t part = 0; part < parts; part++)
        packing.cells_before[part + 1] += packing.cells_before[part];
    size_t cells = packing.cells_before[parts];
    out->rows = block->rows;
    out->starts = xreallocarray(out->starts, block->rows + 1, sizeof(uint64_t));
    out->starts[block->rows] = out->indices.count = out->values.count = cells;
    array_reserve(&out->indices, cells + 1);
    array_reserve(&out->values, cells + 1);
    team_run(block->rows, ROWS_MIN, pack_rows, &packing);
    free(packing.cells_before);
}

void packing_free(struct block *packed) {
    free(packed->starts);
    array_free(&packed->indices);
    array_free(&packed->values);
}
