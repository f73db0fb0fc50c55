#include "scheduler/kinds/trials.h"

#include "common/array.h"
#include "common/text.h"
#include "proto/search.h"

#include <math.h>

/* At each rung, one trial in so many goes on, for so many times the rounds. */
enum { HALVING_FACTOR = 3 };

int trial_number(const json_t *trial) {
    return (int)json_get_int(trial, "trial", 0);
}

bool trial_is(const json_t *trial, const char *state) {
    return json_text_is(trial, "state", state);
}

void trial_set_state(json_t *trial, const char *state) {
    json_object_set_new(trial, "state", json_string(state));
}

void trial_set_running(const json_t *search, json_t *trial) {
    trial_set_state(trial, "running");
    json_object_set_new(trial, "rung", json_integer(json_get_int(search, "rung", 0)));
}

static int64_t divide_up(int64_t number) {
    return (number + HALVING_FACTOR - 1) / HALVING_FACTOR;
}

json_t *trials_new(const json_t *spec, struct error *error) {
    json_t *all = search_trials(spec, error), *params;
    if (all == NULL)
        return NULL;
    size_t i;
    json_array_foreach (all, i, params)
        json_array_set_new(all, i,
                           json_pack("{si sO ss si}", "trial", (int)i + 1, "params", params,
                                     "state", "waiting", "rounds", 0));
    int rungs = 1;
    for (int64_t step = HALVING_FACTOR;
         json_get_bool(spec, "halving") && step <= (int64_t)json_array_size(all) &&
         step <= json_get_int(spec, "rounds", 1);
         step *= HALVING_FACTOR)
        rungs++;
    return json_pack("{so si si}", "trials", all, "rung", 0, "rungs", rungs);
}

bool trials_vary(const json_t *search, const char *parameter) {
    const json_t *first = json_array_get(json_object_get(search, "trials"), 0);
    return json_object_get(json_object_get(first, "params"), parameter) != NULL;
}

bool trial_is_due(const json_t *search, const json_t *trial) {
    return trial_is(trial, "waiting") || trial_is(trial, "running") ||
           (trial_is(trial, "paused") &&
            json_get_int(trial, "rung", 0) < json_get_int(search, "rung", 0));
}

size_t trials_count_due(const json_t *search) {
    size_t i, count = 0;
    const json_t *trial;
    json_array_foreach (json_object_get(search, "trials"), i, trial)
        count += trial_is_due(search, trial);
    return count;
}

int64_t trials_rounds_at(const json_t *search, int64_t rung, int64_t rounds) {
    while (++rung < json_get_int(search, "rungs", 1))
        rounds = divide_up(rounds);
    return rounds;
}

void trials_count_rounds(const json_t *search, int64_t rounds, uint64_t *done, uint64_t *total) {
    const json_t *trials = json_object_get(search, "trials"), *trial;
    int64_t rung = json_get_int(search, "rung", 0), going_on = 0;
    size_t i;
    *done = *total = 0;
    json_array_foreach (trials, i, trial) {
        bool is_over =
            trial_is(trial, "done") || trial_is(trial, "dropped") || trial_is(trial, "failed");
        int64_t had = json_get_int(trial, "rounds", 0);
        *done += had;
        *total += is_over ? had : trials_rounds_at(search, rung, rounds);
        going_on += !is_over;
    }
    for (; ++rung < json_get_int(search, "rungs", 1);) {
        going_on = divide_up(going_on);
        *total += going_on * (trials_rounds_at(search, rung, rounds) -
                              trials_rounds_at(search, rung - 1, rounds));
    }
}

/* Those that are neither done, nor dropped, nor failed. */
static int64_t count_contenders(const json_t *search) {
    int64_t count = 0;
    size_t i;
    const json_t *trial;
    json_array_foreach (json_object_get(search, "trials"), i, trial)
        count += trial_is_due(search, trial) || trial_is(trial, "paused");
    return count;
}

double trials_count_rounds_in_a_row(const json_t *search, int64_t rounds, size_t groups) {
    int64_t trials = (int64_t)trials_count_due(search), going_on = count_contenders(search);
    double total = 0;
    for (int64_t rung = json_get_int(search, "rung", 0); rung < json_get_int(search, "rungs", 1);
         rung++) {
        int64_t before = rung > 0 ? trials_rounds_at(search, rung - 1, rounds) : 0;
        total += ceil((double)trials / (double)groups) *
                 (double)(trials_rounds_at(search, rung, rounds) - before);
        trials = going_on = divide_up(going_on);
    }
    return total;
}

struct standing {
    double keys[3]; /* the less the better */
    json_t *trial;
};

static int best_first(const void *left, const void *right) {
    const struct standing *a = left, *b = right;
    for (size_t i = 0; i < COUNT_OF(a->keys); i++)
        if (a->keys[i] != b->keys[i])
            return a->keys[i] < b->keys[i] ? -1 : 1;
    return 0;
}

json_t *trials_ranked(const json_t *search) {
    ARRAY(struct standing) standings = {0};
    double sign = json_get_bool(search, "is_maximised") ? -1 : 1;
    size_t i;
    json_t *trial, *ranked = json_array();
    json_array_foreach (json_object_get(search, "trials"), i, trial) {
        double distance = trial_is(trial, "done") ? INFINITY : json_get_number(trial, "rung", 0);
        /* Digits past a float's depend on the order in which workers summed their rows. */
        float score = (float)json_get_number(trial, "score", 0);
        array_push(&standings, (struct standing){{trial_is(trial, "failed") ? INFINITY : -distance,
                                                  sign * score, (double)i},
                                                 trial});
    }
    array_sort(&standings, best_first);
    array_each (standing, &standings)
        json_array_append(ranked, standing->trial);
    array_free(&standings);
    return ranked;
}

json_t *trials_leading(const json_t *search) {
    json_t *leading = json_array(), *trial;
    if (json_get_int(search, "rung", 0) + 1 >= json_get_int(search, "rungs", 1))
        return leading;
    json_t *ranked = trials_ranked(search);
    size_t i, places = (size_t)divide_up(count_contenders(search));
    json_array_foreach (ranked, i, trial)
        if (trial_is(trial, "paused") && !trial_is_due(search, trial) &&
            json_array_size(leading) < places)
            json_array_append(leading, trial);
    json_decref(ranked);
    return leading;
}

bool trials_climb(json_t *search, json_t *dropped) {
    json_t *ranked = trials_ranked(search), *trial, *best = json_array_get(ranked, 0);
    int64_t paused = 0;
    size_t i;
    json_array_foreach (ranked, i, trial)
        paused += trial_is(trial, "paused");
    int64_t places = divide_up(paused);
    json_array_foreach (ranked, i, trial) {
        if (trial_is(trial, "paused") && places-- <= 0) {
            trial_set_state(trial, "dropped");
            json_array_append(dropped, trial);
        }
    }
    /* All that went on have failed, so the next best gets its chance. */
    bool revives = paused == 0 && trial_is(best, "dropped");
    if (revives)
        trial_set_state(best, "waiting");
    if (paused > 0)
        json_object_set_new(search, "rung", json_integer(json_get_int(search, "rung", 0) + 1));
    json_decref(ranked);
    return paused > 0 || revives;
}

static json_t *typed(const char *text) {
    int64_t integer;
    double number;
    if (text_to_integer(text, &integer))
        return json_integer(integer);
    return text_to_number(text, &number) && isfinite(number) ? json_real(number)
                                                             : json_string(text);
}

json_t *trial_shown(const json_t *search, const json_t *trial) {
    json_t *shown = json_copy((json_t *)trial), *params = json_object(), *value;
    const char *key;
    json_object_foreach (json_object_get(trial, "params"), key, value)
        json_object_set_new(params, key, typed(json_string_value(value)));
    json_object_set_new(shown, "params", params);
    json_object_set(shown, "metric", json_object_get(search, "metric"));
    json_object_set(shown, "higher_is_better", json_object_get(search, "is_maximised"));
    json_object_del(shown, "rung");
    return shown;
}
