/* All jobs, as the daemon sees them. Like the graph it does no I/O and reads no clock. */
#pragma once

#include "common/id_map.h"
#include "scheduler/graph/graph.h"
#include "scheduler/jobs/job.h"

struct jobs;

struct jobs_host {
    void *context;
    void (*send)(void *context, void *worker_link, const struct message *message);
    uint64_t (*retain)(void *context, blob_id blob); /* returns its size */
    void (*release)(void *context, blob_id blob);
    /* The job has a new event. `event` is also what the daemon logs. */
    void (*spoke)(void *context, uint64_t job, const json_t *event);
    /* May be NULL. The job has something new to save, or has been forgotten. */
    void (*changed)(void *context, uint64_t job);
    /* Equal for blobs with equal bytes. Only jobs with --job-key ask. */
    uint64_t (*fingerprint)(void *context, blob_id blob);
    /* There is one for each of job_schemas. */
    const struct job_kind *(*find_kind)(const char *name);
    /* The shelf, for which both may be NULL. A host without `changed` is to take that job's news.
     */
    void (*store)(void *context, uint64_t job);
    /* The host is to call jobs_on_recalled or jobs_on_recall_failed, but not from within. */
    void (*recall)(void *context, uint64_t job);
    /* May be NULL. The first event that one of the job's followers lacks, or UINT64_MAX. */
    uint64_t (*first_unread)(void *context, uint64_t job);
    /* Frames. Only jobs that name one call these. The first is false if no client offers it, and
     * the others are called only if one does. */
    bool (*find_frame)(void *context, const char *name, struct frame_facts *out);
    /* The host is to call jobs_on_partition or jobs_on_trouble, but not from within. */
    void (*want_partition)(void *context, const char *name, uint64_t index, uint64_t job,
                           task_id task);
    void (*fill_frame)(void *context, const char *name, blob_id blob);
};

enum {
    JOBS_UNFINISHED_MAX = 1024,
    /* Whatever the retention, since each takes a kilobyte or two of memory. */
    JOBS_REMEMBERED_MAX = 50000,
};

/* Finished jobs are forgotten past that age, and the oldest of them past so many bytes in all. */
struct retention {
    uint64_t age_ms, bytes;
};

struct jobs *jobs_new(struct graph *graph, const struct jobs_host *host);
/* There is no limit until then. */
void jobs_set_retention(struct jobs *jobs, struct retention retention);
void jobs_free(struct jobs *jobs);
/* Lets the jobs act on all that has happened. Returns false if there was nothing to act on. */
bool jobs_step(struct jobs *jobs, uint64_t now_ms);
/* Starts or gives up on waiting jobs, and ends those that overrun. Call it a few times a second. */
void jobs_tick(struct jobs *jobs, uint64_t now_ms);

/* Whether the next tick may have more to free of jobs that have ended. */
bool jobs_are_clearing_up(const struct jobs *jobs);

/* What is wrong with a job or a dataset, or NULL. For simulations, once jobs_step returns false. */
const char *jobs_broken_invariant(const struct jobs *jobs);

/* Copies `worker`. Workers with the same `cpus_id`, unless 0, divide their threads. */
void jobs_add_worker(struct jobs *jobs, const struct job_worker *worker, uint64_t cpus_id);
/* Call it before graph_remove_worker. */
void jobs_remove_worker(struct jobs *jobs, worker_id worker, const char *why);

/* No job takes the worker from now on, and those that have it are asked to let it go. */
void jobs_drain_worker(struct jobs *jobs, worker_id worker);
/* Whether a job would lose it. */
bool jobs_need_worker(const struct jobs *jobs, worker_id worker);
/* Whether a job holds it, or a named dataset is on it. */
bool jobs_have_use_for(const struct jobs *jobs, worker_id worker);
/* Whether a job waits to start or to go on. */
bool jobs_are_queued(const struct jobs *jobs);
/* How many more workers the jobs that wait, or would grow, could use. */
size_t jobs_count_wanted_workers(const struct jobs *jobs);

/* From the graph's sink, for an owner that is a job. */
void jobs_on_finished(struct job *job, const struct outcome *outcome);
/* Takes a reference to `attachment`, which may be 0. */
void jobs_on_note(struct jobs *jobs, uint64_t job, task_id task, struct bytes json,
                  blob_id attachment);
/* The job loses the worker, and does not take it again. It fails if there is no other. */
void jobs_on_full_scratch(struct job *job, worker_id worker, struct bytes why);
void jobs_on_peak_memory(struct job *job, worker_id worker, uint64_t bytes);
/* The job hears of it as a failure of `task`. */
void jobs_on_trouble(struct jobs *jobs, uint64_t job, task_id task, const struct error *error);

/* Gives the job the result of the client's task, unless the job no longer waits for it. Returns
 * false if it still does, because that result is not there. */
bool jobs_on_partition(struct jobs *jobs, uint64_t job, task_id task, struct owner *client,
                       uint64_t client_task);
/* Why a frame that is no longer offered cannot be read. */
void frame_explain_absence(struct error *error);

/* What a client tells a steered job. */
struct steer {
    uint64_t client;
    uint64_t first_round;
    const json_t *learning_rates; /* for each round from that on that may be done; null keeps it */
    bool finishes;                /* after those rounds */
};
/* Returns how many rounds the job has a verdict on. Rates that would leave a gap are ignored. */
uint64_t job_steer(struct job *job, const struct steer *steer);
void jobs_on_steerer_gone(struct jobs *jobs, uint64_t client);

struct submission {
    const char *kind;
    const json_t *spec;
    const json_t *uploads;   /* option names to arrays of blob ids */
    const char *token;       /* may be NULL */
    bool replaces_init;      /* --model is the client's file of --init */
    const char *user, *host; /* as the client says; may be NULL */
};
struct admission {
    enum {
        ADMITTED_NEW,
        ADMITTED_REPEAT,   /* of the same submission, by its token */
        ADMITTED_ATTACHED, /* --job-key found the job */
        ADMITTED_AGAIN,    /* a new job, since what the one with the key made is gone */
        ADMITTED_NOT_YET,  /* the job with the key is being recalled or checked: ask again */
    } kind;
    uint64_t job;
    char notice[256]; /* what the user is told about --job-key; may be empty */
};
bool jobs_submit(struct jobs *jobs, const struct submission *submission, uint64_t now_ms,
                 struct admission *out, struct error *error);
/* Whether jobs_find has its last word on the job. If not, the job is being recalled. */
bool jobs_have_at_hand(struct jobs *jobs, uint64_t id);
struct job *jobs_find(const struct jobs *jobs, uint64_t id, struct error *error);
bool job_has_ended(const struct job *job);
void job_cancel(struct job *job);
/* Fails for a job that has ended. A job that is paused gives way at the end of its round. */
bool job_set_paused(struct job *job, bool is_paused, uint64_t now_ms, struct error *error);
/* Fails, saying why, unless job_model is there to be collected. */
bool job_check_model(const struct job *job, struct error *error);
/* The job that works as the graph's owner of that id: a dataset's present user, or a group's
 * leader.
 */
uint64_t jobs_owner_user(const struct jobs *jobs, uint64_t owner);

/* Where a follower has got to. */
struct event_cursor {
    uint64_t next, progress;
};
/* Appends some events, separated by commas, and moves the cursor. False if there are none yet. */
bool job_read_events(const struct job *job, struct event_cursor *cursor, struct buffer *out);
bool job_has_no_more(const struct job *job, const struct event_cursor *cursor);
/* The unfinished jobs and the latest of the others, oldest first. */
json_t *jobs_describe(const struct jobs *jobs);
json_t *jobs_count_by_state(const struct jobs *jobs);
json_t *jobs_describe_datasets(const struct jobs *jobs);

/* For the journal: snapshot.c and restore.c */

/* What has not been saved of a job. The caller frees the JSON. */
struct job_news {
    json_t *record;      /* NULL if unchanged. Its "blobs" lists those that it names. */
    json_t *secret_spec; /* the spec, if the record shows it without its secrets */
    json_t *events;      /* each as [number, text] */
    uint64_t next_event;
    bool replaces_events; /* all that were saved before */
};
/* False if the job has been forgotten. */
bool jobs_take_news(struct jobs *jobs, uint64_t job, struct job_news *out);
/* Followers may now see the events before this one. */
void jobs_mark_saved(struct jobs *jobs, uint64_t job, uint64_t next_event);
/* The news that was last taken did not reach the disk. */
void jobs_mark_unsaved(struct jobs *jobs, uint64_t job, bool replaced_events);
/* Whether the job could not be what its record says without the blob. */
bool job_needs_blob(const struct jobs *jobs, uint64_t job, blob_id blob);
/* Such a blob could not be saved. The job fails, even if it was done: nobody has seen that yet. */
void jobs_on_unsaved(struct jobs *jobs, uint64_t job, const struct error *error);
/* Another could not be kept. The job goes on, and is warned once. */
void jobs_on_unkept(struct jobs *jobs, uint64_t job, const struct error *error);

/* Accepts NULL. Only a sound record may be restored. */
bool job_snapshot_is_sound(const json_t *record);
/* The caller frees the array. */
json_t *job_snapshot_blobs(const json_t *record);
struct job_damage {
    const struct id_map *blobs; /* those that cannot be had, each mapped to the reason */
    bool lacks_events;
};
/* Restore jobs in the order of their ids, after all that they name is kept or known as damaged. One
 * that had secrets, but gets no `secret_spec`, fails. */
void jobs_restore(struct jobs *jobs, uint64_t job, const struct job_news *saved,
                  const struct job_damage *damage, uint64_t now_ms);
/* Puts a finished job, all of whose blobs are whole, straight on the shelf. Returns false if it has
 * to be restored in full. */
bool jobs_restore_card(struct jobs *jobs, uint64_t job, const json_t *record);
void jobs_on_recalled(struct jobs *jobs, uint64_t job, const struct job_news *saved,
                      bool lacks_events);
void jobs_on_recall_failed(struct jobs *jobs, uint64_t job, const struct error *error);
/* In place of restoring it. */
void jobs_skip_damaged(struct jobs *jobs, uint64_t job);
/* New jobs get higher ids than this. */
void jobs_skip_ids(struct jobs *jobs, uint64_t last);
