/* The scheduler daemon's state, shared by its files. They join the pure parts, graph/ and jobs/,
 * to sockets, files and the clock. */
#pragma once

#include "common/array.h"
#include "common/scratch.h"
#include "proto/blobs.h"
#include "proto/listener.h"
#include "scheduler/jobs/table.h"
#include "scheduler/trace/recorder.h"

/* What a connection has turned out to be. It comes first in both structs. */
enum role { ROLE_MEMBER, ROLE_CLIENT };

/* A worker's connection. */
struct member {
    enum role role;
    struct link link;
    struct peer *peer;
    struct worker *worker;
    worker_id id;
    char *name, *address, *resources;
    char *farewell;  /* why it is leaving, if that is known */
    bool was_let_go; /* by the scheduler, as opposed to lost */
    struct needs has;
    struct msg_pulse pulse;
    struct lane *lane; /* in the recorder */
    struct link in_draining;
    bool is_hurried; /* it drains without waiting for clients' tasks, which can run elsewhere */
    uint64_t idle_timeout_ms, used_ms;
};

struct client {
    enum role role;
    struct peer *peer;
    struct owner *owner;
    uint64_t unfinished;
    /* Its request for a job's events, which is answered when there are some. */
    struct link following;
    struct link reading; /* from its first such request on */
    uint64_t follow_tag, follow_job;
    struct event_cursor cursor;
    /* An answer that must wait until the journal has what it tells of. */
    struct link deferring;
    uint64_t deferred_tag, ticket;
    uint64_t deferred_job; /* one that it has made, and that must not run unacknowledged */
    json_t *deferred;
    /* A request that must wait for the shelf. */
    struct link parking;
    uint64_t parked_tag;
    json_t *parked;
    size_t frame_count;
    /* The partitions that jobs want of its frames, by ticket, and those it has yet to be told of.
     */
    struct id_map wants;
    uint64_t last_ticket;
    json_t *untold_wants;
    struct link owing;
};

struct scheduler {
    struct loop loop;
    struct scratch scratch;
    struct key key;
    struct listener *listener;
    struct journal *journal; /* NULL without --state */
    struct shelf *shelf;
    char *worker_command;  /* that joins this cluster */
    struct server *server; /* NULL with --http off */
    struct recorder recorder;
    uint64_t identity, clock_offset_ms;
    struct error failure;
    struct graph *graph;
    struct jobs *jobs;
    struct blob_store store;
    struct id_map kept;
    struct list members, draining, followers, readers, deferring, parking, owing;
    struct id_map frames;          /* by the hash of the name */
    struct id_map members_by_name; /* by its hash */
    size_t client_count;
    worker_id last_worker;
    uint64_t silence_ms; /* after which a worker counts as lost */
    bool has_news;       /* for followers */
};

/* Since 1970, so that it carries over a restart; but it never jumps while the process runs. */
static inline uint64_t scheduler_now_ms(const struct scheduler *scheduler) {
    return scheduler->clock_offset_ms + uv_now(&scheduler->loop.uv);
}

/* members.c */
void member_join(struct scheduler *scheduler, struct peer *peer, const struct msg_join *join);
void member_on_message(struct scheduler *scheduler, struct member *member,
                       const struct message *message);
void member_remove(struct scheduler *scheduler, struct member *member);
struct member *member_find(const struct scheduler *scheduler, const char *name,
                           struct error *error);
void member_drain(struct scheduler *scheduler, struct member *member, bool is_hurried);
/* Lets the draining workers go that nothing needs any longer. */
void members_release_drained(struct scheduler *scheduler);
/* Has them all exit, whatever they are doing. */
void members_dismiss(struct scheduler *scheduler);
void members_tick(struct scheduler *scheduler);
/* How many more workers the waiting jobs and tasks could use. */
size_t members_count_wanted(const struct scheduler *scheduler);
json_t *members_describe(struct scheduler *scheduler);

/* clients.c */
struct client *client_add(struct scheduler *scheduler, struct peer *peer);
void client_on_message(struct scheduler *scheduler, struct client *client,
                       const struct message *message);
void client_on_finished(struct client *client, const struct outcome *outcome);
/* Gives the client a finished task that holds `blob`; takes a reference to it. */
void client_add_value(struct scheduler *scheduler, struct client *client, uint64_t task,
                      blob_id blob);
/* Passes on what its task has printed or raised, unless the client is far behind. */
void client_on_note(struct client *client, uint64_t task, struct bytes json);
void client_refuse_task(struct client *client, uint64_t task, const struct error *error);
/* For jobs_host. */
uint64_t clients_first_unread(void *scheduler, uint64_t job);
void client_remove(struct scheduler *scheduler, struct client *client);

/* keep.c: the blobs that the scheduler holds */
void keep_open(struct scheduler *scheduler);
/* NULL if there is none. */
struct blob *keep_find(const struct scheduler *scheduler, blob_id id);
uint64_t keep_retain(void *scheduler, blob_id id);
/* Tells blobs apart by their size and contents. */
uint64_t keep_fingerprint(void *scheduler, blob_id id);
void keep_release(void *scheduler, blob_id id);
/* Takes in a file that the journal saved, with one holder. */
void keep_adopt(struct scheduler *scheduler, blob_id id, const char *path, uint64_t size,
                uint32_t crc);
void keep_upload(struct scheduler *scheduler, struct client *client,
                 const struct msg_upload *upload);
void keep_attachment(struct scheduler *scheduler, struct member *member,
                     const struct run_facts *run, const struct msg_note *note);
