/* What is kept about jobs, shared by the files behind table.h and job.h. */
#pragma once

#include "common/array.h"
#include "common/id_map.h"
#include "common/list.h"
#include "scheduler/jobs/table.h"

/* For the kinds that have no --attempts. */
enum { ATTEMPTS_DEFAULT = 5 };

enum job_stage { JOB_WAITING, JOB_RUNNING, JOB_DONE, JOB_FAILED, JOB_CANCELLED };
extern const char *const job_stage_names[];

/* A job's search for workers, at its start or after job_retry. */
struct selection {
    bool is_open;
    uint64_t since_ms;
    size_t expected; /* after a restart: how many it had, which are given a moment to return */
    ARRAY(struct job_worker) candidates;
    /* While the candidates are checking that they reach each other: */
    task_id first_check;
    size_t checks_left;
    unsigned failed_rounds, broken_rounds;
    struct error trouble;
};

/* What a job with --job-key read and wrote, so that a later submission can be compared with it. */
struct inventory {
    json_t *facts; /* "uploads": fingerprints by option; "dataset": a hash. NULL before format 2. */
    blob_id files; /* made by the "inventory" task; 0 until then, or if it is damaged */
    /* Until the job has ended: */
    task_id awaited;
    unsigned tries;
    bool has_inputs;
    json_t *summary; /* of a job that would be done, while its output is listed */
};

struct job {
    uint64_t id;
    struct link link;
    struct jobs *jobs;
    const struct job_kind *kind;
    enum job_stage stage;
    json_t *spec, *uploads;
    char *token;     /* of the submission, so that a repeat of it is known */
    json_t *kept;    /* {name: {"blob", "facts"}} */
    bool is_changed; /* since its last snapshot, other than by events */
    uint64_t submitted_ms, ended_ms;
    char *loss; /* why its latest worker was lost */
    unsigned queued_ticks;
    char *remark; /* why it waits, or why it failed */

    struct dataset_entry *dataset; /* that it has borrowed or, until that is unloaded, has made */

    /* Until it has ended: */
    json_t *full_spec; /* with the dataset's options */
    void *state;
    struct owner *owner;
    task_id last_task;
    struct id_map steps;    /* that have not ended, by task */
    size_t awaited;         /* those of them that hold up `advance` */
    task_ids attempt_tasks; /* of LIFETIME_ATTEMPT */
    int64_t losses;         /* in a row */
    bool may_advance;
    json_t *step_spec; /* of the latest step, and as text: */
    struct buffer step_spec_text;
    struct error mistake; /* made by its kind; fails it after the callback */
    ARRAY(struct job_worker) workers;
    struct id_map workers_by_id;
    ARRAY(uint64_t) peak_bytes;
    struct selection selection;
    struct id_map shunned; /* workers whose scratch was full */
    json_t *storage;

    blob_id model;
    char *model_loss; /* why it no longer has the model that it made */
    bool was_warned_unkept;
    struct inventory inventory;
    struct recheck *recheck; /* set if this is no user's job, but the one that does that check */
    char *phase;
    uint64_t phase_began_ms;
    json_t *phase_seconds;
    struct {
        uint64_t done, total, version, shown_version;
        uint64_t first_done, first_ms; /* in this phase, which may resume earlier work */
        char unit[24];
    } progress;
    ARRAY(char *) events;
    uint64_t events_dropped, event_bytes;
    uint64_t events_saved;
    json_t *history; /* see details.h */
};

struct member_record {
    struct job_worker worker;
    uint64_t processors;
    bool is_draining;
};

/* Something a job is to hear in jobs_step. */
struct inbox_event {
    enum { INBOX_DONE, INBOX_FAILED, INBOX_NOTE, INBOX_WORKER_LOST, INBOX_DRAINING } kind;
    uint64_t job, subject;  /* a task or a worker */
    struct decoded decoded; /* a step_answer or a note */
    blob_id attachment;
    struct error *error;
};

struct jobs {
    struct graph *graph;
    struct jobs_host host;
    uint64_t now_ms, last_id;
    struct id_map by_id, members;
    struct id_map damaged; /* the ids of jobs whose records could not be read */
    struct list rechecks;
    uint64_t rechecks_begun;
    struct list unfinished, finished, datasets;
    size_t finished_count;
    ARRAY(struct inbox_event) inbox;

    bool may_start;      /* a job or a worker has come */
    bool has_ended_jobs; /* among the unfinished, yet to be cleared up */
};

/* events.c */
/* Takes `text`. */
void job_add_event(struct job *job, char *text);
/* Takes back the last event, which no follower may have seen. */
void job_retract_event(struct job *job);
void job_close_phase(struct job *job);
void job_set_remark(struct job *job, const char *text);
void job_free_events(struct job *job);

/* table.c */
/* Borrows `spec` and `uploads`, whose blobs it retains. */
struct job *job_new(struct jobs *jobs, uint64_t id, const struct job_kind *kind, json_t *spec,
                    const json_t *uploads);
bool jobs_have_room(const struct jobs *jobs, struct error *error);
void job_note_change(struct job *job);
void job_clear_up(struct job *job);
/* Puts a job that has been cleared up among those that are forgotten in time. */
void job_file_away(struct job *job);

/* named_datasets.c */
/* Refuses a name that is unknown, taken or in use, and options that do not go with the dataset. */
bool datasets_admit(struct jobs *jobs, const struct job_kind *kind, const json_t *spec,
                    struct error *error);
/* `facts` are those from the journal, or NULL. */
void datasets_add(struct job *origin, const json_t *facts);
/* Does all of an unload job. */
void datasets_unload(struct job *job);
void datasets_free(struct jobs *jobs);
/* Returns true once the job has its dataset, or if it needs none. May fail the job. */
bool job_borrow_dataset(struct job *job);
/* Takes the job's owner, and files the job away unless the dataset is its own. */
void job_return_dataset(struct job *job);
/* NULL unless the job has made a dataset that is still there. */
const json_t *job_dataset_facts(const struct job *job);
const char *datasets_broken_invariant(const struct jobs *jobs);

/* snapshot.c */
/* The option whose upload the blob is, or NULL. */
const char *uploaded_for(const json_t *uploads, blob_id blob);

/* details.c */
/* NULL if no dataset has that name. */
const struct job *jobs_find_loader(const struct jobs *jobs, const char *name);

/* inventory.c. All do nothing for a job without --job-key. */
/* The fingerprints of `uploads`, in the same shape. */
json_t *uploads_fingerprint(const struct jobs *jobs, const json_t *uploads);
/* Tells a dataset's files and options from another's. NULL unless `loader` has loaded one. */
json_t *dataset_fingerprint(const struct job *loader);
void inventory_open(struct job *job);
/* Returns true once the inputs are recorded. Call it while the job has candidates. */
bool inventory_has_inputs(struct job *job);
/* Returns whether it has taken `summary`, to call job_finish once the output is recorded. */
bool inventory_defers_finish(struct job *job, json_t *summary);
void inventory_set_files(struct job *job, blob_id files);
/* When the job has ended, and when it is forgotten. */
void inventory_close(struct job *job);
void inventory_free(struct job *job);

/* keys.c */
/* Decides what a submission with the key of `holder` gets. For ADMITTED_AGAIN, the caller makes the
 * job. */
bool key_admit(struct job *holder, const struct submission *submission, const json_t *spec,
               struct admission *out, struct error *error);
/* Takes the events of the job that does the check. */
void recheck_hear(struct recheck *recheck, json_t *event);
/* Ends the checks that nobody has asked after since `before_ms`. */
void rechecks_expire(struct jobs *jobs, uint64_t before_ms);

/* inbox.c */
void jobs_deliver_inbox(struct jobs *jobs);
void job_after_callback(struct job *job);

/* steps.c. These ignore a step that has been cancelled. */
/* Takes `answer`. */
void step_on_answer(struct job *job, task_id task, struct decoded *answer);
void step_on_note(struct job *job, task_id task, const struct note *note, blob_id attachment);
void step_on_failure(struct job *job, task_id task, const struct error *error);
/* Cancels those that are left. */
void job_close_steps(struct job *job);

/* attempts.c */
/* Calls the kind's `advance` if it is due. */
void job_advance(struct job *job);

/* job.c */
void job_swap_blobs(struct job *job, blob_id before, blob_id after);
void job_drop_kept(struct job *job);

/* selection.c */
void job_open_selection(struct job *job);
/* Replaces the job's workers with copies. */
void job_set_workers(struct job *job, const struct job_worker *workers, size_t count);
/* Returns true once the job has its workers. May fail the job. */
bool job_select_workers(struct job *job);
bool job_may_select(const struct job *job, const struct member_record *member);
bool job_has_worker(const struct job *job, worker_id worker);
struct job_worker job_worker_copy(const struct job_worker *worker);
void job_worker_free(struct job_worker *worker);
void job_drop_candidates(struct job *job);
void job_free_workers(struct job *job);
void member_record_free(struct member_record *member);

/* reach_check.c. The first two may fail the job. */
/* Returns false if the candidates need no check. */
bool reach_check_begin(struct job *job);
/* If it is to be repeated, the candidates have been dismissed. */
bool reach_check_has_ended(struct job *job);
void reach_check_cancel(struct job *job);
/* The selection starts over if the worker is a candidate. */
void reach_check_lose_worker(struct job *job, worker_id worker);
