#include "scheduler/jobs/details.h"

#include "proto/job_options.h"
#include "scheduler/jobs/internal.h"

uint64_t job_submitted_ms(const struct job *job) {
    return job->submitted_ms;
}

const struct job *jobs_find_loader(const struct jobs *jobs, const char *name) {
    const struct job *loader = NULL;
    id_map_each (job, &jobs->by_id, struct job)
        if (job->kind->naming == NAMING_MAKES_DATASET && job->dataset != NULL &&
            strcmp(spec_name(job->spec), name) == 0)
            loader = job;
    return loader;
}

const struct job *job_dataset_origin(const struct job *job) {
    const char *name = spec_dataset(job->spec);
    return name ? jobs_find_loader(job->jobs, name) : NULL;
}

const json_t *job_storage(const struct job *job) {
    return job->storage;
}

bool job_read_past_events(const struct job *job, uint64_t *next, struct buffer *out) {
    struct event_cursor cursor = {*next, job->progress.shown_version};
    bool any = job_read_events(job, &cursor, out);
    *next = cursor.next;
    return any;
}

json_t *job_describe_course(const struct job *job) {
    json_t *course = course_describe(&job->log.course, job_seconds(job));
    json_object_set_new(course, "log", event_log_describe(&job->log));
    return course;
}

const json_t *job_history(const struct job *job) {
    return job->history;
}

void job_set_history(struct job *job, json_t *history) {
    json_decref(job->history);
    job->history = history;
    job_note_change(job);
}

void job_hold_rows(struct job *job, worker_id id, uint64_t rows) {
    struct job_worker *worker = id_map_get(&job->workers_by_id, id);
    if (worker != NULL)
        worker->rows = rows;
}
