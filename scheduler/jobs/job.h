/* What a kind of job sees of the scheduler. A kind is a small state machine: it adds tasks, hears
 * how they ended, and at last calls job_finish or job_fail. It does no I/O and reads no clock.
 *
 * Every `json_t *` passed to these functions gives up its reference, and every `const json_t *`
 * is borrowed. Callbacks never nest, and none comes after the job has ended. */
#pragma once

#include "common/json.h"

struct job;
typedef uint64_t task_id;   /* never 0 */
typedef uint32_t worker_id; /* never 0, never reused: a returning worker gets a new one */
typedef uint64_t blob_id;   /* bytes that the scheduler keeps; never 0 */

struct job_kind {
    const char *name;
    size_t state_size; /* of the zeroed state that job_state returns */
    /* Called once the job has its workers: at least one, and as many as `workers` asks for.
     * After a restart of the scheduler it is called again, with a zeroed state: see job_kept. */
    void (*start)(struct job *job);
    /* `report` is NULL if the task made none. */
    void (*task_done)(struct job *job, task_id task, const json_t *report);
    /* May be NULL. `attachment` is 0 if there is none; it is dropped after the call unless passed
     * to job_keep or job_set_model. A note's "say" or "warn" text has already become an event. */
    void (*task_noted)(struct job *job, task_id task, const json_t *note, blob_id attachment);
    /* May be NULL, and then the job fails with the error. Codes ERROR_WORKER_LOST and
     * ERROR_CRASHED name the worker. Tasks that only fail because of this one are not reported. */
    void (*task_failed)(struct job *job, task_id task, const struct error *error);
    /* May be NULL, and then losing any of the job's workers fails the job. Comes before that
     * worker's tasks are reported. */
    void (*worker_lost)(struct job *job, worker_id worker, const struct error *error);
    /* May be NULL. Frees what the state points to, however the job ended, even before `start`. */
    void (*free_state)(void *state);
    /* May be NULL, and then the worker stays until the job ends or its grace runs out. One of the
     * job's workers wants to leave: its tasks go on, and it goes as soon as job_restaff is called.
     */
    void (*worker_draining)(struct job *job, worker_id worker);
    /* The answer to job_restaff. */
    void (*restaffed)(struct job *job);
    /* Its workers talk to each other, so `start` and `restaffed` wait until that is seen to work.
     */
    bool needs_peers;
    /* May be NULL. The job has ended, and its tasks are still there: one on a dataset gives up all
     * that it does not mean to leave. May come without `start`. */
    void (*let_go)(struct job *job);
};

/* NULL if there is none of that name. */
const struct job_kind *job_kind_find(const char *name);

void *job_state(struct job *job);
/* Checked against proto/job_options.h, with defaults filled in. In place of @NAME it has the
 * options of that dataset, which the second leaves out. */
const json_t *job_spec(const struct job *job);
const json_t *job_spec_given(const struct job *job);
uint64_t job_now_ms(const struct job *job);

struct job_worker {
    worker_id id;
    const char *name, *host, *address; /* the last is where it serves other workers */
    uint32_t threads;
    uint64_t memory_bytes;
    uint32_t gpus;
    uint64_t rows; /* see job_hold_rows */
};
/* The job's workers, most threads first and then by name. */
const struct job_worker *job_workers(const struct job *job, size_t *count);

/* Has `restaffed` called, once there is a worker, with job_workers as those that are there then and
 * not leaving (at most `workers`, keeping those it had). Until then job_workers stays as it is, and
 * the job's tasks go on and are reported. A worker that it keeps has the same id, its scratch and
 * its results. The job fails if no worker comes within `wait`. Calling it twice is harmless. */
void job_restaff(struct job *job);

struct job_task {
    const char *function; /* a built-in of the executor */
    json_t *arguments;
    const task_id *inputs; /* it starts when all have ended, and reads their results */
    size_t input_count;
    worker_id worker;      /* 0: any */
    uint32_t threads;      /* 0: one */
    uint64_t memory_bytes; /* kept for it, so that jobs that do not fit together queue */
    uint32_t gpus;
};
/* Results are kept until the job ends or releases them. */
task_id job_add_task(struct job *job, const struct job_task *task);
/* Ends, on no worker, when all its inputs have. */
task_id job_add_barrier(struct job *job, const task_id *inputs, size_t count);
/* Starts all members at once or none; if one fails, the others are killed. Member i has rank i. */
void job_add_gang(struct job *job, const struct job_task *members, size_t count, task_id *ids);
/* A finished task whose result is `blob`, for use as an input. */
task_id job_add_blob(struct job *job, blob_id blob);
/* Frees a task's result once no unfinished task needs it. */
void job_release_task(struct job *job, task_id task);
/* Kills or withdraws a task, with its gang and its dependents. None of them is reported as failed,
 * but a report or note that was already on its way still comes. */
void job_cancel_task(struct job *job, task_id task);
/* Hands `words` to a running task, which reads them with task_hear. */
void job_tell(struct job *job, task_id task, json_t *words);
/* The bytes of the client's file that was the `index`th value of an OPTION_UPLOAD option, or 0. */
blob_id job_upload(const struct job *job, const char *option, size_t index);

/* The dataset that a job makes or uses. Its tasks, their results and its scratch folder are the
 * dataset's, and outlive the job. */
struct job_dataset {
    const char *name;
    const json_t *spec;    /* of the job that loaded it */
    json_t *facts;         /* "rows", "features", "bytes" and what else is to outlive a restart */
    struct loaded *loaded; /* NULL at first, and after a restart */
};
/* NULL if it has none. */
struct job_dataset *job_dataset(const struct job *job);
/* The job's calls of graph_keep_resident and its like. */
void job_keep_resident(struct job *job, worker_id worker, uint64_t bytes);
void job_forget_residues(struct job *job);
void job_evict(struct job *job);
bool job_is_resident(const struct job *job);

/* Events, which clients follow. */
void job_phase(struct job *job, const char *name);
/* Within the phase. Cheap: only the latest is sent, a few times a second. */
void job_progress(struct job *job, uint64_t done, uint64_t total, const char *unit);
void job_say(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
void job_warn(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* For those who watch the workers: how many rows the job has on one, until it says otherwise or
 * ends. */
void job_hold_rows(struct job *job, worker_id worker, uint64_t rows);
/* Any other event; "event" and "job" are added to `fields`. */
void job_emit(struct job *job, const char *event, json_t *fields);

/* Keeps a blob and what the job needs to know about it, under a name of its choice, until the job
 * ends, even if the scheduler restarts. Replaces the one before; `blob` may be 0, `facts` NULL.
 * Both reach the journal, so neither may hold a secret, such as a signed URL. */
void job_keep(struct job *job, const char *name, blob_id blob, json_t *facts);
/* 0 and NULL if there is none. `facts` may be NULL. */
blob_id job_kept(const struct job *job, const char *name, const json_t **facts);
/* What copse_job_fetch_model gives. Replaces the one before. */
void job_set_model(struct job *job, blob_id model);
/* 0 if it has none. Until the job has ended, it may be a checkpoint. */
blob_id job_model(const struct job *job);
/* Emits "done" with `summary`, to which it adds "seconds", "phases" (seconds by name) and
 * "workers": an array in the order of job_workers, with "name", "threads" and
 * "peak_memory_bytes", merged into the objects of the summary's own "workers" if it has one. */
void job_finish(struct job *job, json_t *summary);
void job_fail(struct job *job, const struct error *error);
