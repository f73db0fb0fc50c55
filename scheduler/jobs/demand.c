/* How many workers a job asks for, and which. */
#include "proto/job_options.h"
#include "scheduler/jobs/internal.h"

#include <sys/param.h>

bool demand_accepts(const struct demand *demand, const struct member_record *member) {
    return !member->is_draining && (member->worker.gpus > 0 || !demand->wants_gpus) &&
           id_map_get(&demand->job->shunned, member->worker.id) == NULL;
}

bool job_asks_for_workers(const struct job *job) {
    return !job_has_ended(job) && job->selection.is_open && job->selection.candidates.count == 0 &&
           !job->turn.is_resting && !job_leader(job)->is_paused;
}

struct worker_wish *job_wish(struct job *job) {
    return &job->wish;
}

static enum placement placement_of(const struct job *job) {
    return job->kind->placement ? job->kind->placement((struct job *)job) : PLACEMENT_FIXED;
}

static size_t workers_asked(const struct job *job) {
    if (job->kind->is_dry_run)
        return 1;
    return job->leader ? 0 : (size_t)json_get_int(job->spec, "workers", 0);
}

/* A job that has begun goes on with whoever is left. */
static size_t count_awaited(const struct job *job) {
    const struct selection *selection = &job->selection;
    bool has_begun = job->stage == JOB_RUNNING || selection->expected > 0;
    size_t awaited = has_begun ? 1 : MAX(workers_asked(job), 1);
    if (job->jobs->now_ms - selection->since_ms < RETURN_MS)
        awaited = MAX(awaited, selection->expected);
    return awaited;
}

/* `own` is how many of the workers that it had are still fit. */
static void size_demand(const struct job *job, size_t own, struct demand *demand) {
    enum placement placement = placement_of(job);
    size_t asked = workers_asked(job);
    bool is_first = job->stage == JOB_WAITING;
    demand->least = job->wish.least;
    demand->most = asked ? asked : job->wish.most;
    demand->knows_most = demand->most > 0;
    if (asked > 0 && (is_first || !job->selection.follows_loss))
        demand->least = is_first ? asked : job->workers.count;
    /* A named dataset stays where it is, and after a restart it is spread as `load` spread it. */
    if (asked == 0 && is_first && own == 0 && (placement == PLACEMENT_ON_ALL || job->dataset))
        demand->least = demand->fit;
    demand->needs_own = own > 0 && (job->dataset != NULL || placement != PLACEMENT_MOVABLE);
    bool keeps_size = demand->needs_own && own == job->workers.count &&
                      (job->dataset != NULL || !job->selection.follows_loss);
    if (demand->most == 0)
        demand->most = keeps_size ? own : GANG_SIZE_MAX;
    if (demand->needs_own) {
        demand->least = MAX(demand->least, own);
        demand->most = MAX(demand->most, own);
    }
    demand->least = MAX(MIN(MIN(demand->least, demand->fit), demand->most), 1);
}

struct demand job_demand(const struct job *job) {
    struct demand demand = {job, spec_wants_gpus(job_spec(job)) && !job->kind->is_dry_run,
                            .awaited = count_awaited(job)};
    size_t own = 0;
    id_map_each (member, &job->jobs->members, struct member_record) {
        bool is_fit = demand_accepts(&demand, member);
        demand.fit += is_fit;
        own += is_fit && job_has_worker(job, member->worker.id);
    }
    size_demand(job, own, &demand);
    return demand;
}

size_t job_count_fit_workers(const struct job *job) {
    return job_demand(job).fit;
}

static bool is_unclaimed(const struct member_record *member) {
    return member->holder == NULL && member->promised_to == NULL;
}

enum reach { REACH_OWN, REACH_FREE, REACH_OF_LOWER, REACH_BUSY, REACH_COUNT };

static enum reach reach_of(const struct job *job, const struct member_record *member) {
    const struct job *holder = member->holder;
    if (holder == job)
        return REACH_OWN;
    if (is_unclaimed(member))
        return REACH_FREE;
    return member->promised_to == NULL && holder->priority < job->priority ? REACH_OF_LOWER
                                                                           : REACH_BUSY;
}

struct worker_pool job_survey_workers(const struct job *job) {
    struct demand demand = job_demand(job);
    struct member_record **members = jobs_sort_members(job->jobs);
    struct worker_pool pool = {0};
    struct id_map machines = {0};
    for (enum reach reach = REACH_OWN; reach < REACH_COUNT; reach++) {
        pool.in_reach = pool.workers.count;
        for (struct member_record **at = members; *at != NULL; at++) {
            struct member_record *member = *at;
            if (reach_of(job, member) != reach || !demand_accepts(&demand, member))
                continue;
            bool shares_cpus = id_map_get(&machines, member->cpus_id) != NULL;
            if (member->cpus_id != 0 && !shares_cpus)
                id_map_put(&machines, member->cpus_id, member);
            array_push(&pool.workers,
                       (struct worker_offer){member->worker.threads, member->worker.memory_bytes,
                                             shares_cpus});
        }
    }
    id_map_free(&machines);
    return pool;
}

void job_reserve_workers(struct job *job, size_t count) {
    struct demand demand = job_demand(job);
    struct member_record **members = jobs_sort_members(job->jobs);
    for (struct member_record **at = members; *at != NULL && job->turn.held < count; at++)
        if (is_unclaimed(*at) && demand_accepts(&demand, *at))
            member_set_holder(*at, job);
}

/* Beyond those that it holds. */
static size_t count_wanted(const struct job *job) {
    size_t wanted = job->wish.useful;
    if (job_has_ended(job) || job->turn.is_resting || job_leader(job)->is_paused)
        return 0;
    if (job_asks_for_workers(job)) {
        struct demand demand = job_demand(job);
        wanted = MAX(wanted, MAX(demand.awaited, demand.knows_most ? demand.most : demand.least));
    }
    return wanted - MIN(wanted, job->turn.held);
}

size_t jobs_count_wanted_workers(const struct jobs *jobs) {
    size_t wanted = 0, free_workers = 0;
    list_each (job, &jobs->unfinished, struct job, link)
        wanted += count_wanted(job);
    id_map_each (member, &jobs->members, struct member_record)
        free_workers += member->holder == NULL && !member->is_draining;
    return wanted - MIN(wanted, free_workers);
}

bool jobs_are_queued(const struct jobs *jobs) {
    list_each (job, &jobs->unfinished, struct job, link)
        if (job_asks_for_workers(job) && job_leader(job)->turn.held_with_groups == 0)
            return true;
    return false;
}
