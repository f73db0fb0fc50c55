#include "executor/table/layout.h"

/* Twins are used if a row then has at most this many cells for each of its values. A round costs
 * about the same at 1.2, with one thread to a rank, and memory is then little more than half. */
#define CELLS_PER_VALUE_MAX 1.3

bool feature_has_gaps(const struct summary *train, const struct schema *schema, size_t feature) {
    return !schema->sparse && feature_present(train, schema, feature) < train->rows;
}

double count_row_cells(const struct summary *train, const struct schema *schema) {
    double cells = 0;
    for (size_t i = 0; i < schema->width; i++)
        cells += (double)feature_present(train, schema, i) / (double)train->rows;
    return cells;
}

size_t count_twins(const struct summary *train, const struct schema *schema) {
    size_t twins = 0;
    for (size_t i = 0; i < schema->width; i++) {
        if (!feature_has_gaps(train, schema, i))
            continue;
        /* XGBoost orders categories anew in each node, and tries "missing" at both ends of that
         * order. No column without gaps makes it try the same splits. */
        if (schema->features.items[i].categorical)
            return 0;
        twins++;
    }
    return (double)(schema->width + twins) <= CELLS_PER_VALUE_MAX * count_row_cells(train, schema)
               ? twins
               : 0;
}

/* XGBoost keeps each bin number by row and by column. There is a bit for "missing" too. By row it
 * takes 4 bytes as soon as one value is missing; by column, 8 more for every value as soon as one
 * column is under 20% present. */
double training_bytes_per_row(const struct summary *train, const struct schema *schema,
                              size_t twins) {
    double present = 0, by_column = 0, bin_bytes = 1;
    bool any_sparse = false;
    for (size_t i = 0; i < schema->width; i++) {
        double share = (double)feature_present(train, schema, i) / (double)train->rows;
        present += share;
        by_column += share < 0.2 ? share : 1;
        any_sparse |= share < 0.2;
    }
    array_each (feature, &schema->features)
        if (dictionary_count(&feature->categories) > 256)
            bin_bytes = 2;
    if (twins > 0)
        return ROW_STATE_BYTES + (double)(schema->width + twins) * (2 * bin_bytes + 0.125);
    double by_row = present < (double)schema->width ? 4 : bin_bytes;
    return ROW_STATE_BYTES + present * by_row +
           by_column * (bin_bytes + 0.125 + (any_sparse ? 8 : 0));
}
