/* Groups: the parts of a job that work side by side, each on workers of its own. */
#include "scheduler/jobs/internal.h"

#include "scheduler/jobs/details.h"

struct job *job_leader(const struct job *job) {
    return job->leader ? job->leader : (struct job *)job;
}

struct job *job_add_group(struct job *leader, const struct job_kind *kind,
                          struct worker_wish wish) {
    struct jobs *jobs = leader->jobs;
    struct job *group =
        job_new(jobs, jobs_new_unlisted_id(jobs), kind, (json_t *)job_spec(leader), NULL);
    group->leader = leader;
    group->wish = wish;
    group->turn.was_passed_over = true;
    array_push(&leader->groups, group);
    jobs->group_count++;
    return group;
}

void job_pass_workers(struct job *group, size_t first, size_t count) {
    const struct job *leader = group->leader;
    job_set_workers(group, leader->workers.items + first, count);
    group->turn.began_ms = leader->turn.began_ms;
    for (size_t i = 0; i < count; i++) {
        struct member_record *member =
            id_map_get(&group->jobs->members, group->workers.items[i].id);
        group->peak_bytes.items[i] = leader->peak_bytes.items[first + i];
        if (member != NULL)
            member_set_holder(member, group);
    }
}

void job_end_groups(struct job *job) {
    array_each (group, &job->groups) {
        job_release_workers(*group);
        (*group)->stage = JOB_CANCELLED;
        (*group)->leader = NULL;
        (*group)->was_group = true;
    }
    job->jobs->group_count -= job->groups.count;
    array_free(&job->groups);
}

bool group_sets_phase(const struct job *group) {
    if (group->leader->turn.held > 0)
        return false;
    array_each (other, &group->leader->groups)
        if ((*other)->turn.held > 0)
            return *other == group;
    return true;
}

bool job_rests_for_good(const struct job *job) {
    bool rests = job->leader == NULL && job->turn.is_resting;
    array_each (group, &job->groups)
        rests &= (*group)->turn.is_resting;
    return rests;
}

void job_count_rows(const struct job *job,
                    void (*count)(void *context, const struct job_worker *worker), void *context) {
    array_each (worker, &job->workers)
        count(context, worker);
    array_each (group, &job->groups)
        array_each (worker, &(*group)->workers)
            count(context, worker);
}
