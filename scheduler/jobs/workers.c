/* The cluster's workers, which job holds each, and each job's own list of them. */
#include "scheduler/jobs/internal.h"

struct job_worker job_worker_copy(const struct job_worker *worker) {
    struct job_worker copy = *worker;
    copy.name = xstrdup(worker->name);
    copy.host = xstrdup(worker->host);
    copy.address = xstrdup(worker->address);
    return copy;
}

void job_worker_free(struct job_worker *worker) {
    free((char *)worker->name);
    free((char *)worker->host);
    free((char *)worker->address);
}

static void forget_order(struct jobs *jobs) {
    free(jobs->sorted_members);
    jobs->sorted_members = NULL;
}

void jobs_add_worker(struct jobs *jobs, const struct job_worker *worker, uint64_t cpus_id) {
    struct member_record *member = NEW(struct member_record);
    *member = (struct member_record){job_worker_copy(worker), cpus_id};
    id_map_put(&jobs->members, worker->id, member);
    forget_order(jobs);
    jobs->may_start = true;
}

static void member_record_free(struct member_record *member) {
    member_set_holder(member, NULL);
    job_worker_free(&member->worker);
    free(member);
}

void jobs_forget_member(struct jobs *jobs, worker_id id) {
    member_record_free(id_map_take(&jobs->members, id));
    forget_order(jobs);
}

void jobs_free_members(struct jobs *jobs) {
    id_map_each (member, &jobs->members, struct member_record)
        member_record_free(member);
    id_map_free(&jobs->members);
    forget_order(jobs);
}

void member_set_holder(struct member_record *member, struct job *job) {
    if (member->holder != NULL) {
        member->holder->turn.held--;
        job_leader(member->holder)->turn.held_with_groups--;
    }
    member->holder = job;
    if (job != NULL) {
        job->turn.held++;
        job_leader(job)->turn.held_with_groups++;
    }
}

void job_release_workers(struct job *job) {
    if (job->turn.held == 0)
        return;
    id_map_each (member, &job->jobs->members, struct member_record)
        if (member->holder == job)
            member_set_holder(member, NULL);
    job->jobs->may_start = true;
}

bool job_holds_workers(const struct job *job) {
    return job->turn.held > 0;
}

bool jobs_need_worker(const struct jobs *jobs, worker_id id) {
    const struct member_record *member = id_map_get(&jobs->members, id);
    return member != NULL && member->holder != NULL && !member->holder->selection.is_open &&
           job_has_worker(member->holder, id);
}

bool jobs_have_use_for(const struct jobs *jobs, worker_id id) {
    const struct member_record *member = id_map_get(&jobs->members, id);
    return member->holder != NULL || datasets_are_on(jobs, id);
}

const char *job_address_of(const struct job *job, worker_id id) {
    const struct member_record *member = id_map_get(&job->jobs->members, id);
    return member != NULL && !member->is_draining ? member->worker.address : NULL;
}

bool job_may_use_worker(const struct job *job, worker_id id) {
    return id_map_get(&job->jobs->members, id) != NULL && id_map_get(&job->shunned, id) == NULL;
}

int job_workers_compare(const void *left, const void *right) {
    const struct job_worker *a = left, *b = right;
    if (a->threads != b->threads)
        return a->threads > b->threads ? -1 : 1;
    return strverscmp(a->name, b->name);
}

static int compare_members(const void *left, const void *right) {
    const struct member_record *const *a = left, *const *b = right;
    return job_workers_compare(&(*a)->worker, &(*b)->worker);
}

struct member_record **jobs_sort_members(struct jobs *jobs) {
    if (jobs->sorted_members == NULL) {
        void **members = id_map_values(&jobs->members);
        qsort(members, jobs->members.count, sizeof(*members), compare_members);
        jobs->sorted_members = (struct member_record **)members;
    }
    return jobs->sorted_members;
}

void job_free_workers(struct job *job) {
    array_each (worker, &job->workers)
        job_worker_free(worker);
    array_free(&job->workers);
    array_free(&job->peak_bytes);
    id_map_free(&job->workers_by_id);
}

void job_set_workers(struct job *job, const struct job_worker *workers, size_t count) {
    uint64_t *peaks = xcalloc(count, sizeof(*peaks));
    for (size_t i = 0; i < count; i++) {
        size_t before = job_worker_index(job, workers[i].id);
        peaks[i] = before == SIZE_MAX ? 0 : job->peak_bytes.items[before];
    }
    job_free_workers(job);
    for (size_t i = 0; i < count; i++) {
        array_push(&job->workers, job_worker_copy(&workers[i]));
        array_push(&job->peak_bytes, peaks[i]);
    }
    array_each (worker, &job->workers)
        id_map_put(&job->workers_by_id, worker->id, worker);
    free(peaks);
}

bool job_has_worker(const struct job *job, worker_id id) {
    return job_worker_index(job, id) != SIZE_MAX;
}

bool job_has_just_these_workers(const struct job *job, const struct job_worker *workers,
                                size_t count) {
    bool are_same = count == job->workers.count;
    for (size_t i = 0; are_same && i < count; i++)
        are_same = job_has_worker(job, workers[i].id);
    return are_same;
}
