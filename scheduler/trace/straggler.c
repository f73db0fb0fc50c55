#include "scheduler/trace/straggler.h"

#include "common/text.h"

enum { PULSES_MIN = 3, LATE_MS_MIN = 1000 };
/* Of the time that the others train or load. */
#define LAG_SHARE_MIN 0.2

/* One lane's figure against the mean of the others'. */
struct contest {
    const struct lane *highest;
    double high, sum;
    size_t count;
};

static void enter(struct contest *contest, const struct lane *lane, double figure) {
    if (contest->count++ == 0 || figure > contest->high) {
        contest->highest = lane;
        contest->high = figure;
    }
    contest->sum += figure;
}

static double others_mean(const struct contest *contest) {
    return contest->count > 1 ? (contest->sum - contest->high) / (double)(contest->count - 1)
                              : contest->high;
}

static json_t *verdict(const struct contest *contest, json_t *reason) {
    return json_pack("{ss so}", "worker", contest->highest->name, "reason", reason);
}

static json_t *find_in_training(const struct timeline *timeline) {
    struct contest awake = {0};
    list_each (lane, &timeline->present, struct lane, link)
        if (lane->awake_count >= PULSES_MIN)
            enter(&awake, lane,
                  (double)lane->awake_permille_sum / (double)lane->awake_count / 1000);
    if (awake.highest == NULL || awake.high - others_mean(&awake) < LAG_SHARE_MIN)
        return NULL;
    return verdict(&awake, json_sprintf("in training the others wait %.0f%% of the time, it %.0f%%",
                                        100 * (1 - others_mean(&awake)), 100 * (1 - awake.high)));
}

static bool is_loading(const struct lane *lane) {
    array_each (span, &lane->running)
        if (strcmp(span->work, "load") == 0)
            return true;
    return false;
}

static json_t *find_in_loading(const struct timeline *timeline, uint64_t began_ms,
                               uint64_t now_ms) {
    struct contest took = {0};
    list_each (lane, &timeline->present, struct lane, link)
        if (is_loading(lane) || lane->loaded_ms != 0)
            enter(&took, lane, (double)((is_loading(lane) ? now_ms : lane->loaded_ms) - began_ms));
    double late_ms = took.high - others_mean(&took);
    if (took.highest == NULL || late_ms < LATE_MS_MIN ||
        late_ms < LAG_SHARE_MIN * others_mean(&took))
        return NULL;
    return verdict(&took,
                   json_sprintf(is_loading(took.highest)
                                    ? "still loading; the others have waited %s at the barrier"
                                    : "it reached the barrier %s after the others",
                                format_duration(late_ms / 1000).text));
}

json_t *straggler_find(const struct timeline *timeline, uint64_t load_began_ms, uint64_t now_ms) {
    json_t *found = find_in_training(timeline);
    return found ? found : find_in_loading(timeline, load_began_ms, now_ms);
}
