/* What each state of a dataset promises. */
#include "scheduler/data/dataset.h"

static uint64_t count_loaded_rows(const struct dataset *dataset) {
    uint64_t rows = 0;
    array_each (share, &dataset->scan.shares) {
        const struct load_report *report = (*share)->report.record;
        for (size_t set = 0; set < report->sets.count; set++)
            rows += report->sets.items[set].rows;
    }
    return rows;
}

static const char *check_placement(const struct dataset *dataset) {
    uint64_t rows = 0, valid_rows = 0;
    array_each (plan, &dataset->workers) {
        if (plan->rows == 0 && plan->valid_rows > 0)
            return "a worker that does not train has validation rows";
        rows += plan->rows;
        valid_rows += plan->valid_rows;
    }
    return rows != dataset->rows || valid_rows != dataset->valid_rows
               ? "the shuffle has lost or doubled rows"
               : NULL;
}

const char *dataset_broken_invariant(const struct dataset *dataset) {
    enum dataset_state state = dataset->state;
    const char *broken = scan_broken_invariant(&dataset->scan);
    if (broken != NULL)
        return broken;
    if (state >= DATASET_LISTED && !dataset->scan.is_listed)
        return "it is listed, and has no listing";
    if (state >= DATASET_LOADED && !scan_is_read(&dataset->scan))
        return "it is loaded, but a share is not";
    if (state < DATASET_LOADED && dataset->summaries.parts.count > 0)
        return "it has summaries of shares that are to be read again";
    if ((dataset->cuts == 0) != (dataset->bins == 0))
        return "its bin edges and their count disagree";
    if (state >= DATASET_BINNED &&
        dataset->rows + dataset->valid_rows + dataset->left_out_rows != count_loaded_rows(dataset))
        return "its workers have counted other rows than were loaded";
    array_each (plan, &dataset->workers)
        if (state < DATASET_BINNED && plan->moved != 0)
            return "it has moved rows from an earlier shuffle";
    if (state == DATASET_BUILT ? dataset->matrices == 0
                               : state < DATASET_PLACED && dataset->matrices != 0)
        return "its matrices do not fit its state";
    return state >= DATASET_PLACED ? check_placement(dataset) : NULL;
}
