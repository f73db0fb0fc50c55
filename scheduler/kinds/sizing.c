#include "scheduler/kinds/sizing.h"

#include "proto/job_options.h"
#include "proto/limits.h"
#include "proto/params.h"
#include "proto/search.h"

#include <math.h>
#include <sys/param.h>

enum {
    GROWTH_CHECK_MS = 1000,
    /* With early stopping, a run is counted on for this many times its patience, or for as long
     * again as it has lasted. */
    ROUNDS_PER_PATIENCE = 10,
};
/* For the checkpoint, new processes and the collective, however few the rows. */
#define CHANGE_SECONDS_MIN 0.5

static bool spec_follows_ranks(const json_t *spec) {
    json_t *params = params_from_spec(spec), *trials = search_parameter_sets(spec, params), *trial;
    bool follows = false;
    size_t index;
    json_array_foreach (trials, index, trial)
        follows |= params_follow_ranks(trial, spec);
    json_decref(trials);
    json_decref(params);
    return follows;
}

enum placement sizing_placement(struct job *job) {
    struct training *run = job_state(job);
    if (!run->has_read_spec)
        run->follows_ranks |= spec_follows_ranks(job_spec(job));
    run->has_read_spec = true;
    if (!run->follows_ranks && !spec_wants_gpus(job_spec(job)))
        return PLACEMENT_MOVABLE;
    return job_leader(job) == job ? PLACEMENT_ON_ALL : PLACEMENT_FIXED;
}

bool sizing_is_free(struct job *job) {
    return json_object_get(job_spec(job), "workers") == NULL &&
           sizing_placement(job) == PLACEMENT_MOVABLE;
}

double sizing_expect_rounds(const struct training *run, int64_t rounds) {
    int64_t patience = json_get_int(run->request.spec, "early-stopping", 0);
    if (patience > 0)
        rounds = MIN(rounds, MAX(patience * ROUNDS_PER_PATIENCE, run->rounds_done));
    return (double)MAX(rounds, 0);
}

/* The pool's first workers, and past its end further ones like its last. */
struct lineup {
    struct worker_pool pool;
    const struct workload *workload;
    struct crew crew;
};

/* Returns false when the crew has `most` already. */
static bool lineup_add(struct lineup *lineup, size_t most) {
    size_t index = lineup->crew.workers, count = lineup->pool.workers.count;
    if (index >= MIN(most, GANG_SIZE_MAX) || count == 0)
        return false;
    struct worker_offer worker = lineup->pool.workers.items[MIN(index, count - 1)];
    worker.adds_no_cpus &= index < count;
    crew_add(&lineup->crew, lineup->workload, &worker);
    return true;
}

static struct crew first_of(struct lineup lineup, size_t count) {
    while (lineup_add(&lineup, count))
        continue;
    return lineup.crew;
}

/* All that the cluster has, if even those do not. */
static size_t count_to_hold_matrix(struct lineup lineup) {
    while (lineup_add(&lineup, lineup.pool.workers.count))
        if (crew_holds_matrix(&lineup.crew, lineup.workload))
            break;
    return lineup.crew.workers;
}

static double run_seconds(const struct crew *crew, const struct workload *workload, double rounds) {
    return crew_build_seconds(crew, workload) + rounds * crew_round_seconds(crew, workload);
}

/* The fewest from `least` to `most` that are about as fast as any. */
static struct crew fastest_crew(const struct lineup *lineup, size_t least, size_t most,
                                double rounds) {
    double best = INFINITY;
    struct lineup trial = *lineup;
    while (lineup_add(&trial, MAX(least, most)))
        if (trial.crew.workers >= least)
            best = fmin(best, run_seconds(&trial.crew, trial.workload, rounds));
    for (trial = *lineup; lineup_add(&trial, MAX(least, most));)
        if (trial.crew.workers >= least &&
            run_seconds(&trial.crew, trial.workload, rounds) * (1 - GAIN_MIN) <= best)
            break;
    return trial.crew;
}

static void say_choice(struct job *job, size_t count, size_t least, size_t before) {
    if (count > before && count == least)
        job_say(job, "taking %zu workers, as fewer would not hold the matrix in memory", count);
    else if (count > before)
        job_say(job, "taking %zu workers, as that is faster", count);
    else
        job_say(job,
                "going on with %zu of the %zu workers, as more would be no faster (see --workers)",
                count, before);
}

bool sizing_choose(struct job *job, double rounds_left) {
    struct training *run = job_state(job);
    struct workload workload = workload_of(run->dataset);
    struct lineup lineup = {job_survey_workers(job), &workload};
    size_t before = job_worker_count(job), least = count_to_hold_matrix(lineup);
    size_t count = fastest_crew(&lineup, least, lineup.pool.in_reach, rounds_left).workers;
    *job_wish(job) = (struct worker_wish){
        least, count, fastest_crew(&lineup, least, GANG_SIZE_MAX, rounds_left).workers};
    array_free(&lineup.pool.workers);
    if (count == before || count == 0)
        return false;
    say_choice(job, count, least, before);
    job_reserve_workers(job, count);
    training_change_workers(job);
    return true;
}

struct crew sizing_present_crew(const struct job *job, const struct workload *workload) {
    struct crew crew = {0};
    for (size_t i = 0; i < job_worker_count(job); i++) {
        const struct job_worker *worker = job_worker_at(job, i);
        crew_add(&crew, workload, &(struct worker_offer){worker->threads, worker->memory_bytes});
    }
    return crew;
}

bool sizing_may_grow(struct job *job) {
    struct training *run = job_state(job);
    const struct training_gang *gang = &run->attempt.gang;
    if (gang->stage != GANG_BOOSTING || gang->rounds == 0 || gang->running < gang->size ||
        job_now_ms(job) < run->next_growth_check_ms)
        return false;
    run->next_growth_check_ms = job_now_ms(job) + GROWTH_CHECK_MS;
    return true;
}

double sizing_pace(struct job *job, const struct workload *workload) {
    const struct training_gang *gang = &((struct training *)job_state(job))->attempt.gang;
    struct crew crew = sizing_present_crew(job, workload);
    double seconds = (double)(gang->last_round_ms - gang->boosting_since_ms) / 1000;
    return seconds / (double)gang->rounds / crew_round_seconds(&crew, workload);
}

double sizing_change_seconds(const struct crew *crew, const struct workload *workload) {
    return CHANGE_SECONDS_MIN + crew_build_seconds(crew, workload) +
           crew_copy_seconds(crew, workload);
}

struct growth {
    size_t workers; /* 0 if it is not worth it */
    double saved_seconds, cost_seconds;
};

static struct growth plan_growth(const struct lineup *lineup, size_t present, size_t most,
                                 double pace, double rounds_left) {
    const struct workload *workload = lineup->workload;
    struct crew before = first_of(*lineup, present),
                after = fastest_crew(lineup, present, most, rounds_left);
    struct growth growth = {.saved_seconds = rounds_left * pace *
                                             (crew_round_seconds(&before, workload) -
                                              crew_round_seconds(&after, workload)),
                            .cost_seconds = sizing_change_seconds(&after, workload)};
    if (growth.saved_seconds > SAVING_PER_COST_MIN * growth.cost_seconds)
        growth.workers = after.workers;
    return growth;
}

void sizing_grow(struct job *job, double rounds_left) {
    struct training *run = job_state(job);
    struct workload workload = workload_of(run->dataset);
    struct lineup lineup = {job_survey_workers(job), &workload};
    size_t present = job_worker_count(job);
    double pace = sizing_pace(job, &workload);
    struct growth growth = plan_growth(&lineup, present, lineup.pool.in_reach, pace, rounds_left);
    job_wish(job)->useful = plan_growth(&lineup, present, GANG_SIZE_MAX, pace, rounds_left).workers;
    array_free(&lineup.pool.workers);
    if (growth.workers <= present)
        return;
    job_say(job, "growing from %zu to %zu workers, which should save about %s and cost %s", present,
            growth.workers, format_duration(round(growth.saved_seconds)).text,
            format_duration(ceil(growth.cost_seconds)).text);
    job_wish(job)->most = growth.workers;
    job_reserve_workers(job, growth.workers);
    training_change_workers(job);
}
