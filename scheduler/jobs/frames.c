/* A job's side of frames. The host knows which client has each. */
#include "scheduler/jobs/internal.h"

void frame_explain_absence(struct error *error) {
    error_set(
        error, ERROR_FAILED,
        "the job needs rows of a frame that can no longer be had: its client has closed or "
        "dropped it, or the scheduler was restarted; submit the job again, and for a job that "
        "must outlast those, give it files");
}

bool job_find_frame(const struct job *job, const char *name, struct frame_facts *out,
                    struct error *error) {
    const struct jobs_host *host = &job->jobs->host;
    bool is_offered = host->find_frame(host->context, name, out);
    if (!is_offered)
        frame_explain_absence(error);
    return is_offered;
}

task_id job_await_partition(struct job *job, const char *frame, uint64_t index,
                            const struct step_hooks *hooks, void *context) {
    const struct jobs_host *host = &job->jobs->host;
    task_id task = step_add_wait(job, hooks, context);
    struct error error;
    if (job_find_frame(job, frame, &(struct frame_facts){0}, &error))
        host->want_partition(host->context, frame, index, job->id, task);
    else
        jobs_on_trouble(job->jobs, job->id, task, &error);
    return task;
}

bool jobs_on_partition(struct jobs *jobs, uint64_t id, task_id task, struct owner *client,
                       uint64_t client_task) {
    struct job *job = id_map_get(&jobs->by_id, id);
    if (job == NULL || job_has_ended(job) || id_map_get(&job->steps, task) == NULL)
        return true;
    if (!graph_hand_over(jobs->graph, client, client_task, job->owner, task))
        return false;
    jobs_post(jobs, (struct inbox_event){INBOX_PARTITION, id, task}, NULL);
    return true;
}

worker_id job_holder_of(const struct job *job, task_id task) {
    return graph_holder_of(job->owner, task);
}

bool job_fill_frame(struct job *job, const char *name, blob_id blob, struct error *error) {
    const struct jobs_host *host = &job->jobs->host;
    if (!host->find_frame(host->context, name, &(struct frame_facts){0}))
        return fail(error, "the client that was to get the predictions has closed; for a job that "
                           "must outlast it, give --out");
    host->fill_frame(host->context, name, blob);
    return true;
}
