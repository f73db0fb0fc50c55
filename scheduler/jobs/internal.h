/* What is kept about jobs, shared by the files behind table.h and job.h. */
#pragma once

#include "common/array.h"
#include "common/id_map.h"
#include "common/list.h"
#include "scheduler/jobs/event_log.h"
#include "scheduler/jobs/table.h"

/* For the kinds that have no --attempts. */
enum { ATTEMPTS_DEFAULT = 5 };

enum job_stage { JOB_WAITING, JOB_RUNNING, JOB_DONE, JOB_FAILED, JOB_CANCELLED };
extern const char *const job_stage_names[];
/* JOB_WAITING for any name but that of an end. */
enum job_stage job_stage_named(const char *name);

enum priority { PRIORITY_LOW, PRIORITY_NORMAL, PRIORITY_HIGH };
extern const char *const priority_names[];

enum {
    /* How long a job may keep an equal one waiting, if it can stop without loss. */
    TURN_MS = 60 * 1000,
    /* After a restart, workers that were there before are back within this long. */
    RETURN_MS = 3000,
};

/* A job's place in the queue for workers, and its time on them. */
struct turn {
    uint64_t ticket;    /* among equals, the lower goes first */
    uint64_t queued_ms; /* when it drew that */
    bool has_offered;   /* it drew that by job_offer_turn */
    bool was_passed_over;
    uint64_t began_ms, ends_ms; /* the latter is 0 until the job stops freely */
    bool must_end;              /* it has been told to give way */
    bool is_resting;
    size_t held, held_with_groups; /* workers */
};

/* A job's search for workers, at its start or after an attempt. */
struct selection {
    bool is_open;
    bool follows_loss;
    uint64_t since_ms;
    size_t expected; /* after a restart: how many it had, which are given a moment to return */
    ARRAY(struct job_worker) candidates;
    bool has_begun_checks;
    /* While the candidates are checking that they reach each other: */
    task_id first_check;
    size_t checks_left;
    ARRAY(struct short_text) releases; /* of XGBoost, by candidate */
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

/* What the client of a steered job has said. After a restart, it says all of it again. */
struct steering {
    ARRAY(double) learning_rates; /* by round */
    bool finishes;
    uint64_t client; /* 0 while there is none */
    uint64_t alone_since_ms;
    bool is_abandoned;
};

/* What the scheduler always has in memory of a job that users see. */
struct card {
    uint64_t id;
    struct job *job; /* NULL while that is on the shelf */
    char *token;     /* of the submission, so that a repeat of it is known */
    char *key;       /* of --job-key; on the shelf, only if the job holds it */
    /* Once it has ended and holds no dataset: */
    bool is_filed, is_surplus;
    uint64_t kept_from_ms, bytes, used_ms;
    /* On the shelf: */
    char *entry; /* job_describe, as text */
    enum job_stage stage;
    uint64_t submitted_ms;
    blob_id blobs[3]; /* its model, inputs and inventory */
    bool is_recalled;
    char *trouble; /* why it has just not been possible to recall it */
};

struct job {
    uint64_t id;
    struct card *card; /* NULL if users never see it */
    struct link link;
    struct jobs *jobs;
    const struct job_kind *kind;
    enum job_stage stage;
    json_t *spec, *uploads;
    json_t *facts;   /* for its record */
    json_t *kept;    /* {name: {"blob", "facts"}} */
    bool is_changed; /* since its last snapshot, other than by events */
    bool is_stored;  /* all of it, so that it could leave memory */
    uint64_t submitted_ms, ended_ms;
    char *loss; /* why its latest worker was lost */
    unsigned queued_ticks;
    char *remark; /* why it waits, or why it failed */
    enum priority priority;
    bool is_paused;

    struct dataset_entry *dataset; /* that it trains on or, until that is unloaded, has made */

    /* Until it has ended: */
    json_t *full_spec; /* with the dataset's options */
    void *state;
    struct owner *owner;
    task_id last_task;
    struct id_map steps;    /* that have not ended, by task */
    size_t awaited;         /* those of them that hold up `advance` */
    task_ids attempt_tasks; /* of LIFETIME_ATTEMPT */
    int64_t losses;         /* in a row */
    int64_t recoveries;
    bool may_advance;
    json_t *step_spec; /* of the latest step, and as text: */
    struct buffer step_spec_text;
    struct error mistake; /* made by its kind; fails it after the callback */
    ARRAY(struct job_worker) workers;
    struct id_map workers_by_id;
    ARRAY(uint64_t) peak_bytes;
    struct selection selection;
    struct turn turn;
    struct steering steering;
    struct worker_wish wish;
    char *said_remark;  /* so that a job which takes turns does not repeat itself */
    struct job *leader; /* of a group, until they end */
    bool was_group;     /* from then on */
    ARRAY(struct job *) groups;
    struct id_map shunned; /* workers whose scratch was full */
    json_t *storage;

    blob_id model, inputs;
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
    struct event_log log;
    uint64_t events_saved; /* the number of the first that is not */
    json_t *history;       /* see details.h */
};

struct member_record {
    struct job_worker worker;
    uint64_t cpus_id;
    bool is_draining;
    struct job *holder;
    const struct job *promised_to; /* by the latest allocation, as that job has called others off */
};

/* Something a job is to hear in jobs_step. */
struct inbox_event {
    enum {
        INBOX_DONE,
        INBOX_FAILED,
        INBOX_NOTE,
        INBOX_PARTITION,
        INBOX_STEERED,
        INBOX_WORKER_LOST,
        INBOX_DRAINING
    } kind;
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
    ARRAY(struct card *) cards; /* by rising id */
    struct retention retention;
    uint64_t weeded_ms;
    struct member_record **sorted_members; /* NULL once a member has come or gone */
    struct id_map damaged;                 /* the ids of jobs whose records could not be read */
    struct list rechecks;
    uint64_t unlisted_begun; /* rechecks and groups */
    size_t group_count;
    size_t groups_cleared; /* or put off, since the last tick */
    uint64_t last_ticket;
    struct list unfinished, finished, datasets;
    size_t finished_count;
    ARRAY(struct inbox_event) inbox;

    bool may_start;      /* a job or a worker has come, or has come free */
    bool has_ended_jobs; /* among the unfinished, yet to be cleared up */
};

/* events.c */
double job_seconds(const struct job *job);
/* NULL if it has none to tell of. */
json_t *job_describe_progress(const struct job *job);
void job_close_phase(struct job *job);
void job_set_remark(struct job *job, const char *text);
/* Sets the remark of a job that waits, and says it unless it is old news. A group's goes to its
 * leader, if no other group is at work. */
void job_explain_wait(struct job *job, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* table.c */
/* Borrows `spec` and `uploads`, whose blobs it retains. Users see it if `id` has a card. */
struct job *job_new(struct jobs *jobs, uint64_t id, const struct job_kind *kind, json_t *spec,
                    const json_t *uploads);
/* For a job that users never see. */
uint64_t jobs_new_unlisted_id(struct jobs *jobs);
bool jobs_have_room(const struct jobs *jobs, struct error *error);
void job_note_change(struct job *job);
void job_clear_up(struct job *job);
void job_free(struct job *job);

/* cards.c */
/* `id` must be the highest so far. */
struct card *card_add(struct jobs *jobs, uint64_t id, const char *token, const json_t *spec);
struct card *jobs_find_card(const struct jobs *jobs, uint64_t id);
/* Puts a job that has been cleared up among those that are shelved and forgotten in time. */
void job_file_away(struct job *job);
void cards_tick(struct jobs *jobs);
void cards_free(struct jobs *jobs);

/* listing.c */
/* Those that it had at its end, or NULL. */
const json_t *job_workers_of_record(const struct job *job);

/* provenance.c */
void job_note_submission(struct job *job, const struct submission *submission);
/* For a job on the dataset that `origin` has loaded. */
void job_note_dataset(struct job *job, const struct job *origin);
void job_note_end(struct job *job);

/* named_datasets.c */
/* Refuses a name that is unknown, taken or in use, and options that do not go with the dataset. */
bool datasets_admit(struct jobs *jobs, const struct job_kind *kind, const json_t *spec,
                    struct error *error);
/* `facts` are those from the journal, or NULL. */
void datasets_add(struct job *origin, const json_t *facts);
/* Does all of an unload job. */
void datasets_unload(struct job *job);
void datasets_free(struct jobs *jobs);
/* Returns true once the job's dataset has been loaded, or if it needs none. The job then has that
 * dataset's options, owner and workers, but may add no step before it borrows it. May fail the job.
 */
bool job_join_dataset(struct job *job);
void job_explain_dataset_wait(struct job *job, const char *name, const struct job *user);
/* The job that has borrowed this one's dataset, or NULL. */
struct job *job_dataset_user(const struct job *job);
/* Both do nothing if there is nothing to do. A load keeps its dataset until it ends. */
void job_borrow_dataset(struct job *job);
void job_return_dataset(struct job *job);
/* For a job that has ended: files it away, unless the dataset is its own. */
void job_leave_dataset(struct job *job);
bool datasets_are_on(const struct jobs *jobs, worker_id worker);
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

/* steering.c */
void job_tick_steering(struct job *job);

/* inbox.c */
/* `error` may be NULL. */
void jobs_post(struct jobs *jobs, struct inbox_event event, const struct error *error);
void jobs_deliver_inbox(struct jobs *jobs);
void job_after_callback(struct job *job);

/* steps.c. These ignore a step that has been cancelled. */
/* A step that no worker runs. It ends when step_on_partition or step_on_failure is called. */
task_id step_add_wait(struct job *job, const struct step_hooks *hooks, void *context);
void step_on_partition(struct job *job, task_id task);
/* Takes `answer`. */
void step_on_answer(struct job *job, task_id task, struct decoded *answer);
void step_on_note(struct job *job, task_id task, const struct note *note, blob_id attachment);
void step_on_failure(struct job *job, task_id task, const struct error *error);
/* Cancels all of them, and tells those of LIFETIME_JOB. */
void job_interrupt_steps(struct job *job);
/* Cancels those that are left. */
void job_close_steps(struct job *job);

/* attempts.c */
/* Calls the kind's `advance` if it is due. */
void job_advance(struct job *job);

/* job.c */
void job_swap_blobs(struct job *job, blob_id before, blob_id after);
void job_drop_kept(struct job *job);

/* groups.c */
/* For a leader that has ended. */
void job_end_groups(struct job *job);
/* Whether the leader shows this group's phases as its own. */
bool group_sets_phase(const struct job *group);
/* Whether the job and all its groups rest, so that nothing would ever happen. */
bool job_rests_for_good(const struct job *job);

/* workers.c */
/* Replaces the job's workers with copies. */
void job_set_workers(struct job *job, const struct job_worker *workers, size_t count);
bool job_has_worker(const struct job *job, worker_id worker);
bool job_has_just_these_workers(const struct job *job, const struct job_worker *workers,
                                size_t count);
struct job_worker job_worker_copy(const struct job_worker *worker);
void job_worker_free(struct job_worker *worker);
void job_free_workers(struct job *job);
/* `job` may be NULL. */
void member_set_holder(struct member_record *member, struct job *job);
void job_release_workers(struct job *job);
void jobs_forget_member(struct jobs *jobs, worker_id id);
void jobs_free_members(struct jobs *jobs);
/* All members, most threads first and then by name. The array ends with NULL, and lasts until a
 * member comes or goes. */
struct member_record **jobs_sort_members(struct jobs *jobs);
int job_workers_compare(const void *left, const void *right);

/* demand.c */
/* The workers that a job asks for at present. */
struct demand {
    const struct job *job;
    bool wants_gpus;
    size_t fit;     /* how many the cluster has for it */
    size_t awaited; /* how many of those there must be before it asks at all */
    size_t least, most;
    bool knows_most; /* otherwise it disturbs no job for more than `least` */
    bool needs_own;  /* all that it had before, and that are still there */
};
struct demand job_demand(const struct job *job);
size_t job_count_fit_workers(const struct job *job);
bool demand_accepts(const struct demand *demand, const struct member_record *member);
/* Whether it is in the queue, and has no candidates yet. */
bool job_asks_for_workers(const struct job *job);

/* allocation.c */
/* Gives candidates to the jobs that can start, and has others give way. May fail jobs. */
void jobs_allocate(struct jobs *jobs);

/* turns.c */
/* Goes to the back of the queue. */
void job_draw_ticket(struct job *job);
/* Whether `holder` has to give way, if that lets `job` start. */
bool job_outranks(const struct job *job, const struct job *holder);
/* Has it give way, at the end of its round. */
void job_call_off(struct job *job);
/* At once. */
void job_give_way(struct job *job);
void job_tick_turn(struct job *job);

/* selection.c */
void job_open_selection(struct job *job);
/* For a job of whose workers too few have joined. May fail it. */
void job_await_workers(struct job *job, const struct demand *demand);
/* The job holds them from now on, and no others. */
void job_set_candidates(struct job *job, struct member_record *const *chosen, size_t count);
void job_drop_candidates(struct job *job);
/* Returns true once its candidates have passed their checks, and are its workers. May fail it. */
bool job_take_candidates(struct job *job);

/* reach_check.c. The first two may fail the job. */
/* Returns false if the candidates need no check. */
bool reach_check_begin(struct job *job);
/* If it is to be repeated, the candidates have been dismissed. */
bool reach_check_has_ended(struct job *job);
void reach_check_cancel(struct job *job);
/* The selection starts over if the worker is a candidate. */
void reach_check_lose_worker(struct job *job, worker_id worker);
