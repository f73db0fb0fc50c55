/* A steered job does each round only when its client says so, which is how callbacks in the client
 * act on all ranks at once. Verdicts are kept, so a round that is done again gets the same one. */
#include "scheduler/jobs/internal.h"

#include "common/text.h"

#include <math.h>
#include <sys/param.h>

static void tell_kind(struct job *job) {
    jobs_post(job->jobs, (struct inbox_event){INBOX_STEERED, job->id}, NULL);
}

uint64_t job_steer(struct job *job, const struct steer *steer) {
    struct steering *steering = &job->steering;
    uint64_t end = steer->first_round + json_array_size(steer->learning_rates);
    if (job_has_ended(job) || steering->is_abandoned)
        return end;
    steering->client = steer->client;
    if (steer->first_round > steering->learning_rates.count)
        return steering->learning_rates.count;
    for (uint64_t round = steering->learning_rates.count; round < end; round++) {
        const json_t *rate = json_array_get(steer->learning_rates, round - steer->first_round);
        array_push(&steering->learning_rates, json_is_number(rate) ? json_number_value(rate) : NAN);
    }
    steering->finishes |= steer->finishes;
    tell_kind(job);
    return steering->learning_rates.count;
}

bool job_find_verdict(const struct job *job, int64_t rounds_done, struct round_verdict *out) {
    const struct steering *steering = &job->steering;
    bool is_allowed = (size_t)rounds_done < steering->learning_rates.count;
    *out = (struct round_verdict){
        .finishes = !is_allowed && steering->finishes,
        .learning_rate = is_allowed ? steering->learning_rates.items[rounds_done] : NAN};
    return is_allowed || steering->finishes || steering->is_abandoned;
}

void jobs_on_steerer_gone(struct jobs *jobs, uint64_t client) {
    list_each (job, &jobs->unfinished, struct job, link) {
        if (job->steering.client != client)
            continue;
        job->steering.client = 0;
        job->steering.alone_since_ms = jobs->now_ms;
    }
}

void job_tick_steering(struct job *job) {
    struct steering *steering = &job->steering;
    uint64_t patience_ms = MAX((uint64_t)json_get_int(job->spec, "wait", 0), RETURN_MS);
    if (!json_get_bool(job->spec, "steered") || steering->client != 0 || steering->finishes ||
        steering->is_abandoned || job->jobs->now_ms - steering->alone_since_ms < patience_ms)
        return;
    steering->is_abandoned = true;
    job_warn(job, "the client has been gone for %s, so the job goes on without its callbacks",
             format_duration((double)patience_ms / 1000).text);
    tell_kind(job);
}
