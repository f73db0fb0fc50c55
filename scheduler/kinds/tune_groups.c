/* How many groups a search has, and how large they are. docs/sharing.md has the rules. */
#include "common/text.h"
#include "proto/release.h"
#include "scheduler/kinds/sizing.h"
#include "scheduler/kinds/tune.h"

#include <math.h>
#include <sys/param.h>

/* Without --parallel. Each group reads the sample for the bin edges, and sends its rounds. */
enum { GROUPS_CHOSEN_MAX = 64 };

static size_t groups_asked(const struct job *job) {
    return (size_t)json_get_int(job_spec(job), "parallel", 0);
}

static bool has_fixed_workers(const struct job *job) {
    return json_object_get(job_spec(job), "workers") != NULL;
}

bool groups_check_parallel(struct job *job, struct error *error) {
    struct worker_pool pool = job_survey_workers(job);
    size_t count = has_fixed_workers(job) ? job_worker_count(job) : pool.workers.count;
    array_free(&pool.workers);
    return groups_asked(job) <= count ||
           fail_as(error, ERROR_USAGE,
                   "--parallel %zu needs a worker for each group, and there %s only %zu",
                   groups_asked(job), count == 1 ? "is" : "are", count);
}

/* What there is to make groups of. */
struct material {
    const struct tune *tune;
    struct workload workload;
    struct worker_offer typical;
    size_t at_hand, in_all; /* workers */
    double cpus;            /* of those at hand */
    size_t least;           /* workers that hold the matrix, or more than `in_all` */
    int64_t rounds;         /* of a trial that goes all the way */
};

static void survey(struct job *job, struct material *material) {
    struct worker_pool pool = job_survey_workers(job);
    size_t own = job_worker_count(job);
    double threads = 0;
    material->in_all = has_fixed_workers(job) ? own : MAX(pool.workers.count, own);
    material->at_hand = sizing_is_free(job) ? MAX(pool.in_reach, own) : own;
    material->typical.memory_bytes = UINT64_MAX;
    for (size_t i = 0; i < MIN(material->at_hand, pool.workers.count); i++) {
        const struct worker_offer *worker = &pool.workers.items[i];
        threads += worker->threads;
        material->cpus += worker->adds_no_cpus ? 0 : worker->threads;
        material->typical.memory_bytes = MIN(material->typical.memory_bytes, worker->memory_bytes);
    }
    material->typical.threads = (uint32_t)fmax(threads / (double)material->at_hand, 1);
    material->cpus = fmax(material->cpus, 1);
    array_free(&pool.workers);
}

static size_t count_to_hold_matrix(const struct material *material) {
    size_t count = 1;
    for (; count <= material->in_all; count++) {
        struct crew crew = crew_of_alike(&material->workload, &material->typical, count);
        if (crew_holds_matrix(&crew, &material->workload))
            break;
    }
    return count;
}

struct grouping {
    size_t groups, size;
};

static double search_seconds(const struct material *material, struct grouping grouping) {
    const struct workload *workload = &material->workload;
    struct crew crew = crew_of_alike(workload, &material->typical, grouping.size);
    crew.threads = fmin(crew.threads, material->cpus / (double)grouping.groups);
    double seconds =
        crew_round_seconds(&crew, workload) *
        trials_count_rounds_in_a_row(material->tune->search, material->rounds, grouping.groups);
    if (grouping.groups > 1)
        seconds += crew_copy_seconds(&crew, workload);
    if (grouping.groups > 1 || material->tune->leader.run.dataset->state != DATASET_BUILT)
        seconds += crew_build_seconds(&crew, workload);
    return seconds;
}

/* Of the groupings that are about as fast as any, the one with the fewest workers, and then groups.
 */
static struct grouping choose_grouping(const struct material *material, size_t fewest,
                                       size_t most) {
    struct choice {
        struct grouping grouping;
        double seconds;
    };
    ARRAY(struct choice) choices = {0};
    bool is_free = sizing_is_free(material->tune->leader.job);
    double best = INFINITY;
    for (size_t groups = fewest; groups <= most; groups++) {
        size_t largest = MAX(material->at_hand / groups, material->least);
        for (size_t size = is_free ? material->least : largest; size <= largest; size++) {
            struct grouping grouping = {groups, size};
            array_push(&choices, (struct choice){grouping, search_seconds(material, grouping)});
            best = fmin(best, choices.items[choices.count - 1].seconds);
        }
    }
    struct grouping chosen = {0};
    array_each (choice, &choices) {
        struct grouping grouping = choice->grouping;
        if (choice->seconds * (1 - GAIN_MIN) <= best &&
            (chosen.groups == 0 ||
             (is_free && grouping.groups * grouping.size < chosen.groups * chosen.size)))
            chosen = grouping;
    }
    array_free(&choices);
    return chosen;
}

/* The model knows neither GPUs nor what a change of results would cost, and a search that release
 * 0.1 began goes on as it was. */
static bool may_choose_groups(struct job *job) {
    return sizing_placement(job) == PLACEMENT_MOVABLE && !spec_is_of_0_1(job_spec(job));
}

static struct grouping plan(struct job *job, const struct material *material) {
    size_t trials = trials_count_due(material->tune->search), asked = groups_asked(job);
    size_t most = MIN(trials, (asked ? material->in_all : material->at_hand) / material->least);
    if (asked > 0)
        most = MIN(most, asked);
    else
        most = may_choose_groups(job) ? MIN(most, GROUPS_CHOSEN_MAX) : 1;
    if (most <= 1)
        return (struct grouping){1, material->at_hand};
    return choose_grouping(material, asked ? most : 1, most);
}

static bool check_memory(struct job *job, const struct material *material, struct error *error) {
    /* A search that has lost workers since it started makes do with fewer groups. */
    size_t asked = MIN(MIN(groups_asked(job), material->tune->trial_count), material->in_all);
    size_t room = material->in_all / material->least;
    if (asked <= MAX(room, 1))
        return true;
    return fail_as(error, ERROR_USAGE,
                   "--parallel %zu: each group holds a copy of the matrix, about %s, and the %zu "
                   "workers have memory for %s; use --parallel %zu, or more workers",
                   groups_asked(job),
                   format_bytes((uint64_t)workload_bytes(&material->workload)).text,
                   material->in_all, room == 0 ? "none" : format_count(room).text, MAX(room, 1));
}

static void split_workers(struct tune *tune, const struct material *material,
                          struct grouping grouping) {
    struct job *job = tune->leader.job;
    size_t own = job_worker_count(job), first = 0;
    size_t spare = sizing_is_free(job) ? 0 : own - MIN(own, grouping.groups * grouping.size);
    job_say(job, "running %zu trials at a time, each on %s%zu worker%s with a copy of the rows",
            grouping.groups, spare > 0 ? "at least " : "", grouping.size, plural(grouping.size));
    if (tune->leader.run.follows_ranks)
        job_warn(job, "these trials' scores depend on how rows are shared, and so on --parallel");
    for (size_t i = 0; i < grouping.groups; i++) {
        size_t size = grouping.size + (i < spare), passed = MIN(size, own - first);
        struct runner *runner =
            runner_add_group(&tune->leader, (struct worker_wish){material->least, size});
        job_pass_workers(runner->job, first, passed);
        first += passed;
    }
    job_set_resting(job, true);
}

void groups_form(struct tune *tune, bool is_new) {
    struct job *job = tune->leader.job;
    struct training *run = &tune->leader.run;
    int64_t rounds = (int64_t)sizing_expect_rounds(run, json_get_int(job_spec(job), "rounds", 1));
    struct material material = {tune, workload_of(run->dataset), .rounds = rounds};
    struct error error;
    survey(job, &material);
    material.least = count_to_hold_matrix(&material);
    if (is_new && !check_memory(job, &material, &error)) {
        job_fail(job, &error);
        return;
    }
    struct grouping grouping = plan(job, &material);
    if (grouping.groups > 1) {
        split_workers(tune, &material, grouping);
        return;
    }
    array_push(&tune->runners, &tune->leader);
    bool may_resize =
        sizing_is_free(job) && job_dataset(job) == NULL && trials_count_due(tune->search) > 0;
    if (!may_resize || !sizing_choose(job, trials_count_rounds_in_a_row(tune->search, rounds, 1)))
        runner_take_work(job);
}

static size_t count_awake_runners(const struct tune *tune) {
    size_t count = 0;
    array_each (runner, &tune->runners)
        count += !(*runner)->is_resting;
    return count;
}

static double count_rounds_left(const struct runner *runner) {
    int64_t rounds = json_get_int(runner->run.request.spec, "rounds", 1);
    if (runner->trial == NULL)
        return sizing_expect_rounds(&runner->run, rounds - runner->run.rounds_done);
    uint64_t done, total;
    trials_count_rounds(runner->tune->search, rounds, &done, &total);
    return (double)(total - MIN(done, total)) * sizing_expect_rounds(&runner->run, rounds) /
           (double)rounds;
}

/* The sizes of the groups that the workers in reach would make, none smaller than the runner's. */
static size_t list_new_groups(const struct runner *runner, const struct workload *workload,
                              size_t *sizes, size_t most) {
    struct worker_pool pool = job_survey_workers(runner->job);
    size_t own = job_worker_count(runner->job), count = 0;
    struct crew crew = {0};
    for (size_t i = own; i < pool.in_reach && count < most; i++) {
        if (pool.workers.items[i].adds_no_cpus)
            continue;
        crew_add(&crew, workload, &pool.workers.items[i]);
        if (crew.workers >= own && crew_holds_matrix(&crew, workload)) {
            sizes[count++] = crew.workers;
            crew = (struct crew){0};
        }
    }
    array_free(&pool.workers);
    return count;
}

static double saved_seconds(const struct runner *runner, const struct workload *workload,
                            size_t new_groups) {
    struct crew crew = sizing_present_crew(runner->job, workload);
    double awake = (double)count_awake_runners(runner->tune);
    double seconds = count_rounds_left(runner) * sizing_pace(runner->job, workload) *
                     crew_round_seconds(&crew, workload);
    double saved = seconds / awake - seconds / (awake + (double)new_groups);
    return saved > SAVING_PER_COST_MIN * sizing_change_seconds(&crew, workload) ? saved : 0;
}

/* How many more groups the trials that wait could use. */
static size_t count_useful_groups(const struct runner *runner, const struct workload *workload) {
    const struct tune *tune = runner->tune;
    if (groups_asked(runner->job) > 0 || !may_choose_groups(runner->job) ||
        tune->runners.count >= GROUPS_CHOSEN_MAX)
        return 0;
    size_t count = MIN(runners_count_lacking(tune), GROUPS_CHOSEN_MAX - tune->runners.count);
    return saved_seconds(runner, workload, count) > 0 ? count : 0;
}

static bool add_groups(struct runner *runner, const struct workload *workload, size_t most) {
    size_t sizes[GROUPS_CHOSEN_MAX], count = list_new_groups(runner, workload, sizes, most);
    double saved = saved_seconds(runner, workload, count);
    if (saved == 0)
        return false;
    size_t awake = count_awake_runners(runner->tune);
    job_say(runner->job, "growing from %zu to %zu trials at a time, which should save about %s",
            awake, awake + count, format_duration(round(saved)).text);
    for (size_t i = 0; i < count; i++)
        job_reserve_workers(runner_add_group(runner, (struct worker_wish){sizes[i], sizes[i]})->job,
                            sizes[i]);
    return true;
}

static bool is_first_at_work(const struct runner *runner) {
    array_each (other, &runner->tune->runners)
        if ((*other)->run.has_run)
            return *other == runner;
    return false;
}

/* A further group sends no histograms to the others, so that comes before a larger one. */
void groups_grow(struct job *job) {
    struct runner *runner = job_state(job);
    if (!sizing_is_free(job) || !sizing_may_grow(job))
        return;
    struct workload workload = workload_of(runner->run.dataset);
    size_t useful = count_useful_groups(runner, &workload);
    if (useful == 0) {
        sizing_grow(job, count_rounds_left(runner) / (double)count_awake_runners(runner->tune));
    } else if (!add_groups(runner, &workload, useful)) {
        job_wish(job)->useful = is_first_at_work(runner) ? job_worker_count(job) * (1 + useful) : 0;
    }
}
