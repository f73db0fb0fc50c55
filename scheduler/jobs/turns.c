/* When one job has to give way to another, and how it does. docs/sharing.md has the rules. */
#include "scheduler/jobs/internal.h"

#include <inttypes.h>
#include <sys/param.h>

/* A turn lasts at least this many times what it took to get going, which each turn may take again.
 */
enum { TURN_PER_SETUP_MIN = 4 };

const char *const priority_names[] = {"low", "normal", "high"};

void job_draw_ticket(struct job *job) {
    job->turn.ticket = ++job->jobs->last_ticket;
    job->turn.queued_ms = job->jobs->now_ms;
    job->turn.has_offered = job->turn.was_passed_over = false;
}

static bool stops_freely(const struct job *job) {
    return job->stage == JOB_RUNNING && !job->selection.is_open &&
           job->kind->stops_freely != NULL && job->kind->stops_freely((struct job *)job);
}

void job_tick_turn(struct job *job) {
    struct turn *turn = &job->turn;
    uint64_t now_ms = job->jobs->now_ms;
    if (turn->ends_ms == 0 && stops_freely(job))
        turn->ends_ms = now_ms + MAX(TURN_MS, TURN_PER_SETUP_MIN * (now_ms - turn->began_ms));
}

static bool has_had_its_turn(const struct job *holder, const struct job *job) {
    const struct turn *turn = &holder->turn;
    bool came_later = turn->ticket > job->turn.ticket;
    /* Otherwise a stream of small jobs could keep a large one out for ever. */
    if (came_later && turn->began_ms >= job->turn.queued_ms + TURN_MS)
        return true;
    bool is_over = turn->ends_ms != 0 && holder->jobs->now_ms >= turn->ends_ms;
    return (is_over || (came_later && turn->has_offered)) && stops_freely(holder);
}

bool job_outranks(const struct job *job, const struct job *holder) {
    if (holder->turn.must_end || holder->priority != job->priority)
        return holder->turn.must_end || holder->priority < job->priority;
    return job_leader(job)->turn.held_with_groups == 0 && has_had_its_turn(holder, job);
}

void job_give_way(struct job *job) {
    reach_check_cancel(job);
    job_drop_candidates(job);
    job_release_task(job, &job->inventory.awaited);
    job_interrupt_steps(job);
    if (job->stage == JOB_RUNNING && job->kind->suspend != NULL)
        job->kind->suspend(job);
    job_return_dataset(job);
    job_release_workers(job);
    job->turn.must_end = false;
    job_open_selection(job);
}

void job_call_off(struct job *job) {
    /* A job that only records its output is about to end. */
    if (job->turn.must_end || job->inventory.summary != NULL)
        return;
    job->turn.must_end = true;
    if (job->selection.is_open || job->kind->finish_round == NULL || !job->kind->finish_round(job))
        job_give_way(job);
}

static bool has_rival(const struct job *job) {
    list_each (other, &job->jobs->unfinished, struct job, link)
        if (job_asks_for_workers(other) && other->priority >= job->priority &&
            job_leader(other) != job_leader(job))
            return true;
    return false;
}

bool job_offer_turn(struct job *job) {
    if (!job->turn.must_end) {
        if (!has_rival(job))
            return false;
        job_draw_ticket(job);
        job->turn.has_offered = true;
    }
    job_give_way(job);
    return true;
}

void job_set_resting(struct job *job, bool rests) {
    if (job->turn.is_resting == rests)
        return;
    job->turn.is_resting = rests;
    if (rests) {
        job_give_way(job);
        return;
    }
    job_draw_ticket(job);
    job->selection.since_ms = job->jobs->now_ms;
    job->jobs->may_start = true;
}

/* Time in a pause counts neither against --wait nor as a claim on the workers. */
static void rejoin_queue(struct job *job) {
    job_draw_ticket(job);
    job->selection.since_ms = job->jobs->now_ms;
}

bool job_set_paused(struct job *job, bool is_paused, uint64_t now_ms, struct error *error) {
    if (job_has_ended(job))
        return fail(error, "job %" PRIu64 " cannot be %s, as it has ended: it %s", job->id,
                    is_paused ? "paused" : "resumed",
                    job->stage == JOB_DONE     ? "is done"
                    : job->stage == JOB_FAILED ? "has failed"
                                               : "was cancelled");
    if (job->is_paused == is_paused)
        return true;
    job->jobs->now_ms = now_ms;
    job->jobs->may_start = true;
    job->is_paused = is_paused;
    job_note_change(job);
    job_set_remark(job, NULL);
    if (is_paused)
        return true;
    job_say(job, "resumed");
    free(job->said_remark);
    job->said_remark = NULL;
    rejoin_queue(job);
    array_each (group, &job->groups)
        rejoin_queue(*group);
    return true;
}
