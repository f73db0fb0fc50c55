/* The shares of frames, whose rows come from a client. */
#include "scheduler/data/scan.h"

#include "proto/frames.h"

#include <stdio.h>

/* The scheduler holds a partition that the client sends until it has been read. */
enum { PARTITIONS_IN_TRANSIT_MAX = 8 };

bool scan_plan_frames(struct job *job, struct scan *scan, struct error *error) {
    for (size_t source = 0; source < spec_source_count(job_spec(job)); source++) {
        const char *name = spec_frame(job_spec(job), source);
        struct frame_facts facts = {0};
        if (name != NULL && !job_find_frame(job, name, &facts, error))
            return false;
        for (uint64_t index = 0; index < facts.partitions; index++) {
            struct read_plan plan = {
                .worker_index = index % job_worker_count(job),
                .pieces = 1,
                .threads = 1,
                .partition = {.source = source, .index = index, .is_sent = facts.is_sent}};
            snprintf(plan.partition.frame.text, sizeof(plan.partition.frame.text), "%s", name);
            array_push(&scan->plans, plan);
        }
        scan->partitions += facts.partitions;
    }
    return true;
}

void share_drop_partition(struct job *job, struct share *share) {
    share->scan->partitions_in_transit -= share->partition != 0 && share->plan.partition.is_sent;
    share->has_partition = false;
    job_release_task(job, &share->partition);
}

static void take_partition(struct job *job, struct step_result *result) {
    struct share *share = result->context;
    worker_id holder = job_holder_of(job, result->task);
    share->has_partition = true;
    job_has_result(job, result->task, &share->plan.bytes);
    if (job_worker_index(job, holder) != SIZE_MAX)
        share->worker = holder;
}

static bool take_refusal(struct job *job, void *share, const struct error *error) {
    (void)error;
    share_drop_partition(job, share);
    return false;
}

bool share_is_due(struct job *job, struct share *share) {
    static const struct step_hooks hooks = {take_partition, .failed = take_refusal};
    const struct frame_partition *partition = &share->plan.partition;
    if (share->task != 0 || !share_is_of_frame(share))
        return share->task == 0;
    /* Another group may have loaded it while this one was waiting for the client. */
    if (share_has_replica(job, share)) {
        share_drop_partition(job, share);
        return true;
    }
    if (share->has_partition && !job_has_result(job, share->partition, NULL))
        share_drop_partition(job, share);
    if (share->partition == 0 &&
        (!partition->is_sent || share->scan->partitions_in_transit < PARTITIONS_IN_TRANSIT_MAX)) {
        share->scan->partitions_in_transit += partition->is_sent;
        share->partition =
            job_await_partition(job, partition->frame.text, partition->index, &hooks, share);
    }
    return share->has_partition;
}
