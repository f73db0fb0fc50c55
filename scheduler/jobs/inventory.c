/* For a job with --job-key, a task records the files that it reads before the kind starts, and
 * those of --out when the kind has finished. keys.c compares later submissions with that. */
#include "scheduler/jobs/internal.h"

#include "common/hash.h"
#include "proto/job_spec.h"
#include "scheduler/jobs/details.h"

enum { TRIES_MAX = 5 };

static bool has_key(const struct job *job) {
    return json_get_text(job->spec, "job-key") != NULL;
}

json_t *uploads_fingerprint(const struct jobs *jobs, const json_t *uploads) {
    json_t *all = json_object();
    const char *option;
    const json_t *blobs;
    json_object_foreach ((json_t *)uploads, option, blobs) {
        json_t *prints = json_array();
        for (size_t i = 0; i < json_array_size(blobs); i++) {
            blob_id blob = (blob_id)json_integer_value(json_array_get(blobs, i));
            json_array_append_new(
                prints, json_hash(blob ? jobs->host.fingerprint(jobs->host.context, blob) : 0));
        }
        json_object_set_new(all, option, prints);
    }
    return all;
}

json_t *dataset_fingerprint(const struct job *loader) {
    const char *stamp = loader ? json_get_text(job_dataset_facts(loader), "stamp") : NULL;
    if (stamp == NULL)
        return NULL;
    json_t *work = job_spec_work(loader->spec);
    char *text = json_dumps(work, JSON_SORT_KEYS | JSON_COMPACT);
    uint64_t hash = hash_bytes(bytes_of_text(text)) ^ hash_bytes(bytes_of_text(stamp));
    free(text);
    json_decref(work);
    return json_hash(hash);
}

void inventory_open(struct job *job) {
    if (has_key(job))
        job->inventory.facts =
            json_pack("{so}", "uploads", uploads_fingerprint(job->jobs, job->uploads));
}

void inventory_set_files(struct job *job, blob_id files) {
    job_swap_blobs(job, job->inventory.files, files);
    job->inventory.files = files;
}

static void end_step(struct job *job) {
    job_release_task(job, &job->inventory.awaited);
    job->jobs->may_start = true;
    if (job->inventory.summary != NULL)
        job_finish(job, json_incref(job->inventory.summary));
}

static void take_files(struct job *job, struct step_result *result) {
    inventory_set_files(job, result->product);
    job->inventory.has_inputs = true;
    end_step(job);
}

static bool take_failure(struct job *job, void *context, const struct error *error) {
    (void)context;
    if (job->inventory.summary != NULL)
        job_warn(job, "--job-key cannot record the output: %s", error->message);
    else if (!error_is_loss(error) || job->inventory.tries == TRIES_MAX)
        job_fail(job, error);
    end_step(job);
    return true;
}

/* Given the record of the inputs, the step adds the output to it. */
static void add_step(struct job *job, worker_id worker, blob_id inputs) {
    static const struct step_hooks hooks = {take_files, .failed = take_failure};
    task_id input = job_add_blob(job, inputs, LIFETIME_ATTEMPT);
    job->inventory.tries++;
    job->inventory.awaited =
        job_add_step(job, &(struct job_step){STEP_CALL(INVENTORY, {input}), worker, &hooks,
                                             .spec = job->spec, .lifetime = LIFETIME_JOB});
}

bool inventory_has_inputs(struct job *job) {
    struct inventory *inventory = &job->inventory;
    if (inventory->facts == NULL || inventory->has_inputs)
        return true;
    if (inventory->awaited == 0) {
        json_object_set_new(inventory->facts, "dataset",
                            dataset_fingerprint(job_dataset_origin(job)));
        add_step(job, job->selection.candidates.items[0].id, 0);
        job_after_callback(job);
    }
    return false;
}

bool inventory_defers_finish(struct job *job, json_t *summary) {
    struct inventory *inventory = &job->inventory;
    if (!inventory->has_inputs || inventory->summary != NULL ||
        json_get_text(job->spec, "out") == NULL)
        return false;
    inventory->summary = summary;
    add_step(job, 0, inventory->files);
    return true;
}

void inventory_close(struct job *job) {
    struct inventory *inventory = &job->inventory;
    job_release_task(job, &inventory->awaited);
    json_decref(inventory->summary);
    inventory->summary = NULL;
    if (job->stage != JOB_DONE)
        inventory_set_files(job, 0);
}

void inventory_free(struct job *job) {
    inventory_set_files(job, 0);
    json_decref(job->inventory.facts);
}
