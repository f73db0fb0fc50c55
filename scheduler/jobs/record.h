/* What is kept about jobs, shared by table.c, job.c and events.c. */
#pragma once

#include "common/array.h"
#include "common/id_map.h"
#include "common/list.h"
#include "scheduler/jobs/table.h"

enum job_stage { JOB_WAITING, JOB_RUNNING, JOB_DONE, JOB_FAILED, JOB_CANCELLED };

struct job {
    uint64_t id;
    struct link link;
    struct jobs *jobs;
    const struct job_kind *kind;
    enum job_stage stage;
    json_t *spec, *uploads;
    uint64_t submitted_ms, ended_ms;
    char *remark; /* why it waits, or why it failed */

    /* Until it has ended: */
    void *state;
    struct owner *owner;
    task_id last_task;
    bool adding_blob;     /* a value is no news to the job that adds it */
    struct error mistake; /* made by its kind; fails it after the callback */
    ARRAY(struct job_worker) workers;
    ARRAY(uint64_t) peak_bytes;
    json_t *storage;

    blob_id model;
    char *phase;
    uint64_t phase_began_ms;
    json_t *phase_seconds;
    struct {
        uint64_t done, total, version, shown_version;
        char unit[24];
    } progress;
    ARRAY(char *) events;
    uint64_t events_dropped, event_bytes;
};

struct member_record {
    struct job_worker worker;
    uint64_t processors;
};

/* Something a job is to hear in jobs_step. */
struct letter {
    enum { LETTER_DONE, LETTER_FAILED, LETTER_NOTE, LETTER_WORKER_LOST } kind;
    uint64_t job, subject; /* a task or a worker */
    json_t *json;
    blob_id attachment;
    struct error *error;
};

struct jobs {
    struct graph *graph;
    struct jobs_host host;
    uint64_t now_ms, last_id;
    struct id_map by_id, members;
    struct list unfinished, finished;
    size_t finished_count;
    ARRAY(struct letter) letters;
    bool may_start;      /* a job or a worker has come */
    bool has_ended_jobs; /* among the unfinished, yet to be cleared up */
};

/* events.c */
void job_close_phase(struct job *job);
void job_set_remark(struct job *job, const char *text);
void job_free_events(struct job *job);

/* staffing.c. Gives the job its workers if they are there, or fails it if they cannot do. */
bool job_staff(struct job *job);
void job_free_workers(struct job *job);
void member_record_free(struct member_record *member);
