/* Trying the GPUs before anything is loaded: each worker's alone, and then all in a round together.
 * Only training shows a fault of NCCL or of the device's feed, and loading may take an hour. */
#include "proto/job_options.h"
#include "scheduler/kinds/training.h"

#include <sys/param.h>

size_t training_most_ranks(const struct job *job, const struct training *run) {
    const json_t *spec = job_spec(job);
    bool wants_gpus = spec_wants_gpus(spec);
    if (run->request.goal == GOAL_DRY_RUN)
        return json_get_int(spec, "workers", 1) *
               (wants_gpus ? json_get_int(spec, "worker-gpus", 1) : 1);
    size_t ranks = 0;
    for (size_t i = 0; i < job_worker_count(job); i++)
        ranks += wants_gpus ? MIN(job_worker_at(job, i)->gpus, job_worker_at(job, i)->threads) : 1;
    return ranks;
}

static void take_gpus(struct job *job, struct step_result *result) {
    (void)job;
    struct worker_plan *plan = result->context;
    plan->has_checked_gpus = true;
    plan->gpu_bytes = REPORT_OF(GPUS, result)->gpu_bytes;
}

void training_check_gpus(struct job *job, struct training *run) {
    static const struct step_hooks hooks = {take_gpus};
    struct dataset *dataset = run->dataset;
    size_t ranks = training_most_ranks(job, run);
    for (size_t i = 0; i < dataset->workers.count; i++) {
        struct worker_plan *plan = &dataset->workers.items[i];
        uint32_t gpus = job_worker_at(job, i)->gpus;
        if (plan->has_checked_gpus)
            continue;
        dataset->needs_rehearsal = true;
        job_add_step(job, &(struct job_step){STEP_CALL(GPUS, gpus, ranks), plan->worker, &hooks,
                                             plan, .gpus = gpus});
    }
}

static void take_note(struct job *job, void *context, const struct note *note, blob_id blob) {
    (void)blob;
    struct rehearsal_gang *gang = &((struct training *)context)->attempt.rehearsal;
    if (note->kind == NOTE_TRACKER)
        job_tell(job, gang->first_rank + 1, gang->size - 1,
                 &(struct rank_order){.tracker = note->tracker.address});
    gang->collective_works |= note->kind == NOTE_COLLECTIVE_WORKS;
}

static void take_success(struct job *job, struct step_result *result) {
    (void)job;
    struct training *run = result->context;
    if (--run->attempt.rehearsal.running == 0)
        run->dataset->needs_rehearsal = run->dataset->has_feed_fault = false;
}

/* A crash is the rehearsal's own doing, so another attempt would only repeat it. */
static bool take_failure(struct job *job, void *context, const struct error *error) {
    struct training *run = context;
    const struct rehearsal_gang *gang = &run->attempt.rehearsal;
    if (error_is_loss(error) && error->code != ERROR_CRASHED)
        return false;
    if (!gang->collective_works) {
        struct error failure;
        error_set(&failure, ERROR_FAILED, "the GPUs cannot train a round on a few rows: %s",
                  error->message);
        job_fail(job, &failure);
        return true;
    }
    job_warn(
        job,
        "building a matrix on the GPUs fails, so it is built on the host and copied, which takes "
        "longer and more memory: %s",
        error->message);
    for (size_t rank = 0; rank < gang->size; rank++)
        job_release_task(job, &(task_id){gang->first_rank + rank});
    run->dataset->needs_rehearsal = false;
    run->dataset->has_feed_fault = true;
    job_wake(job);
    return true;
}

void training_rehearse(struct job *job, struct training *run) {
    static const struct step_hooks hooks = {take_success, take_note, take_failure};
    static const struct nothing no_arguments;
    ARRAY(struct job_step) members = {0};
    for (size_t i = 0; i < job_worker_count(job); i++) {
        const struct job_worker *worker = job_worker_at(job, i);
        for (uint32_t gpu = 0; gpu < MIN(worker->gpus, worker->threads); gpu++)
            array_push(&members,
                       (struct job_step){
                           {STEP_REHEARSE, &no_arguments}, worker->id, &hooks, run, .gpus = 1});
    }
    run->attempt.rehearsal = (struct rehearsal_gang){
        job_add_gang(job, members.items, members.count), members.count, members.count};
    array_free(&members);
}
