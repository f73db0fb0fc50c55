#include "common/hash.h"
#include "proto/limits.h"
#include "scheduler/jobs/event_log.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static uint64_t first_unread = UINT64_MAX;

static void add(struct event_log *log, const char *name, json_t *fields) {
    json_object_update_new(fields,
                           json_pack("{ss sf}", "event", name, "seconds", (double)log->next));
    if (event_log_is_full(log))
        event_log_thin_out(log, first_unread);
    event_log_add(log, fields);
    json_decref(fields);
}

static void lose_a_worker(struct event_log *log) {
    add(log, "warning", json_pack("{ss sb}", "message", "a worker was lost", "is_loss", true));
    add(log, "phase", json_pack("{ss}", "phase", "recover"));
    add(log, "phase", json_pack("{ss}", "phase", "train"));
}

/* Returns the best score. `trial` is 0 outside a search. */
static double add_run(struct event_log *log, uint64_t *random, int trial, int rounds) {
    double best = INFINITY;
    for (int round = 0; round < rounds; round++) {
        double score = (double)random_below(random, 1 << 20);
        best = fmin(best, score);
        add(log, "round",
            json_pack("{si so* s{sf}}", "round", round, "trial", trial ? json_integer(trial) : NULL,
                      "metrics", "valid-rmse", score));
        if (round % 100 == 99)
            add(log, "checkpoint", json_pack("{si}", "rounds", round + 1));
        assert_true(log->bytes < 5 * (uint64_t)MIB);
    }
    if (trial > 0)
        add(log, "trial",
            json_pack("{si ss ss sf}", "trial", trial, "state", "done", "metric", "valid-rmse",
                      "score", best));
    return best;
}

/* The caller frees the figures. */
static json_t *figures_that_survive_a_restart(const struct event_log *log) {
    struct event_log restored = {0};
    json_t *rows = event_log_since(log, 0), *figures = course_summarise(&log->course);
    event_log_restore(&restored, rows);
    json_t *again = course_summarise(&restored.course);
    assert_true(log->events.count < log->next && restored.next == log->next);
    assert_true(json_equal(figures, again));
    json_decref(rows);
    json_decref(again);
    event_log_free(&restored);
    return figures;
}

static void a_long_job_keeps_its_best_round_and_its_recoveries(void **state) {
    (void)state;
    for (uint64_t seed = 1, random = 1; seed <= 3; seed++) {
        struct event_log log = {0};
        int rounds = 60000 + (int)random_below(&random, 20000);
        add(&log, "phase", json_pack("{ss}", "phase", "train"));
        lose_a_worker(&log);
        double best = add_run(&log, &random, 0, rounds);
        json_t *figures = figures_that_survive_a_restart(&log);
        assert_int_equal(json_get_int(figures, "rounds", 0), rounds);
        assert_int_equal(json_get_int(figures, "recoveries", 0), 1);
        assert_true(json_get_number(json_object_get(json_object_get(figures, "score"), "best"),
                                    "score", NAN) == best);

        json_t *curve = curve_describe(log.course.runs.items[0].curves.items);
        const json_t *kept = json_object_get(curve, "rounds");
        assert_int_in_range(json_array_size(kept), 512, 1026);
        assert_int_equal(json_integer_value(json_array_get(kept, 0)), 0);
        for (size_t i = 1; i < json_array_size(kept); i++)
            assert_int_in_range(json_integer_value(json_array_get(kept, i)) -
                                    json_integer_value(json_array_get(kept, i - 1)),
                                1, rounds / 512);
        assert_int_equal(json_integer_value(json_array_get(kept, json_array_size(kept) - 1)),
                         rounds - 1);
        /* Followers are a little behind, and must miss nothing. */
        assert_int_equal(log.events.count - event_log_find(&log, log.next - 10000), 10000);
        json_decref(curve);
        json_decref(figures);
        event_log_free(&log);
    }
}

static void a_long_search_keeps_every_trial(void **state) {
    (void)state;
    struct event_log log = {0};
    uint64_t random = 1;
    double best = INFINITY;
    for (int trial = 1; trial <= 100; trial++)
        best = fmin(best, add_run(&log, &random, trial, 700));
    json_t *figures = figures_that_survive_a_restart(&log);
    assert_int_equal(json_get_int(figures, "trial_count", 0), 100);
    assert_int_equal(json_get_int(figures, "rounds", 0), 70000);
    assert_true(json_get_number(json_object_get(figures, "score"), "score", NAN) == best);
    json_decref(figures);
    event_log_free(&log);
}

static void endless_remarks_stay_within_the_room(void **state) {
    (void)state;
    struct event_log log = {0};
    lose_a_worker(&log);
    for (int i = 0; i < 120000; i++) {
        add(&log, "phase", json_pack("{ss}", "phase", i % 2 ? "train" : "wait"));
        assert_true(log.bytes < 5 * (uint64_t)MIB && log.course.phases.count <= 1024);
    }
    json_t *figures = figures_that_survive_a_restart(&log);
    assert_int_equal(json_get_int(figures, "recoveries", 0), 1);
    json_decref(figures);
    event_log_free(&log);
}

static void a_slow_follower_misses_nothing_and_a_stuck_one_is_left_behind(void **state) {
    (void)state;
    struct event_log log = {0};
    char text[1000] = "";
    memset(text, 'x', sizeof(text) - 1);
    first_unread = 5000;
    for (int round = 0; round < 70000; round++) {
        add(&log, "round", json_pack("{si ss}", "round", round, "padding", text));
        if (round == 25000)
            assert_int_equal(log.events.count - event_log_find(&log, first_unread),
                             log.next - first_unread);
    }
    assert_true(log.bytes < 45 * (uint64_t)MIB);
    first_unread = UINT64_MAX;
    event_log_free(&log);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_job_keeps_its_best_round_and_its_recoveries),
        cmocka_unit_test(a_long_search_keeps_every_trial),
        cmocka_unit_test(a_slow_follower_misses_nothing_and_a_stuck_one_is_left_behind),
        cmocka_unit_test(endless_remarks_stay_within_the_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
