/* For a job with --job-key, a task records the files that it reads before the kind starts, and
 * those of --out when the kind has finished. keys.c compares later submissions with that. */
#include "scheduler/jobs/record.h"

#include "common/hash.h"
#include "proto/job_spec.h"
#include "scheduler/jobs/details.h"

enum { TASKS_MAX = 5 };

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

/* With the inputs as its input, the task adds the output to them. */
static void add_task(struct job *job, worker_id worker, task_id inputs) {
    struct inventory *inventory = &job->inventory;
    inventory->awaited =
        job_add_task(job, &(struct job_task){"inventory", json_pack("{sO}", "spec", job->spec),
                                             &inputs, inputs != 0, worker});
    id_map_put(&inventory->tasks, inventory->awaited, job);
}

bool inventory_has_inputs(struct job *job) {
    struct inventory *inventory = &job->inventory;
    if (inventory->facts == NULL || inventory->has_inputs)
        return true;
    if (inventory->awaited == 0) {
        json_object_set_new(inventory->facts, "dataset",
                            dataset_fingerprint(job_dataset_origin(job)));
        add_task(job, job->hiring.recruits.items[0].id, 0);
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
    add_task(job, job->workers.items[0].id, job_add_blob(job, inventory->files));
    return true;
}

static void hear_end(struct job *job, const struct letter *letter) {
    struct inventory *inventory = &job->inventory;
    inventory->awaited = 0;
    job->jobs->may_start = true;
    if (letter->error == NULL) {
        inventory_set_files(job, letter->attachment);
        inventory->has_inputs = true;
    } else if (inventory->summary != NULL) {
        job_warn(job, "--job-key cannot record the output: %s", letter->error->message);
    } else if (letter->error->code != ERROR_WORKER_LOST || inventory->tasks.count == TASKS_MAX) {
        job_fail(job, letter->error);
    }
    if (inventory->summary != NULL)
        job_finish(job, json_incref(inventory->summary));
}

bool inventory_hears(struct job *job, const struct letter *letter) {
    struct inventory *inventory = &job->inventory;
    bool is_about_worker = letter->kind == LETTER_WORKER_LOST || letter->kind == LETTER_DRAINING;
    if (is_about_worker || id_map_get(&inventory->tasks, letter->subject) == NULL)
        return inventory->summary != NULL;
    if (letter->kind != LETTER_NOTE)
        job_release_task(job, letter->subject);
    if (letter->subject == inventory->awaited && (letter->error != NULL || letter->attachment != 0))
        hear_end(job, letter);
    return true;
}

void inventory_close(struct job *job) {
    struct inventory *inventory = &job->inventory;
    job_release_task(job, inventory->awaited);
    id_map_free(&inventory->tasks);
    json_decref(inventory->summary);
    inventory->summary = NULL;
    if (job->stage != JOB_DONE)
        inventory_set_files(job, 0);
}

void inventory_free(struct job *job) {
    inventory_set_files(job, 0);
    json_decref(job->inventory.facts);
}
