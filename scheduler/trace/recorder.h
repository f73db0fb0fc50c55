/* Listens to what the scheduler sends and hears, and keeps the history that the views show: a
 * timeline of the cluster's last minutes, and one for the whole of each job. */
#pragma once

#include "scheduler/jobs/details.h"
#include "scheduler/trace/timeline.h"

/* Of a job that has not ended. */
struct trace {
    struct timeline timeline;
    char phase[sizeof((struct span){0}.work)];
    uint64_t phase_began_ms, load_began_ms;
    uint64_t saved_ms; /* when the job last got its timeline to keep */
    bool has_rounds;
    const struct job *job;
};

struct recorder {
    struct timeline cluster;
    struct id_map traces; /* by job */
    struct jobs *jobs;
    uint64_t rounds, workers_left;
    json_t *storage; /* of the jobs that have ended */
};

void recorder_open(struct recorder *recorder, struct jobs *jobs, uint64_t now_ms);
void recorder_close(struct recorder *recorder);

/* The lane stands for the worker in the other calls, until it has left. */
struct lane *recorder_on_joined(struct recorder *recorder, const struct worker_spec *worker);
void recorder_on_left(struct recorder *recorder, struct lane *worker, uint64_t now_ms,
                      enum leaving leaving, const char *farewell);
/* Each takes any message to or from the worker. */
void recorder_on_sent(struct recorder *recorder, struct lane *worker, uint64_t now_ms,
                      const struct message *message);
void recorder_on_heard(struct recorder *recorder, struct lane *worker, uint64_t now_ms,
                       const struct message *message);
void recorder_on_event(struct recorder *recorder, uint64_t job, uint64_t now_ms,
                       const json_t *event);
/* Gives unfinished jobs their timelines to keep over a restart: now and then, or all at once. */
void recorder_tick(struct recorder *recorder, uint64_t now_ms);
void recorder_save_timelines(struct recorder *recorder, uint64_t now_ms);
/* Brings the `rows` of the workers' lanes up to date. */
void recorder_count_rows(struct recorder *recorder);

/* Adds "straggler" and "storage" to an unfinished job's entry, if it has them. */
void recorder_annotate(const struct recorder *recorder, json_t *entry, uint64_t now_ms);
/* NULL if nothing was recorded. */
json_t *recorder_job_timeline(const struct recorder *recorder, const struct job *job,
                              uint64_t now_ms);
/* Of all jobs since the start; may be NULL. */
json_t *recorder_storage(const struct recorder *recorder);
