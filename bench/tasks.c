/* Scheduler overhead on two single-threaded workers: the workloads and the output of peer_tasks.py.
 */
#include "bench/rig.h"

#include "common/flags.h"

#include <stdio.h>

enum { ROUND_TRIPS = 200 };

static int64_t result_of(struct rig *rig, copse_future future) {
    copse_bytes result;
    check(copse_gather(rig->client, &future, 1, 120000, &result, &rig_error));
    int64_t sum = *(const int64_t *)result.data;
    check(copse_release(rig->client, &future, 1, &rig_error));
    return sum;
}

static copse_future add_numbers(struct rig *rig, int64_t a, int64_t b) {
    copse_task task = rig->add;
    task.argument = (copse_bytes){(int64_t[]){a, b}, 2 * sizeof(int64_t)};
    copse_future future;
    check(copse_submit(rig->client, &task, &future, &rig_error));
    return future;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_round_trip(struct rig *rig) {
    double seconds[ROUND_TRIPS];
    for (int i = 0; i < ROUND_TRIPS; i++) {
        double start = seconds_now();
        check_that(result_of(rig, add_numbers(rig, i, 1)) == i + 1, "a wrong sum in a round trip");
        seconds[i] = seconds_now() - start;
    }
    qsort(seconds, ROUND_TRIPS, sizeof(*seconds), ascending);
    return seconds[ROUND_TRIPS / 2];
}

static double time_map(struct rig *rig, size_t count) {
    double start = seconds_now();
    rig_gather_map(rig, rig_submit_map(rig, count), count);
    return seconds_now() - start;
}

static double time_tree(struct rig *rig, size_t leaves) {
    double start = seconds_now();
    copse_future *level = xcalloc(leaves / 2, sizeof(*level)),
                 *next = xcalloc(leaves / 2, sizeof(*next));
    for (size_t i = 0; i < leaves / 2; i++)
        level[i] = add_numbers(rig, (int64_t)(2 * i), (int64_t)(2 * i + 1));
    for (size_t count = leaves / 2; count > 1; count /= 2) {
        copse_task task = rig->add;
        task.input_count = 2;
        for (size_t i = 0; i < count / 2; i++) {
            task.inputs = &level[2 * i];
            check(copse_submit(rig->client, &task, &next[i], &rig_error));
        }
        check(copse_release(rig->client, level, count, &rig_error));
        memcpy(level, next, count / 2 * sizeof(*level));
    }
    check_that(result_of(rig, level[0]) == (int64_t)(leaves * (leaves - 1) / 2),
               "a wrong sum in the tree");
    free(level);
    free(next);
    return seconds_now() - start;
}

static void measure(struct rig *rig, size_t count) {
    double round_trip = median_round_trip(rig);
    double map_rate = (double)count / time_map(rig, count);
    double tree_rate = (double)(count - 1) / time_tree(rig, count);
    printf("{\"system\": \"copse\", \"map_per_s\": %.0f, \"tree_per_s\": %.0f, \"round_trip_us\": "
           "%.0f}\n",
           map_rate, tree_rate, round_trip * 1e6);
}

int main(int argc, char **argv) {
    (void)argc;
    static const struct flag flags[] = {
        {"log2-tasks", "N", "tasks in the map and leaves in the tree", OPTION_INTEGER, 0, "14", 1,
         23},
        {"hold", NULL, "measure once for each line of input", OPTION_SWITCH},
        {0}};
    json_t *given = flags_or_exit("tasks", "Measure Copse's overhead for each task",
                                  (const struct flag *const[]){flags, NULL}, argv);
    size_t count = (size_t)1 << json_get_int(given, "log2-tasks", 0);
    bool holds = json_get_bool(given, "hold");
    json_decref(given);
    struct rig rig;
    rig_start(&rig, 2);
    if (!holds)
        measure(&rig, count);
    while (holds && rig_hold(&rig))
        measure(&rig, count);
    rig_stop(&rig);
    return 0;
}
