/* The worker daemon's state, shared by its files. It computes nothing itself: it fetches inputs,
 * hands runs to executors, and keeps their results. */
#pragma once

#include "common/array.h"
#include "common/json.h"
#include "common/scratch.h"
#include "proto/blobs.h"
#include "proto/channel.h"
#include "proto/dialer.h"
#include "proto/listener.h"
#include "proto/ports.h"
#include "proto/python.h"
#include "worker/gauges.h"

enum { GPUS_MAX = 64, ROUTE_SCHEDULER = 0 };

struct worker_settings {
    struct address scheduler,
        listen; /* with no host, listens where it reaches the scheduler from */
    const char *key_file, *python, *advertise, *resources, *ports_text;
    struct ports ports;
    uint64_t grace_ms;
    char *name, *executor_program;
    uint64_t threads, memory_bytes, cpus_id;
    uint64_t wait_ms;         /* for the scheduler; 0: for ever */
    uint64_t idle_timeout_ms; /* 0: none */
    const json_t *gpus;
};

/* A job or client with things on this worker. They share no executor and no folder. */
struct tenant {
    uint64_t id;
    char *folder;
    size_t executors;
    uint64_t memory_bytes, peak_bytes;
    bool dropped;
};

struct run {
    struct msg_run terms;       /* its bytes point into `orders` */
    struct buffer orders;       /* the input messages and the run message, as they came */
    struct buffer tells;        /* that came before it began */
    ARRAY(struct blob *) blobs; /* the inputs that are blobs, then the plug-in */
    size_t blobs_whole;
    struct blob *parcel; /* that it has asked for last */
    struct tenant *tenant;
    struct list *place; /* fetching, queued, or an executor's runs */
    struct link link;
    struct executor *executor;
    uint64_t number; /* in that executor */
    uint64_t ready_ms;
    unsigned cut_off_ticks;
};

struct executor {
    struct link link;
    struct worker *worker;
    struct tenant *tenant;
    uv_process_t process;
    uv_pipe_t pipe;
    int open_handles;
    struct buffer incoming, outgoing;
    _Atomic uint64_t *counter;
    uint64_t sent, answered;
    struct list runs;
    size_t run_count;
    uint64_t since_ms; /* when its first run began, or it fell idle */
    uint64_t plugin;   /* the last one sent */
    /* Not 0 for a Python process, whose libraries are set up for tasks of so many threads. */
    uint64_t python_threads;
    uint64_t gpus; /* a bit for each of the worker's */
    /* One more than its rank in a job's last gang, or 0. It may hold matrices for the next. */
    uint64_t rank_tag;
    bool is_evicted; /* it ends as soon as it is idle */
    unsigned frozen_ticks;
    bool dying;
    struct error verdict; /* why it was killed */
};

struct worker {
    struct worker_settings settings;
    struct loop loop;
    struct scratch scratch;
    struct key key;
    int exit_status;

    struct dialer scheduler;
    struct watch *scheduler_watches[2];
    bool joined, complained;
    unsigned ticks, quiet_ticks, rejections, pause_ticks;
    uint64_t alone_since_ms;
    uint64_t leave_by_ms; /* 0 unless it is draining */

    struct listener *listener;
    struct address address; /* as other workers reach it */
    struct blob_store store;
    struct id_map blobs;
    struct list sources;

    struct id_map tenants, runs;
    struct buffer inputs; /* for the next run message */
    struct list fetching, queued, executors;
    uint64_t serial, gpus_used, measured_ms;
    struct gauges gauges;
};

/* session.c: the connection to the scheduler */
void session_dial(struct worker *worker);
void session_send(struct worker *worker, const struct message *message);
void session_flush(struct worker *worker);
void session_tick(struct worker *worker);
/* Asks the jobs to hand over, and stops the loop when they have, or the grace has run out. */
void session_drain(struct worker *worker);
void session_leave(struct worker *worker);

/* holdings.c: blobs, and the workers they go to and come from */
void holdings_open(struct worker *worker);
bool holdings_listen(struct worker *worker, struct error *error);
/* Takes the reference. */
void holdings_keep(struct worker *worker, const struct tenant *tenant, struct blob *blob);
/* A reference to the blob, which is fetched from `place` if it is not here. */
struct blob *holdings_obtain(struct worker *worker, const struct tenant *tenant, uint64_t id,
                             uint64_t size, struct bytes place);
/* Fetches a blob of unknown size that is not kept here. parcels_on_pulled hears how that ends. */
struct blob *holdings_pull_parcel(struct worker *worker, uint64_t id, struct bytes address);
void holdings_free(struct worker *worker, uint64_t id);
void holdings_drop(struct worker *worker, const struct tenant *tenant);
void holdings_on_message(struct worker *worker, uint64_t route, const struct message *message);
/* Whether the worker at `address` has been heard from lately. Asking keeps a connection to it. */
bool holdings_hear_from(struct worker *worker, struct bytes address);
void holdings_flush(struct worker *worker);
void holdings_tick(struct worker *worker);
void holdings_close(struct worker *worker);

/* parcels.c: files that a job's runs hand from worker to worker without the scheduler */
void parcels_offer(struct worker *worker, const struct run *run, const struct msg_offer *offer);
/* The run's executor gets one answer, whatever happens to the other worker. */
void parcels_fetch(struct worker *worker, struct run *run, const struct msg_fetch *fetch);
void parcels_on_pulled(struct worker *worker, const struct blob *parcel, const struct error *error);
void parcels_withdraw(struct worker *worker, const struct tenant *tenant);

/* tenants.c */
struct tenant *tenant_for(struct worker *worker, uint64_t id);
/* Ends its runs without an answer, and removes all that it has here. */
void tenant_drop(struct worker *worker, struct tenant *tenant);
void tenant_executor_ended(struct worker *worker, struct tenant *tenant);
/* Updates each tenant's peak; returns the private memory of this process and its executors. */
uint64_t tenants_measure(struct worker *worker);

/* runs.c: from the scheduler's order to the answer */
void runs_accept(struct worker *worker, const struct message *order);
void runs_on_fetched(struct worker *worker, const struct blob *blob, const struct error *error);
void runs_on_tell(struct worker *worker, const struct message *tell);
void runs_on_executor_message(struct executor *executor, struct message *message);
/* Moves the run to `place`, which may be NULL. */
void run_move(struct run *run, struct list *place);
/* Until then, it can still be moved to another executor. */
bool run_has_begun(const struct run *run);
/* Each of these frees the run. */
void run_fail(struct worker *worker, struct run *run, const struct error *error);
void run_hand_back(struct worker *worker, struct run *run);
void run_free(struct worker *worker, struct run *run);

/* dispatch.c: which executor runs what, and for how long */
void dispatch_ready(struct worker *worker, struct run *run);
void dispatch_stop(struct worker *worker, uint64_t run);
/* Fails the run with `verdict`, killing it if it has begun. */
void dispatch_interrupt(struct worker *worker, uint64_t run, const struct error *verdict);
/* Ends the processes that ranks have left their matrices in. */
void dispatch_evict(struct worker *worker, const struct tenant *tenant);
void dispatch_on_exit(struct executor *executor, const struct error *cause);
void dispatch_turn(struct worker *worker);

/* watchdog.c. Call it at each tick. */
void watchdog_tick(struct worker *worker);

/* executors.c: the processes */
struct executor *executor_spawn(struct worker *worker, struct tenant *tenant, uint64_t gpus,
                                uint64_t python_threads, struct error *error);
void executor_flush(struct executor *executor);
/* Kills it and whatever it started. `verdict` is what its current run fails with, or NULL. */
void executor_kill(struct executor *executor, const struct error *verdict);

/* python.c */
/* Appends words that the caller frees. */
void python_environment(uint64_t threads, word_list *environment);
/* Returns false unless the status says that the executor lacks the package. */
bool python_explain_exit(const struct executor *executor, int64_t status, struct error *error);
