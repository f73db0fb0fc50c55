/* What a kind of job sees of the scheduler. A kind adds steps, is asked to advance when they have
 * ended, and at last calls job_finish or job_fail. It does no I/O and reads no clock.
 *
 * Its steps belong to an attempt. Losing a worker ends the attempt: its steps are cancelled and
 * their results freed, workers are selected again, and the kind resumes from what it has kept.
 * Giving way to another job ends it too. A worker is held by one job at a time.
 *
 * Every `json_t *` passed to these functions gives up its reference, and every `const json_t *`
 * is borrowed. Callbacks never nest, and none but `close` comes after the job has ended. */
#pragma once

#include "common/json.h"
#include "proto/steps/steps.h"

struct job;
typedef uint64_t task_id;   /* never 0 */
typedef uint32_t worker_id; /* never 0, never reused: a returning worker gets a new one */
typedef uint64_t blob_id;   /* bytes that the scheduler keeps; never 0 */

enum naming { NAMING_NONE, NAMING_MAKES_DATASET, NAMING_FREES_DATASET };

/* Which workers a job without --workers starts on, and which it needs after giving way. */
enum placement {
    PLACEMENT_FIXED,   /* those that are free, and then the same */
    PLACEMENT_MOVABLE, /* those that are free, and then any */
    PLACEMENT_ON_ALL,  /* all that there are, and then the same */
};

/* Only `name` and `advance` are needed. */
struct job_kind {
    const char *name;
    size_t state_size; /* of the zeroed state that job_state returns */
    /* Called once the job has its workers: at least one, and as many as `workers` asks for.
     * After a restart of the scheduler it is called again, with a zeroed state: see job_kept. */
    void (*start)(struct job *job);
    /* Called after anything has happened, while no step of the attempt is under way. It adds the
     * next steps, ends the job, or leaves it waiting for steps of LIFETIME_JOB. */
    void (*advance)(struct job *job);
    /* A later attempt begins, on the workers as they are now. A worker that the job had before has
     * the same id, its scratch and its results. */
    void (*resume)(struct job *job);
    /* In place of job_recover. Comes before that worker's steps fail. */
    void (*worker_lost)(struct job *job, worker_id worker, const struct error *error);
    /* One of the job's workers wants to leave, and goes as soon as job_retry is called. Otherwise
     * it stays until the job ends or its grace runs out. */
    void (*worker_draining)(struct job *job, worker_id worker);
    /* The job has ended, perhaps before `start`. Frees what the state points to. */
    void (*close)(struct job *job);
    /* NULL if all is well. For simulations. */
    const char *(*broken_invariant)(struct job *job);
    /* The job has to give way. Returns whether the kind will call job_retry or job_offer_turn
     * within a round. If not, its steps are cancelled at once, and those of LIFETIME_JOB hear of it
     * as a failure with ERROR_CANCELLED. */
    bool (*finish_round)(struct job *job);
    /* Whether giving way now would lose no work and change no result. */
    bool (*stops_freely)(struct job *job);
    /* The job is letting go of its workers and its named dataset, until `resume`. */
    void (*suspend)(struct job *job);
    /* job_find_verdict may have more to say. */
    void (*steered)(struct job *job);
    /* A few times a second, while the job has its workers. */
    void (*tick)(struct job *job);
    /* PLACEMENT_FIXED if it is NULL. It is asked before `start` too. */
    enum placement (*placement)(struct job *job);
    /* Its workers talk to each other, so `start` and `resume` wait until that is seen to work. */
    bool needs_peers;
    /* It takes one worker: its --workers and device are those of the job that it stands for. */
    bool is_dry_run;
    enum naming naming;
};

void *job_state(struct job *job);
/* Checked against proto/job_options.h, with defaults filled in. In place of @NAME it has the
 * options of that dataset, which the second leaves out. */
const json_t *job_spec(const struct job *job);
const json_t *job_spec_given(const struct job *job);
uint64_t job_id(const struct job *job);
uint64_t job_submitted_ms(const struct job *job);
uint64_t job_now_ms(const struct job *job);

struct job_worker {
    worker_id id;
    const char *name, *host, *address; /* the last is where it serves other workers */
    uint32_t threads;
    uint64_t memory_bytes;
    uint32_t gpus;
    uint64_t rows; /* see job_hold_rows */
};

/* Where a worker is among the job's, most threads first and then by name, or SIZE_MAX. */
size_t job_worker_index(const struct job *job, worker_id worker);
const struct job_worker *job_worker_at(const struct job *job, size_t index);
size_t job_worker_count(const struct job *job);
/* Where any worker of the cluster serves the others, or NULL if it is gone or leaving. */
const char *job_address_of(const struct job *job, worker_id worker);
/* False once the worker is gone, or has had no room in its scratch for the job. */
bool job_may_use_worker(const struct job *job, worker_id worker);

/* Steps */

enum lifetime {
    LIFETIME_ATTEMPT,     /* the step and its result end with the attempt */
    LIFETIME_RESULT_KEPT, /* the step does, but its result stays until job_release_task */
    LIFETIME_JOB,         /* the step goes on through later attempts, and holds up no `advance` */
};

/* A step has ended once its attachments have arrived too. */
struct step_result {
    task_id task;
    enum step step;
    void *context;
    struct decoded report; /* the hook may keep it with decoded_take */
    blob_id product;       /* of its NOTE_PRODUCT, or 0 */
};
const void *step_result_report(const struct step_result *result, enum step step);
#define REPORT_OF(NAME, result) ((const report_of_##NAME *)step_result_report(result, STEP_##NAME))

/* Each may be NULL. Blobs are dropped after the call, unless passed to a function of this file. */
struct step_hooks {
    void (*done)(struct job *job, struct step_result *result);
    /* NOTE_SAY and NOTE_WARN have become events instead. */
    void (*noted)(struct job *job, void *context, const struct note *note, blob_id attachment);
    /* Returns whether that settles it. If not, the job recovers or fails, by the error's code. */
    bool (*failed)(struct job *job, void *context, const struct error *error);
};

struct job_step {
    struct step_call call; /* it starts when all its inputs have ended */
    worker_id worker;      /* 0: the job's first */
    const struct step_hooks *hooks;
    void *context;
    const json_t *spec; /* NULL: job_spec. It must not change afterwards. */
    enum lifetime lifetime;
    uint32_t threads;      /* 0: one */
    uint64_t memory_bytes; /* kept for it, so that jobs that do not fit together queue */
    uint32_t gpus;
};
task_id job_add_step(struct job *job, const struct job_step *step);
/* Starts all members at once or none; if one fails, the others are killed. Member i has rank i, and
 * the id that is returned plus i. */
task_id job_add_gang(struct job *job, const struct job_step *members, size_t count);
/* A finished task whose result is `blob`, for use as an input. Gives 0 for 0. */
task_id job_add_blob(struct job *job, blob_id blob, enum lifetime lifetime);
/* The blob that job_add_blob was given for the task, or 0. */
blob_id job_blob_of(const struct job *job, task_id task);
/* Cancels the task if it is unfinished, frees its result, and zeroes the id. Accepts 0. */
void job_release_task(struct job *job, task_id *task);
/* False unless the task has ended well and its result is still there. `bytes` may be NULL. */
bool job_has_result(const struct job *job, task_id task, uint64_t *bytes);
/* Hands the order to so many running tasks, from `first` on, which read it with task_hear. */
void job_tell(struct job *job, task_id first, size_t count, const struct rank_order *order);
/* Whether `advance` has to return: steps of the attempt are under way, or the job has ended. */
bool job_must_wait(const struct job *job);
/* Has `advance` called again, although no step may have been added. */
void job_wake(struct job *job);

/* Frames: see proto/frames.h */

struct frame_facts {
    uint64_t partitions;
    bool is_sent; /* from the client, as opposed to computed on the workers */
};
/* Fails, saying why, if no client offers it. */
bool job_find_frame(const struct job *job, const char *name, struct frame_facts *out,
                    struct error *error);
/* Asks the client for a partition. That is a step of LIFETIME_JOB, which has no report, and whose
 * result is the partition. */
task_id job_await_partition(struct job *job, const char *frame, uint64_t index,
                            const struct step_hooks *hooks, void *context);
/* A worker that has the task's result, or 0. It need not be the job's. */
worker_id job_holder_of(const struct job *job, task_id task);
/* Leaves the blob for the client that offers that frame to collect. */
bool job_fill_frame(struct job *job, const char *name, blob_id blob, struct error *error);

/* For a job with the option "steered". Returns false until the client has said what is to follow
 * after so many rounds, or has been given up on. */
bool job_find_verdict(const struct job *job, int64_t rounds_done, struct round_verdict *out);

/* Attempts */

/* Whether another attempt may do better: a worker or a process was lost. */
bool error_is_loss(const struct error *error);
/* Cancels and frees all of LIFETIME_ATTEMPT. The job goes on with the same workers. */
void job_end_attempt(struct job *job);
/* Ends the attempt. `resume` follows once there is a worker: with those that it had and that are
 * not leaving, and with free ones up to the number that it wants. The job fails if the cluster has
 * none within `wait`. A job that has to give way lets go of its workers first. */
void job_retry(struct job *job);
/* The same where nothing was lost, so that the job is not shown as recovering. */
void job_reselect(struct job *job);
/* Whether it is looking for workers: before `start`, and from job_retry or job_reselect until
 * `resume`. */
bool job_is_selecting(const struct job *job);
/* Counts the loss and calls job_retry. Fails instead, leaving the job as it is, if too many losses
 * have come in a row. */
bool job_try_recovering(struct job *job, const struct error *cause, struct error *error);
/* The same, but that failure is the job's. */
void job_recover(struct job *job, const struct error *cause);
/* One more than the times that it or its groups have gone on after a loss, or wait to. */
int64_t job_attempts(const struct job *job);
/* The job has got further for good, so losses are counted anew. */
void job_forgive_losses(struct job *job);

/* Sharing the cluster */

struct worker_wish {
    size_t least;  /* it waits for so many, unless the cluster has fewer */
    size_t most;   /* 0: all that are free */
    size_t useful; /* how many it would grow to if they came, for autoscalers */
};
/* For the selections to come, of a group or a job without --workers. */
struct worker_wish *job_wish(struct job *job);
/* A worker that the job could use, as far as its speed and memory go. */
struct worker_offer {
    uint32_t threads;
    uint64_t memory_bytes;
    bool adds_no_cpus; /* it shares them with a worker before it */
};
/* All that the job could use if it were alone, in the order in which it would get them. */
struct worker_pool {
    ARRAY(struct worker_offer) workers; /* the caller frees it */
    size_t in_reach;                    /* its own, the free ones, and those of lower priorities */
};
struct worker_pool job_survey_workers(const struct job *job);
/* Keeps free workers for the job's next selection, until it holds `count`. */
void job_reserve_workers(struct job *job, size_t count);
bool job_holds_workers(const struct job *job);
/* Call it between two pieces of work. If another job waits, this one goes to the back of the queue,
 * and true is returned. It is then resumed, at once if the other cannot use its workers. */
bool job_offer_turn(struct job *job);
/* A job that rests lets go of its workers, and asks for none until its rest is ended. */
void job_set_resting(struct job *job, bool rests);

/* Groups. A group is a hidden job with workers, steps and attempts of its own. It has its leader's
 * options and priority, speaks through it, fails it, and ends with it. The journal knows nothing of
 * groups. */

/* The group starts when it gets the workers that it wishes for. */
struct job *job_add_group(struct job *leader, const struct job_kind *kind, struct worker_wish wish);
/* Gives a group that has not started some of its leader's workers, who must then rest. */
void job_pass_workers(struct job *group, size_t first, size_t count);
/* The job itself, if it is no group. */
struct job *job_leader(const struct job *job);

/* The bytes of the client's file that was the `index`th value of an OPTION_UPLOAD option, or 0. */
blob_id job_upload(const struct job *job, const char *option, size_t index);

/* The dataset that a job makes or uses. Its tasks, their results and its scratch folder are the
 * dataset's, and outlive the job. */
struct named_dataset {
    const char *name;
    const json_t *spec; /* of the job that loaded it */
    json_t *facts;      /* "rows", "features", "bytes" and what else is to outlive a restart */
    /* What scheduler/data knows of it. NULL at first, and after a restart. */
    struct dataset *contents;
    void (*destroy)(struct dataset *contents);
    const char *(*broken_invariant)(const struct dataset *contents);
};
/* NULL if it has none. */
struct named_dataset *job_dataset(const struct job *job);
/* The job's calls of graph_keep_cached_matrix and its like. */
void job_keep_cached_matrix(struct job *job, worker_id worker, uint64_t bytes);
void job_forget_cached_matrices(struct job *job);
void job_evict(struct job *job);
bool job_has_cached_matrices(const struct job *job);

/* Events, which clients follow. */
void job_phase(struct job *job, const char *name);
/* Within the phase. Cheap: only the latest is sent, a few times a second. */
void job_progress(struct job *job, uint64_t done, uint64_t total, const char *unit);
void job_say(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
void job_warn(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A "message" or a "warning" in which the member `mark`, unless that is NULL, is true. */
void job_emit_marked(struct job *job, const char *name, const char *mark, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* For those who watch the workers: how many rows the job has on one, until it says otherwise or
 * ends. */
void job_hold_rows(struct job *job, worker_id worker, uint64_t rows);
/* How many rounds its events have told of, even before a restart. Outside searches, `trial` is 0.
 */
int64_t job_rounds_announced(const struct job *job, int64_t trial);
/* Any other event; "event" and "job" are added to `fields`. */
void job_emit(struct job *job, const char *event, json_t *fields);

/* For the job's record, which must hold no secret: "rows", "features", "init_sha256", "xgboost"
 * (its version), "read" (files and bytes), and "recipe", the options of the `copse train` that
 * repeats it. */
void job_note_facts(struct job *job, json_t *facts);
/* The same, and the list of the files that it reads. */
void job_set_inputs(struct job *job, blob_id inputs, json_t *facts);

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
/* Adds "name", "threads" and "peak_memory_bytes" to the objects of `given`, which may be NULL, and
 * is in the order of the job's workers. The caller frees the array. */
json_t *job_describe_workers(const struct job *job, const json_t *given);
/* Emits "done" with `summary`, to which it adds "seconds", "phases" (seconds by name) and, unless
 * it has them, the "workers" of job_describe_workers. */
void job_finish(struct job *job, json_t *summary);
void job_fail(struct job *job, const struct error *error);
