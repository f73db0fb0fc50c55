/* The calls of job.h that tell a job about itself, keep things for it, and end it. */
#include "scheduler/jobs/internal.h"

void *job_state(struct job *job) {
    return job->state;
}

const json_t *job_spec(const struct job *job) {
    return job->full_spec ? job->full_spec : job->spec;
}

const json_t *job_spec_given(const struct job *job) {
    return job->spec;
}

size_t job_worker_index(const struct job *job, worker_id id) {
    const struct job_worker *worker = id_map_get(&job->workers_by_id, id);
    return worker ? (size_t)(worker - job->workers.items) : SIZE_MAX;
}

const struct job_worker *job_worker_at(const struct job *job, size_t index) {
    return &job->workers.items[index];
}

size_t job_worker_count(const struct job *job) {
    return job->workers.count;
}

uint64_t job_id(const struct job *job) {
    return job->id;
}

uint64_t job_now_ms(const struct job *job) {
    return job->jobs->now_ms;
}

bool job_has_ended(const struct job *job) {
    return job->stage > JOB_RUNNING;
}

blob_id job_model(const struct job *job) {
    return job->model;
}

bool job_check_model(const struct job *job, struct error *error) {
    unsigned long long id = job->id;
    if (!job_has_ended(job))
        return fail(error, "job %llu has no model yet", id);
    if (job->model == 0 && job->model_loss != NULL)
        return fail(error, "the model of job %llu is lost: %s", id, job->model_loss);
    return job->model != 0 || fail(error, "job %llu has no model", id);
}

void job_keep_cached_matrix(struct job *job, worker_id worker, uint64_t bytes) {
    graph_keep_cached_matrix(job->jobs->graph, job->owner, worker, bytes);
}

void job_forget_cached_matrices(struct job *job) {
    graph_forget_cached_matrices(job->jobs->graph, job->owner);
}

void job_evict(struct job *job) {
    graph_evict(job->jobs->graph, job->owner);
}

bool job_has_cached_matrices(const struct job *job) {
    return graph_has_cached_matrices(job->owner);
}

blob_id job_upload(const struct job *job, const char *option, size_t index) {
    return (blob_id)json_integer_value(
        json_array_get(json_object_get(job->uploads, option), index));
}

void job_swap_blobs(struct job *job, blob_id before, blob_id after) {
    const struct jobs_host *host = &job->jobs->host;
    if (after != 0)
        host->retain(host->context, after);
    if (before != 0)
        host->release(host->context, before);
    job_note_change(job);
}

void job_set_model(struct job *job, blob_id model) {
    job_swap_blobs(job, job->model, model);
    job->model = model;
}

blob_id job_kept(const struct job *job, const char *name, const json_t **facts) {
    const json_t *entry = json_object_get(job->kept, name);
    if (facts != NULL)
        *facts = json_object_get(entry, "facts");
    return (blob_id)json_get_int(entry, "blob", 0);
}

void job_keep(struct job *job, const char *name, blob_id blob, json_t *facts) {
    job_swap_blobs(job, job_kept(job, name, NULL), blob);
    if (blob == 0 && facts == NULL)
        json_object_del(job->kept, name);
    else
        json_object_set_new(job->kept, name,
                            json_pack("{sI so*}", "blob", (json_int_t)blob, "facts", facts));
}

void job_drop_kept(struct job *job) {
    const char *name;
    const json_t *entry;
    json_object_foreach (job->kept, name, entry)
        job_swap_blobs(job, (blob_id)json_get_int(entry, "blob", 0), 0);
    json_object_clear(job->kept);
}

/* The table clears up later, as the kind's callback may still be using its state. */
static void end(struct job *job, enum job_stage stage) {
    job_close_phase(job);
    job_end_groups(job);
    job->stage = stage;
    job_note_end(job);
    job->ended_ms = job->jobs->now_ms;
    job->jobs->has_ended_jobs = true;
}

json_t *job_describe_workers(const struct job *job, const json_t *given) {
    json_t *all = json_array();
    for (size_t i = 0; i < job->workers.count; i++) {
        json_t *entry = json_pack("{so si sI}", "name",
                                  json_readable(bytes_of_text(job->workers.items[i].name)),
                                  "threads", (int)job->workers.items[i].threads,
                                  "peak_memory_bytes", (json_int_t)job->peak_bytes.items[i]);
        json_object_update(entry, json_array_get(given, i));
        json_array_append_new(all, entry);
    }
    return all;
}

void job_finish(struct job *job, json_t *summary) {
    if (job_has_ended(job)) {
        json_decref(summary);
        return;
    }
    if (inventory_defers_finish(job, summary))
        return;
    end(job, JOB_DONE);
    if (json_object_get(summary, "workers") == NULL)
        json_object_set_new(summary, "workers", job_describe_workers(job, NULL));
    json_object_set(summary, "phases", job->phase_seconds);
    if (job->storage != NULL)
        json_object_set(summary, "storage", job->storage);
    job_emit(job, "done", summary);
}

void job_fail(struct job *job, const struct error *error) {
    job = job_leader(job);
    if (job_has_ended(job))
        return;
    end(job, error->code == ERROR_CANCELLED ? JOB_CANCELLED : JOB_FAILED);
    job_set_remark(job, error->message);
    json_t *fields =
        json_pack("{si so}", "status", error->code == ERROR_KILLED ? ERROR_CRASHED : error->code,
                  "message", json_readable(bytes_of_text(error->message)));
    json_t *trials = course_trials(&job->log.course, true);
    if (json_array_size(trials) > 0)
        json_object_set(fields, "trials", trials);
    json_decref(trials);
    job_emit(job, "failed", fields);
}

void job_cancel(struct job *job) {
    struct error error;
    error_set(&error, ERROR_CANCELLED, "job %llu was cancelled", (unsigned long long)job->id);
    job_fail(job, &error);
}
