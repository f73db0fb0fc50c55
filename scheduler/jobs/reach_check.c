/* Before a job takes on workers that must talk to each other, they try it. */
#include "scheduler/jobs/record.h"

#include "common/text.h"

enum {
    /* A worker that has died is noticed in the second round, since it cannot take part. */
    REACH_ROUNDS_MAX = 2,
    BROKEN_ROUNDS_MAX = 5, /* in which the check itself crashed */
    PEERS_CHECKED = 8,
};

static bool is_loopback(const char *host) {
    return text_starts_with(host, "127.") || strcmp(host, "::1") == 0;
}

static bool check_addresses(const struct job *job, struct error *error) {
    const struct job_worker *local = NULL, *remote = NULL;
    array_each (worker, &job->hiring.recruits)
        *(is_loopback(worker->host) ? &local : &remote) = worker;
    if (local == NULL || remote == NULL)
        return true;
    return fail(
        error,
        "worker %s is known by the loopback address %s, where worker %s at %s may not find it: "
        "give it the scheduler's network address in --scheduler, or its own in --advertise",
        local->name, local->host, remote->name, remote->host);
}

/* Each dials the next few, and so each is dialled by a few. */
static void start_checks(struct job *job) {
    struct hiring *hiring = &job->hiring;
    size_t count = hiring->recruits.count;
    hiring->first_check = job->last_task + 1;
    hiring->checks_left = count;
    hiring->trouble.code = ERROR_NONE;
    for (size_t i = 0; i < count; i++) {
        json_t *peers = json_object();
        for (size_t step = 1; step < count && step <= PEERS_CHECKED; step++) {
            const struct job_worker *peer = &hiring->recruits.items[(i + step) % count];
            json_object_set_new(peers, peer->name, json_string(peer->address));
        }
        id_map_put(&job->checks,
                   job_add_task(job, &(struct job_task){"reach", peers,
                                                        .worker = hiring->recruits.items[i].id}),
                   job);
    }
}

static void end_checks(struct job *job) {
    for (size_t i = 0; i < job->hiring.recruits.count; i++)
        job_release_task(job, job->hiring.first_check + i);
    job->hiring.checks_left = 0;
    job->jobs->may_start = true;
}

void reach_check_cancel(struct job *job) {
    if (job->hiring.checks_left > 0)
        end_checks(job);
}

static void start_over(struct job *job) {
    end_checks(job);
    job_dismiss_recruits(job);
}

bool reach_check_hears(struct job *job, const struct letter *letter) {
    struct hiring *hiring = &job->hiring;
    if (letter->kind == LETTER_WORKER_LOST || letter->kind == LETTER_DRAINING) {
        bool is_recruit = false;
        array_each (worker, &hiring->recruits)
            is_recruit |= worker->id == letter->subject;
        if (is_recruit) {
            start_over(job);
            hiring->since_ms = job->jobs->now_ms;
        }
        return false;
    }
    if (id_map_take(&job->checks, letter->subject) == NULL)
        return false;
    if (hiring->checks_left == 0 || letter->subject < hiring->first_check)
        return true;
    if (letter->kind == LETTER_FAILED && hiring->trouble.code == ERROR_NONE)
        hiring->trouble = *letter->error;
    if (--hiring->checks_left == 0)
        end_checks(job);
    return true;
}

bool reach_check_begin(struct job *job) {
    struct error error;
    if (!job->kind->needs_peers || job->hiring.recruits.count < 2)
        return false;
    if (check_addresses(job, &error))
        start_checks(job);
    else
        job_fail(job, &error);
    return true;
}

bool reach_check_has_ended(struct job *job) {
    struct hiring *hiring = &job->hiring;
    if (hiring->checks_left > 0 || hiring->trouble.code == ERROR_NONE)
        return hiring->checks_left == 0;
    bool is_unreachable = hiring->trouble.code == ERROR_FAILED;
    if (is_unreachable ? ++hiring->failed_rounds < REACH_ROUNDS_MAX
                       : ++hiring->broken_rounds < BROKEN_ROUNDS_MAX) {
        start_over(job);
        return true;
    }
    job_fail(job, &hiring->trouble);
    return false;
}
