#include "scheduler/data/scan.h"

#include <stdio.h>
#include <sys/param.h>

#define KEPT_SNAPSHOTS "snapshots"

struct share *share_new(struct scan *scan, struct read_plan plan, worker_id worker) {
    struct share *share = NEW(struct share);
    *share = (struct share){scan, plan, 0, 1, worker, .replicas = replicas_new()};
    return share;
}

void share_free(struct share *share) {
    replicas_leave(share->replicas, share);
    decoded_free(&share->report);
    free(share);
}

void scan_free(struct scan *scan) {
    array_each (share, &scan->shares)
        share_free(*share);
    array_free(&scan->shares);
    array_free(&scan->plans);
    scan->is_listed = false;
    scan->partitions = scan->partitions_read = scan->partitions_in_transit = 0;
}

static void take_plan(struct job *job, void *context, const struct note *note, blob_id blob) {
    struct scan *scan = context;
    if (note->kind != NOTE_PLAN || note->plan.worker >= job_worker_count(job))
        return;
    array_push(&scan->plans,
               (struct read_plan){job_add_blob(job, blob, LIFETIME_JOB), note->plan.worker,
                                  note->plan.bytes, job_worker_at(job, note->plan.worker)->threads,
                                  (uint32_t)note->plan.threads});
}

static int compare_plans(const void *left, const void *right) {
    const struct read_plan *a = left, *b = right;
    return (a->worker_index > b->worker_index) - (a->worker_index < b->worker_index);
}

json_t *scan_snapshots(const struct job *job) {
    const json_t *snapshots;
    if (job_dataset(job) != NULL)
        return json_object_get(job_dataset(job)->facts, KEPT_SNAPSHOTS);
    job_kept(job_leader(job), KEPT_SNAPSHOTS, &snapshots);
    return (json_t *)snapshots;
}

static void keep_snapshots(struct job *job, json_t *snapshots) {
    if (json_object_size(snapshots) == 0)
        return;
    if (job_dataset(job) != NULL)
        json_object_set(job_dataset(job)->facts, KEPT_SNAPSHOTS, snapshots);
    else
        job_keep(job_leader(job), KEPT_SNAPSHOTS, 0, json_incref(snapshots));
}

static void take_listing(struct job *job, struct step_result *result) {
    const struct listing *listing = REPORT_OF(LIST, result);
    struct scan *scan = result->context;
    keep_snapshots(job, listing->snapshots);
    scan->is_listed = true;
    scan->files = listing->files;
    scan->bytes = listing->bytes;
    scan->sampled_data = listing->data;
    scan->sampled_valid = listing->valid;
    snprintf(scan->fingerprint.text, sizeof(scan->fingerprint.text), "%s", listing->fingerprint);
    snprintf(scan->stamp.text, sizeof(scan->stamp.text), "%s", listing->stamp);
    job_set_inputs(job, result->product,
                   json_pack("{s{sI sI} ss*}", "read", "files", (json_int_t)listing->files, "bytes",
                             (json_int_t)listing->bytes, "xgboost", listing->xgboost));
    /* Attachments arrive in any order. */
    array_sort(&scan->plans, compare_plans);
    struct error error;
    if (!scan_plan_frames(job, scan, &error))
        job_fail(job, &error);
    array_each (plan, &scan->plans)
        array_push(&scan->shares,
                   share_new(scan, *plan, job_worker_at(job, plan->worker_index)->id));
}

void scan_list(struct job *job, struct scan *scan) {
    static const struct step_hooks hooks = {take_listing, take_plan};
    array_each (plan, &scan->plans)
        job_release_task(job, &plan->input);
    scan_free(scan);
    size_t count = job_worker_count(job);
    struct worker_size *sizes = xcalloc(count, sizeof(*sizes));
    for (size_t i = 0; i < count; i++)
        sizes[i].threads = job_worker_at(job, i)->threads;
    job_phase(job, "list");
    task_id record = job_add_blob(job, job_upload(job, "from-record", 0), LIFETIME_ATTEMPT);
    /* On the last worker, since a job's other first steps are on the first. */
    job_add_step(job, &(struct job_step){STEP_CALL(LIST, {sizes, count}, {record},
                                                   scan_snapshots(job), scan->sample_bytes),
                                         job_worker_at(job, count - 1)->id, &hooks, scan});
    free(sizes);
}

void scan_copy(struct job *job, struct scan *scan, const struct job *source_job,
               const struct scan *source) {
    *scan = (struct scan){.may_cut = source->may_cut,
                          .is_listed = true,
                          .files = source->files,
                          .bytes = source->bytes,
                          .partitions = source->partitions,
                          .fingerprint = source->fingerprint,
                          .stamp = source->stamp};
    array_each (original, &source->shares) {
        if ((*original)->from == 0) {
            struct read_plan plan = (*original)->plan;
            plan.input = job_add_blob(job, job_blob_of(source_job, plan.input), LIFETIME_JOB);
            array_push(&scan->plans, plan);
        }
        struct share *share = NEW(struct share);
        *share = (struct share){.scan = scan,
                                .plan = scan->plans.items[scan->plans.count - 1],
                                .from = (*original)->from,
                                .to = (*original)->to,
                                .replicas = replicas_share((*original)->replicas)};
        array_push(&scan->shares, share);
    }
}

bool scan_is_read(const struct scan *scan) {
    array_each (share, &scan->shares)
        if (!share_is_read(*share))
            return false;
    return scan->is_listed;
}

double share_bytes(const struct share *share) {
    return (double)share->plan.bytes * (share->to - share->from);
}

static uint32_t worker_threads(const struct job *job, const struct share *share) {
    return job_worker_at(job, job_worker_index(job, share->worker))->threads;
}

struct share_order share_order(const struct job *job, const struct share *share) {
    uint32_t pieces = share->scan->may_cut ? worker_threads(job, share) : share->plan.pieces;
    return (struct share_order){{share->plan.input}, share->from,
                                share->to,           pieces,
                                {share->partition},  share->plan.partition.source};
}

uint32_t share_threads(const struct job *job, const struct share *share) {
    uint32_t threads = MIN(share->plan.threads, worker_threads(job, share));
    return MAX(threads >> MIN(share->kills, 31), 1);
}

static void take_progress(struct job *job, void *context, const struct note *note, blob_id blob) {
    (void)blob;
    struct share *share = context;
    if (note->kind != NOTE_PROGRESS || share->scan->partitions > 0)
        return;
    share->bytes_read += note->progress.amount;
    share->scan->bytes_read += note->progress.amount;
    const struct scan *scan = share->scan;
    uint64_t planned =
        scan->sample_bytes ? scan->sampled_data.dealt + scan->sampled_valid.dealt : scan->bytes;
    if (!job_is_selecting(job))
        job_progress(job, share->scan->bytes_read, planned, "bytes");
}

static void take_report(struct job *job, struct step_result *result) {
    struct share *share = result->context;
    struct scan *scan = share->scan;
    share->report = decoded_take(&result->report);
    share_drop_partition(job, share);
    scan->partitions_read += share_is_of_frame(share);
    if (share_is_of_frame(share) && !job_is_selecting(job))
        job_progress(job, scan->partitions_read, scan->partitions, "partitions");
    if (result->step == STEP_LOAD || result->step == STEP_COPY) {
        const struct load_report *report = share->report.record;
        replicas_add(share->replicas, (struct replica){share->worker, report->run, share});
    }
    if (scan->forgives_losses)
        job_forgive_losses(job);
}

static bool take_failure(struct job *job, void *context, const struct error *error) {
    struct share *share = context;
    share->kills += error->code == ERROR_KILLED;
    share_unread(job, share);
    /* If this worker is still there, it is the other that has failed. Nothing of the job is lost.
     */
    bool lacks_replica = share->copied_run != 0 && error->code == ERROR_WORKER_LOST &&
                         job_may_use_worker(job, share->worker);
    if (lacks_replica)
        replicas_forget(share->replicas, share->copied_run);
    return lacks_replica;
}

void share_read(struct job *job, struct share *share, struct step_call call, const json_t *spec) {
    static const struct step_hooks hooks = {take_report, take_progress, take_failure};
    uint32_t gpus = job_worker_at(job, job_worker_index(job, share->worker))->gpus;
    share->task = job_add_step(job, &(struct job_step){call, share->worker, &hooks, share, spec,
                                                       LIFETIME_JOB, share_threads(job, share),
                                                       .gpus = share->scan->wants_gpus ? gpus : 0});
}

bool share_has_replica(const struct job *job, const struct share *share) {
    return replicas_choose(share->replicas, job, 0) != NULL;
}

void share_unread(struct job *job, struct share *share) {
    job_release_task(job, &share->task);
    share_drop_partition(job, share);
    share->scan->partitions_read -= share_is_of_frame(share) && share_is_read(share);
    decoded_free(&share->report);
    share->scan->bytes_read -= share->bytes_read;
    share->bytes_read = 0;
}

void scan_unread_all(struct job *job, struct scan *scan) {
    array_each (share, &scan->shares) {
        share_unread(job, *share);
        replicas_leave((*share)->replicas, *share);
        (*share)->replicas = replicas_new();
    }
}

const char *scan_broken_invariant(const struct scan *scan) {
    size_t plan = 0;
    double covered = 0;
    array_each (item, &scan->shares) {
        const struct share *share = *item;
        if (plan == scan->plans.count || share->plan.input != scan->plans.items[plan].input ||
            share->from != covered || share->to <= share->from || share->to > 1)
            return "the shares do not cover the plans once, in order";
        if (share_is_read(share) && share->task == 0)
            return "a share has a report and no step";
        plan += share->to == 1;
        covered = share->to == 1 ? 0 : share->to;
    }
    return scan->is_listed && plan < scan->plans.count ? "a part of a plan has no share" : NULL;
}
