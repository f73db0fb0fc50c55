/* Background downloads into sparse scratch files. One lock guards everything here. */
#pragma once

#include "common/list.h"
#include "executor/store/remote.h"

#include <pthread.h>

/* What one thread has announced or opened. Threads share no object, even for one URL. */
struct download_queue {
    void *objects;       /* a search tree, by URL */
    struct list fetches; /* that have not started; the wanted ones come first */
    unsigned running;
    uint64_t ahead_bytes, ahead_fetches;
    pthread_cond_t advanced;
    struct link in_line;
};

struct object {
    struct store_file base; /* its size is SIZE_UNKNOWN until a reply gives it */
    struct download_queue *queue;
    struct location location;
    char *version;
    int fd; /* -1 until a download starts */
    char *scratch_path;
    ARRAY(struct fetch *) fetches; /* sorted, and none overlaps another */
    unsigned references;           /* its user's, and one for each running fetch */
    unsigned open_count;
    bool is_kept;
    atomic_bool cancelled;
    struct error *failure;
};

/* One range of an object, and one request unless that breaks off. */
struct fetch {
    struct object *object;
    uint64_t start, end; /* `end` may be SIZE_UNKNOWN */
    uint64_t arrived;    /* all from `start` to here can be read */
    char *kept_path;     /* if it was fetched before; else NULL */
    enum { FETCH_QUEUED, FETCH_RUNNING, FETCH_ENDED } state;
    bool is_wanted;       /* a reader has come to it */
    uint64_t ahead_bytes; /* what it counts against the bound until then */
    struct link queued;
};

void downloads_lock(void);
void downloads_unlock(void);
/* Until a download of that queue advances or ends. */
void downloads_wait(struct download_queue *queue);

struct download_queue *download_queue_new(void);
/* Waits for its downloads to end. Its objects must have been abandoned. */
void download_queue_free(struct download_queue *queue);

void download_enqueue(struct fetch *fetch);
/* Starts what the bounds allow. Until then, queued ranges can still be merged. */
void downloads_start(struct download_queue *queue);
/* Starts it before all that no reader waits for, however much is ahead already. */
void download_want(struct fetch *fetch);
/* Ends its downloads and gives up the user's reference. */
void object_abandon(struct object *object);
/* Call it without the lock, once every queue has been freed. */
void downloads_join(void);

/* fetch.c. Call it without the lock. */
bool fetch_perform(struct fetch *fetch, struct error *error);

/* store.c */
const char *store_scratch(void);
