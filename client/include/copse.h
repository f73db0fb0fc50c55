/* libcopse: run jobs and tasks on a Copse cluster.
 *
 * A function that can fail returns a copse_status, and describes the failure in `error`, which may
 * be NULL. No call waits for ever on a scheduler that has died or fallen silent. Arguments are
 * borrowed for the call only, unless it says otherwise. */
#ifndef COPSE_H
#define COPSE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum copse_status {
    COPSE_OK = 0,
    COPSE_FAILED = 1,      /* bad data, or a function's own failure */
    COPSE_INVALID = 2,     /* a wrong argument, option or parameter */
    COPSE_UNAVAILABLE = 3, /* no scheduler or no workers: worth trying again */
    COPSE_TIMEOUT = 4,     /* the wait ended first, or the task overran its own time limit */
    COPSE_CANCELLED = 5,
    COPSE_REFUSED = 6, /* a wrong key, or another release of Copse */
    COPSE_CRASHED = 7, /* the process that ran the task died */
    COPSE_WORKER_LOST = 8
} copse_status;

typedef struct copse_error {
    copse_status status;
    char message[2048];
} copse_error;

#ifndef COPSE_BYTES_DEFINED
#define COPSE_BYTES_DEFINED
typedef struct copse_bytes {
    const void *data;
    size_t size;
} copse_bytes;
#endif

/* As a timeout: wait as long as the scheduler lives. A timeout of 0 only looks. */
#define COPSE_FOREVER UINT32_MAX

/* The release of the library, such as "0.1.0". */
const char *copse_version(void);

/* Connections */

/* A connection to one scheduler. Use it from one thread at a time, and not after a fork. */
typedef struct copse_client copse_client;

/* `address` is HOST:PORT; NULL means $COPSE_SCHEDULER, or else 127.0.0.1:7786. `key_file` NULL
 * means $COPSE_KEY_FILE, or else ~/.config/copse/key. Fails with COPSE_UNAVAILABLE if no scheduler
 * answers within `timeout_ms`. */
copse_status copse_connect(const char *address, const char *key_file, uint32_t timeout_ms,
                           copse_client **out, copse_error *error);
/* Releases all futures. Jobs keep running. Accepts NULL. */
void copse_close(copse_client *client);
/* What `copse status --json` prints. It is valid until the next call with this client. */
copse_status copse_cluster_status(copse_client *client, const char **json, copse_error *error);

/* What the dashboard serves under /api/v1/, for a `path` such as "jobs/3" or "jobs/3/report"; see
 * docs/monitoring.md. It is valid until the next call with this client. */
copse_status copse_cluster_view(copse_client *client, const char *path, uint32_t timeout_ms,
                                const char **text, copse_error *error);

/* Has the named worker hand its jobs over, finish its tasks and exit. Returns without waiting. */
copse_status copse_worker_drain(copse_client *client, const char *name, copse_error *error);

/* Jobs: training and the like. They live in the scheduler, so any connection may ask after them.
 * If the connection is lost, these calls make a new one, waiting for a scheduler that has --state
 * to be restarted. A submission whose answer was lost is not run twice. */

typedef uint64_t copse_job;
/* What a job is to do. Its kinds and options are the commands and flags of `copse`. */
typedef struct copse_spec copse_spec;

/* `kind` is a command such as "train", "load", "tune" or "generate". */
copse_status copse_spec_new(const char *kind, copse_spec **out, copse_error *error);
/* `option` is a flag without its dashes, and `value` is as it would be typed, or NULL for a switch:
 * ("label", "price"), ("param", "max_depth=8"). DATA is "data", which may be "@NAME"; OUT is "out",
 * and unload's NAME is "name". Call it once for each value of an option that takes several. */
copse_status copse_spec_set(copse_spec *spec, const char *option, const char *value,
                            copse_error *error);
/* Accepts NULL. */
void copse_spec_free(copse_spec *spec);

/* If "job-key" finds a job, the first event says so, and it and the last have "attached": true. A
 * finished job's inputs are first checked on a worker, which this waits for. */
copse_status copse_job_submit(copse_client *client, const copse_spec *spec, copse_job *out,
                              copse_error *error);

/* Valid until the next call with the same client. */
typedef struct copse_event {
    const char *name; /* "phase", "progress", "round", "trial", "message", "done", "failed"... */
    const char *json; /* all of it, as `copse --json` prints it */
    int is_last;      /* "done" or "failed"; asking again gives it again */
} copse_event;

/* Gives a job's events in order, from its first. */
copse_status copse_job_next_event(copse_client *client, copse_job job, uint32_t timeout_ms,
                                  copse_event *out, copse_error *error);
/* Skips to the last event, and returns COPSE_OK if the job is done, or else why it failed. */
copse_status copse_job_wait(copse_client *client, copse_job job, uint32_t timeout_ms,
                            copse_error *error);
/* Does nothing to a job that has ended. */
copse_status copse_job_cancel(copse_client *client, copse_job job, copse_error *error);
/* A job that is paused lets go of its workers at the end of its round, and loses nothing. It stays
 * so until it is resumed, even if the scheduler restarts. Both fail for a job that has ended, and
 * do nothing to one that is as they would leave it. */
copse_status copse_job_pause(copse_client *client, copse_job job, copse_error *error);
copse_status copse_job_resume(copse_client *client, copse_job job, copse_error *error);
/* A standard XGBoost model: JSON if the "model" option ended in .json, otherwise UBJSON. From a
 * job that failed or was cancelled, it is the last checkpoint. It is
 * valid until the next call with this client. */
copse_status copse_job_fetch_model(copse_client *client, copse_job job, copse_bytes *out,
                                   copse_error *error);
/* Writes the model to a local file, whose name must end in .json or .ubj as its format does. An
 * earlier file there stays whole if this fails. */
copse_status copse_job_save_model(copse_client *client, copse_job job, const char *path,
                                  copse_error *error);

/* Tasks: your own functions (see copse_plugin.h) on the cluster. They belong to the connection:
 * if it is lost, they fail with COPSE_UNAVAILABLE, and plug-ins must be loaded again on a new one.
 * Errors call a task by its number: 1 for the first future or plug-in made on the connection, and
 * so on. docs/tasks.md has the limits. */

/* Stands for a task's result until it is released. Never 0. */
typedef uint64_t copse_future;
/* A shared object, known to all workers present and to come while the connection lasts. */
typedef uint64_t copse_plugin;

/* Zero what you do not set. */
typedef struct copse_task {
    copse_plugin plugin;
    const char *function;
    copse_bytes argument;       /* at most 256 KiB: scatter what is larger */
    const copse_future *inputs; /* it runs when all have ended well, and gets their results */
    size_t input_count;

    int32_t priority;    /* higher goes first, among this connection's tasks */
    uint32_t retries;    /* after a failure, a crash or a timeout; at most 255 */
    uint32_t timeout_ms; /* for each try; 0 for none */

    /* Kept for it on its worker while it runs. The function is trusted to use no more. */
    uint32_t threads; /* 0 means 1 */
    uint32_t gpus;    /* it sees only those, through CUDA_VISIBLE_DEVICES */
    uint64_t memory_bytes;
    const char *resources; /* such as "licence=1,ssd=2", out of the worker's --resources */
    const char *worker;    /* the name of the only worker that may run it */

    uint64_t reserved[4];
} copse_task;

/* Sends the object once. If it does not load on a worker, the tasks that need it say why. */
copse_status copse_plugin_load(copse_client *client, const char *path, copse_plugin *out,
                               copse_error *error);

/* These four return without waiting for the scheduler, unless the connection has a million tasks
 * or 64 MiB of arguments unfinished. Then they wait for some to end, and if none does for a minute,
 * fail with COPSE_TIMEOUT. When one fails, it has left no futures. */
copse_status copse_submit(copse_client *client, const copse_task *task, copse_future *out,
                          copse_error *error);
/* One task for each argument, otherwise alike. `out` gets `count` futures. */
copse_status copse_map(copse_client *client, const copse_task *task, const copse_bytes *arguments,
                       size_t count, copse_future *out, copse_error *error);
/* `size` copies of the task, which all start at once or not at all, and fail together. `out` gets
 * their futures by rank. They spread over the workers, but may share one that has room. */
copse_status copse_gang(copse_client *client, const copse_task *task, uint32_t size,
                        copse_future *out, copse_error *error);
/* Ends, with an empty result, when all its inputs have ended well. */
copse_status copse_barrier(copse_client *client, const copse_future *inputs, size_t count,
                           copse_future *out, copse_error *error);

/* Sends bytes of any size to the cluster, for use as an input. */
copse_status copse_scatter(copse_client *client, copse_bytes value, copse_future *out,
                           copse_error *error);

/* When one of these four times out, the error says what the task is waiting for. */

/* Waits for all and fetches their results, which are aligned to 8 bytes and valid until their
 * futures are released. Fails as soon as it comes to one that has failed. */
copse_status copse_gather(copse_client *client, const copse_future *futures, size_t count,
                          uint32_t timeout_ms, copse_bytes *results, copse_error *error);
/* Waits until all have ended, and returns the failure of the first that failed, if any did. */
copse_status copse_wait_all(copse_client *client, const copse_future *futures, size_t count,
                            uint32_t timeout_ms, copse_error *error);
/* Gives the index of one that has ended, well or not. */
copse_status copse_wait_any(copse_client *client, const copse_future *futures, size_t count,
                            uint32_t timeout_ms, size_t *index, copse_error *error);
/* Gives each unreleased future of a task or barrier once, in the order they end, well or not, and
 * 0 when none is left. */
copse_status copse_next_finished(copse_client *client, uint32_t timeout_ms, copse_future *out,
                                 copse_error *error);

/* Kills or withdraws tasks that have not ended. They and their dependents get COPSE_CANCELLED. */
copse_status copse_cancel(copse_client *client, const copse_future *futures, size_t count,
                          copse_error *error);
/* Gives up futures. A result is freed, and an unfinished task cancelled, once no other needs it. */
copse_status copse_release(copse_client *client, const copse_future *futures, size_t count,
                           copse_error *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
