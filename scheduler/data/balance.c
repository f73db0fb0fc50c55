#include "scheduler/data/balance.h"

#include <sys/param.h>

/* Every round waits for the fullest worker, so a tenth too much soon costs more than moving it. */
#define EXCESS_MAX 1.10
/* With fewer rows for a worker, rounds take no time, and --valid-fraction might leave it none. */
enum { DUE_ROWS_MIN = 256 };
/* A validation set that is smaller is scored in no time on any one worker. */
enum { VALIDATION_ROWS_MIN = 8192 };

struct totals {
    uint64_t rows, threads;
};

static struct totals add_up(const struct worker_load *loads, size_t count) {
    struct totals totals = {0};
    for (size_t i = 0; i < count; i++) {
        totals.rows += loads[i].rows;
        totals.threads += loads[i].may_keep ? loads[i].threads : 0;
    }
    return totals;
}

static uint64_t rows_due(struct totals totals, uint64_t threads) {
    return (uint64_t)((__uint128_t)totals.rows * threads / MAX(totals.threads, 1));
}

bool balance_is_worthwhile(const struct worker_load *loads, size_t count) {
    struct totals totals = add_up(loads, count);
    bool is_uneven = false;
    for (size_t i = 0; i < count; i++) {
        uint64_t due = loads[i].may_keep ? rows_due(totals, loads[i].threads) : 0;
        if (loads[i].may_keep && (double)due * (1 - loads[i].left_out) < DUE_ROWS_MIN)
            return false;
        is_uneven |= (double)loads[i].rows > EXCESS_MAX * (double)due;
    }
    return is_uneven;
}

static void share_by_threads(struct worker_load *loads, size_t count) {
    struct totals totals = add_up(loads, count);
    uint64_t threads = 0, dealt = 0;
    for (size_t i = 0; i < count; i++) {
        threads += loads[i].may_keep ? loads[i].threads : 0;
        loads[i].target = rows_due(totals, threads) - dealt;
        dealt += loads[i].target;
    }
}

static void pass_on_strays(struct worker_load *loads, size_t count) {
    for (size_t i = 0; i < count; i++)
        loads[i].target = loads[i].may_keep ? loads[i].rows : 0;
    for (size_t from = 0, to = 0; from < count; from++) {
        if (loads[from].may_keep || loads[from].rows == 0)
            continue;
        do
            to = (to + 1) % count;
        while (!loads[to].may_keep);
        loads[to].target += loads[from].rows;
    }
}

void balance_targets(struct worker_load *loads, size_t count) {
    if (balance_is_worthwhile(loads, count))
        share_by_threads(loads, count);
    else
        pass_on_strays(loads, count);
}

void balance_validation_targets(struct worker_load *loads, size_t count) {
    if (add_up(loads, count).rows < VALIDATION_ROWS_MIN)
        pass_on_strays(loads, count);
    else
        balance_targets(loads, count);
}

void balance_transfers(const struct worker_load *loads, size_t count, uint64_t set,
                       transfer_list *transfers) {
    size_t to = 0;
    uint64_t received = 0;
    for (size_t from = 0; from < count; from++) {
        for (uint64_t first = loads[from].target; first < loads[from].rows;) {
            for (; loads[to].rows + received >= loads[to].target; received = 0)
                to++;
            uint64_t rows =
                MIN(loads[from].rows - first, loads[to].target - loads[to].rows - received);
            array_push(&transfers[from], (struct row_transfer){set, first, first + rows, to});
            first += rows;
            received += rows;
        }
    }
}
