#include "common/hash.h"
#include "scheduler/trace/straggler.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct lane *add_lane(struct timeline *timeline, uint64_t id) {
    char name[24];
    snprintf(name, sizeof(name), "w%d", (int)id);
    return timeline_lane(timeline, &(struct lane){id, .name = name, .threads = 1});
}

static void a_long_job_keeps_every_task_and_its_peak_in_a_fixed_room(void **state) {
    (void)state;
    static const char *const works[] = {"load", "survey", "train"};
    for (uint64_t seed = 1, random = 1; seed <= 20; seed++) {
        struct timeline timeline = {0};
        struct lane *lane = add_lane(&timeline, 1);
        uint64_t now_ms = 0, added[2] = {0}, kept[2] = {0}, peak = 0, kept_peak = 0;
        for (int i = 0; i < 5000; i++) {
            uint64_t from_ms = now_ms + random_below(&random, 1 << seed);
            bool fails = random_below(&random, 50) == 0;
            now_ms = from_ms + random_below(&random, 1 << random_below(&random, seed));
            struct span span = {from_ms, now_ms, 1, .tasks = 1, fails ? SPAN_FAILED : SPAN_DONE};
            span_set_work(&span, bytes_of_text(works[random_below(&random, COUNT_OF(works))]));
            lane_add_span(&timeline, lane, &span);
            added[fails]++;
            struct sample sample = {now_ms, random_next(&random) >> 20};
            lane_add_sample(&timeline, lane, sample);
            peak = sample.memory_bytes > peak ? sample.memory_bytes : peak;
            assert_true(lane->spans.count <= LANE_SPANS_MAX);
            assert_true(lane->samples.count <= LANE_SAMPLES_MAX);
        }
        array_each (span, &lane->spans)
            kept[span->state == SPAN_FAILED] += span->tasks;
        array_each (sample, &lane->samples)
            kept_peak = sample->memory_bytes > kept_peak ? sample->memory_bytes : kept_peak;
        assert_memory_equal(kept, added, sizeof(kept));
        assert_int_equal(kept_peak, peak);
        timeline_free(&timeline);
    }
}

static void the_cluster_forgets_old_work_and_old_workers(void **state) {
    (void)state;
    enum { WINDOW_MS = 300000, END_MS = 10 * WINDOW_MS };
    struct timeline timeline = {.window_ms = WINDOW_MS};
    struct lane *lane = add_lane(&timeline, 1);
    for (uint64_t now_ms = 100; now_ms <= END_MS; now_ms += 100) {
        /* No two have the same owner, so none can be merged. */
        lane_add_span(&timeline, lane, &(struct span){now_ms - 50, now_ms, now_ms, .tasks = 1});
        lane_add_sample(&timeline, lane, (struct sample){now_ms});
        timeline_retire(&timeline, add_lane(&timeline, now_ms), now_ms, LEAVING_LOST,
                        "it was killed");
        assert_true(lane->spans.count <= LANE_SPANS_MAX);
        assert_true(lane->samples.count <= LANE_SAMPLES_MAX);
    }
    assert_int_equal(lane->spans.items[lane->spans.count - 1].to_ms, END_MS);
    assert_true(lane->samples.items[0].at_ms <= END_MS - WINDOW_MS);
    json_t *shown = timeline_describe(&timeline, END_MS, ""),
           *lanes = json_object_get(shown, "lanes");
    assert_int_equal(json_get_int(shown, "workers", 0), 1 + LANES_GONE_MAX);
    assert_int_equal(json_array_size(lanes), LANES_SHOWN);
    assert_string_equal(json_get_text(json_array_get(lanes, 0), "name"), "w1");
    json_decref(shown);
    timeline_free(&timeline);
}

static void assert_straggler(const struct timeline *timeline, const char *name) {
    json_t *found = straggler_find(timeline, 0, 60000);
    assert_string_equal(found ? json_get_text(found, "worker") : "none", name);
    json_decref(found);
}

static void only_a_clear_lag_makes_a_straggler(void **state) {
    (void)state;
    struct timeline timeline = {0};
    struct lane *lanes[] = {add_lane(&timeline, 1), add_lane(&timeline, 2), add_lane(&timeline, 3)};
    for (size_t i = 0; i < COUNT_OF(lanes); i++) {
        lanes[i]->loaded_ms = 20000 + 1000 * i;
        lanes[i]->awake_count = 10;
        lanes[i]->awake_permille_sum = 8000 + 500 * i;
    }
    assert_straggler(&timeline, "none");
    lanes[1]->loaded_ms = 40000;
    assert_straggler(&timeline, "w2");
    lanes[1]->awake_permille_sum = lanes[2]->awake_permille_sum = 3000;
    assert_straggler(&timeline, "w1");
    timeline_free(&timeline);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_job_keeps_every_task_and_its_peak_in_a_fixed_room),
        cmocka_unit_test(the_cluster_forgets_old_work_and_old_workers),
        cmocka_unit_test(only_a_clear_lag_makes_a_straggler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
