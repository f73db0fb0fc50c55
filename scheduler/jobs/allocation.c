/* Dealing workers to the jobs in the queue. A job that cannot start holds up nobody behind it,
 * unless it can have others give way. Then what it has been promised is kept for it, for about a
 * round. */
#include "scheduler/jobs/internal.h"

#include "common/text.h"

#include <inttypes.h>
#include <sys/param.h>

enum { BLOCKERS_NAMED_MAX = 4 };

/* What a worker is to one job, in the order in which the job would have it. */
enum standing {
    STANDING_OWN, /* it has the job's rows, and no other job */
    STANDING_RESERVED,
    STANDING_IDLE,
    STANDING_WITH_TASKS, /* of clients, behind which the job's steps would queue */
    STANDING_YIELDING,   /* its job is giving way already */
    STANDING_OF_LOW,
    STANDING_OF_NORMAL,
    STANDING_OF_EQUAL,
    STANDING_TAKEN,
    STANDING_UNFIT,
    STANDING_COUNT
};

struct allocation {
    struct member_record **members;
    size_t member_count;
    /* For the job that is being served: */
    struct job *job;
    struct demand demand;
    enum standing *standings; /* as in `members` */
    size_t counts[STANDING_COUNT];
    ARRAY(struct member_record *) chosen;
};

static enum standing standing_of(const struct allocation *allocation,
                                 const struct member_record *member) {
    const struct job *job = allocation->job, *holder = member->holder;
    if (!demand_accepts(&allocation->demand, member))
        return STANDING_UNFIT;
    if (member->promised_to != NULL)
        return STANDING_TAKEN;
    if (holder == NULL || holder == job) {
        if (job_has_worker(job, member->worker.id))
            return STANDING_OWN;
        if (holder == job)
            return STANDING_RESERVED;
        return graph_worker_serves_clients(job->jobs->graph, member->worker.id)
                   ? STANDING_WITH_TASKS
                   : STANDING_IDLE;
    }
    if (!job_outranks(job, holder))
        return STANDING_TAKEN;
    if (holder->turn.must_end)
        return STANDING_YIELDING;
    if (holder->priority == job->priority)
        return STANDING_OF_EQUAL;
    return holder->priority == PRIORITY_LOW ? STANDING_OF_LOW : STANDING_OF_NORMAL;
}

static size_t count_up_to(const struct allocation *allocation, enum standing last) {
    size_t count = 0;
    for (size_t standing = 0; standing <= last; standing++)
        count += allocation->counts[standing];
    return count;
}

static bool is_needed(const struct allocation *allocation, size_t index) {
    return allocation->demand.needs_own && allocation->standings[index] != STANDING_UNFIT &&
           job_has_worker(allocation->job, allocation->members[index]->worker.id);
}

/* Only lower priorities give way for more than a job needs. */
static size_t count_target(const struct allocation *allocation) {
    const struct demand *demand = &allocation->demand;
    size_t idle = count_up_to(allocation, STANDING_IDLE), at_hand = idle;
    if (demand->knows_most)
        at_hand = count_up_to(allocation, STANDING_OF_NORMAL);
    else if (idle == 0)
        at_hand = count_up_to(allocation, STANDING_WITH_TASKS);
    return MAX(MIN(at_hand, demand->most), demand->least);
}

/* Returns false if the job cannot have what it needs. */
static bool choose(struct allocation *allocation) {
    size_t target = count_target(allocation);
    allocation->chosen.count = 0;
    if (count_up_to(allocation, STANDING_OF_EQUAL) < target)
        return false;
    for (size_t i = 0; i < allocation->member_count; i++) {
        if (is_needed(allocation, i) && allocation->standings[i] == STANDING_TAKEN)
            return false;
        if (is_needed(allocation, i))
            array_push(&allocation->chosen, allocation->members[i]);
    }
    for (enum standing standing = 0; standing < STANDING_TAKEN; standing++)
        for (size_t i = 0; i < allocation->member_count && allocation->chosen.count < target; i++)
            if (allocation->standings[i] == standing && !is_needed(allocation, i))
                array_push(&allocation->chosen, allocation->members[i]);
    return true;
}

static bool would_use(const struct allocation *allocation, size_t index) {
    const struct demand *demand = &allocation->demand;
    return allocation->standings[index] != STANDING_UNFIT &&
           (!demand->needs_own || demand->least > allocation->job->workers.count ||
            is_needed(allocation, index));
}

static int compare_ids(const void *left, const void *right) {
    const uint64_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

static void explain_queueing(const struct allocation *allocation) {
    struct job *job = allocation->job;
    if (job_leader(job)->turn.held_with_groups > job->turn.held)
        return;
    ARRAY(uint64_t) ids = {0};
    /* A job's workers mostly stand in a row, so leaving out repeats leaves little to sort. */
    const struct job *previous = NULL;
    for (size_t i = 0; i < allocation->member_count; i++) {
        const struct member_record *member = allocation->members[i];
        const struct job *blocker = member->holder ? member->holder : member->promised_to;
        if (blocker == NULL || blocker == job || blocker == previous || !would_use(allocation, i))
            continue;
        array_push(&ids, job_leader(blocker)->id);
        previous = blocker;
    }
    array_sort(&ids, compare_ids);
    size_t count = 0;
    array_each (id, &ids)
        if (*id < OWNER_FIRST_UNLISTED && (count == 0 || ids.items[count - 1] != *id))
            ids.items[count++] = *id;
    struct buffer names = {0};
    for (size_t i = 0; i < MIN(count, BLOCKERS_NAMED_MAX); i++)
        buffer_printf(&names, "%sjob %" PRIu64,
                      i == 0           ? ""
                      : i + 1 == count ? " and "
                                       : ", ",
                      ids.items[i]);
    if (count > BLOCKERS_NAMED_MAX)
        buffer_printf(&names, " and %zu more", count - BLOCKERS_NAMED_MAX);
    if (count > 0)
        job_explain_wait(job, "queued: waiting for %s, which %s the workers that it needs",
                         buffer_text(&names), count == 1 ? "has" : "have");
    buffer_free(&names);
    array_free(&ids);
}

static void call_off(struct job *holder, const struct job *job) {
    if (holder->turn.must_end)
        return;
    if (holder->priority == job->priority)
        job_draw_ticket(holder);
    if (!holder->selection.is_open && job_leader(job)->id < OWNER_FIRST_UNLISTED)
        job_say(holder, "giving way to job %" PRIu64 ", %s", job_leader(job)->id,
                holder->priority == job->priority ? "whose turn it is"
                                                  : "which has a higher priority");
    job_call_off(holder);
}

static bool has_chosen_free_workers(const struct allocation *allocation) {
    array_each (member, &allocation->chosen)
        if ((*member)->holder != NULL && (*member)->holder != allocation->job)
            return false;
    return true;
}

/* `user` is the other job that has this one's dataset, or NULL. */
static void clear_the_way(struct allocation *allocation, struct job *user) {
    struct job *job = allocation->job;
    array_each (member, &allocation->chosen) {
        (*member)->promised_to = job;
        if ((*member)->holder != NULL && (*member)->holder != job)
            call_off((*member)->holder, job);
    }
    if (user != NULL && job_dataset_user(job) == user)
        call_off(user, job);
}

static void survey_workers(struct allocation *allocation) {
    memset(allocation->counts, 0, sizeof(allocation->counts));
    for (size_t i = 0; i < allocation->member_count; i++) {
        allocation->standings[i] = standing_of(allocation, allocation->members[i]);
        allocation->counts[allocation->standings[i]]++;
    }
}

static void serve(struct allocation *allocation, struct job *job) {
    if (!job_join_dataset(job))
        return;
    allocation->job = job;
    allocation->demand = job_demand(job);
    if (allocation->demand.fit < allocation->demand.awaited) {
        job_await_workers(job, &allocation->demand);
        return;
    }
    /* --wait is for workers that are not there, not for those that are busy. */
    if (job->selection.expected == 0)
        job->selection.since_ms = job->jobs->now_ms;
    survey_workers(allocation);
    struct job *user = job_dataset_user(job) != job ? job_dataset_user(job) : NULL;
    bool has_a_way = (user == NULL || job_outranks(job, user)) && choose(allocation);
    if (has_a_way && user == NULL && has_chosen_free_workers(allocation)) {
        job_set_candidates(job, allocation->chosen.items, allocation->chosen.count);
        return;
    }
    job->turn.was_passed_over = true;
    if (user != NULL)
        job_explain_dataset_wait(job, job_dataset(job)->name, user);
    else
        explain_queueing(allocation);
    if (has_a_way)
        clear_the_way(allocation, user);
    else if (job->turn.held > 0)
        job_give_way(job);
}

/* A further group of a search that is at work must not push out one that is between two trials. */
static bool is_extra(const struct job *job) {
    return job->turn.was_passed_over && job_leader(job)->turn.held_with_groups > 0;
}

static int first_served_first(const void *left, const void *right) {
    const struct job *a = *(struct job *const *)left, *b = *(struct job *const *)right;
    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    /* A job that is only changing its workers has not left its turn. */
    if ((a->turn.held > 0) != (b->turn.held > 0))
        return a->turn.held > 0 ? -1 : 1;
    size_t held_a = job_leader(a)->turn.held_with_groups,
           held_b = job_leader(b)->turn.held_with_groups;
    if (held_a != held_b)
        return held_a < held_b ? -1 : 1;
    if (is_extra(a) != is_extra(b))
        return is_extra(a) ? 1 : -1;
    return a->turn.ticket < b->turn.ticket ? -1 : 1;
}

static void stop_if_paused(struct job *job) {
    struct job *leader = job_leader(job);
    if (job_has_ended(job) || !leader->is_paused)
        return;
    bool has_borrowed_dataset =
        job_dataset_user(job) == job && job->kind->naming != NAMING_MAKES_DATASET;
    if (job->turn.held > 0 || has_borrowed_dataset)
        job_call_off(job);
    if (leader->turn.held_with_groups == 0)
        job_explain_wait(leader, "paused: `copse resume %" PRIu64 "` goes on with it", leader->id);
}

void jobs_allocate(struct jobs *jobs) {
    ARRAY(struct job *) queue = {0};
    list_each (job, &jobs->unfinished, struct job, link) {
        stop_if_paused(job);
        if (job_asks_for_workers(job))
            array_push(&queue, job);
    }
    id_map_each (member, &jobs->members, struct member_record)
        member->promised_to = NULL;
    if (queue.count == 0)
        return;
    array_sort(&queue, first_served_first);
    struct allocation allocation = {jobs_sort_members(jobs), jobs->members.count,
                                    .standings =
                                        xcalloc(jobs->members.count + 1, sizeof(enum standing))};
    array_each (job, &queue)
        if (job_asks_for_workers(*job))
            serve(&allocation, *job);
    array_free(&allocation.chosen);
    free(allocation.standings);
    array_free(&queue);
}
