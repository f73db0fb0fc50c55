#include "common/hash.h"
#include "scheduler/data/balance.h"

#include <cmocka.h>

enum { WORKERS_MAX = 40 };

/* Carries out the transfers, and checks that each gives away the end of its rows, once. */
static size_t apply(const struct worker_load *loads, size_t count, uint64_t *rows) {
    transfer_list transfers[WORKERS_MAX] = {0};
    size_t made = 0;
    balance_transfers(loads, count, 3, transfers);
    for (size_t i = 0; i < count; i++)
        rows[i] = loads[i].rows;
    for (size_t from = 0; from < count; from++) {
        uint64_t next = loads[from].target;
        array_each (transfer, &transfers[from]) {
            assert_int_equal(transfer->set, 3);
            assert_int_equal(transfer->first, next);
            assert_true(transfer->first < transfer->end && transfer->end <= loads[from].rows);
            rows[from] -= transfer->end - transfer->first;
            rows[transfer->destination] += transfer->end - transfer->first;
            next = transfer->end;
            made++;
        }
        array_free(&transfers[from]);
    }
    return made;
}

static void rows_stay_unless_a_worker_is_clearly_full(void **state) {
    (void)state;
    struct worker_load close[] = {{1, 10900, true}, {1, 9100, true}};
    struct worker_load by_threads[] = {{3, 30000, true}, {1, 10000, true}};
    struct worker_load few[] = {{1, 400, true}, {1, 0, true}};
    struct worker_load apart[] = {{1, 11100, true}, {1, 8900, true}};
    assert_false(balance_is_worthwhile(close, 2));
    assert_false(balance_is_worthwhile(by_threads, 2));
    assert_false(balance_is_worthwhile(few, 2));
    balance_targets(apart, 2);
    assert_int_equal(apart[0].target, 10000);
    assert_int_equal(apart[1].target, 10000);
}

static void any_rows_end_even_and_none_is_lost(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 3000; seed++) {
        uint64_t random = seed, rows[WORKERS_MAX], before = 0, after = 0, threads = 0;
        struct worker_load loads[WORKERS_MAX];
        size_t count = 1 + random_below(&random, WORKERS_MAX);
        for (size_t i = 0; i < count; i++) {
            loads[i] = (struct worker_load){
                1 + random_below(&random, 8),
                random_below(&random, (uint64_t)1 << random_below(&random, 8 + seed % 30)),
                i == seed % count || random_below(&random, 5) > 0};
            before += loads[i].rows;
            threads += loads[i].may_keep ? loads[i].threads : 0;
        }
        balance_targets(loads, count);
        assert_true(apply(loads, count, rows) < count);
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(rows[i], loads[i].target);
            assert_true(loads[i].may_keep || rows[i] == 0);
            if (before >= 256 * threads)
                assert_true(rows[i] * threads * 100 <= before * loads[i].threads * 111);
            after += rows[i];
        }
        assert_int_equal(after, before);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_stay_unless_a_worker_is_clearly_full),
        cmocka_unit_test(any_rows_end_even_and_none_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
