/* Background downloads into sparse scratch files. One lock guards everything here. */
#pragma once

#include "executor/store/remote.h"

struct object {
    struct store_file base; /* its size is SIZE_UNKNOWN until a reply gives it */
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
    int kept_fd;         /* if an earlier task fetched it; else -1 */
    enum { FETCH_QUEUED, FETCH_RUNNING, FETCH_ENDED } state;
    bool is_wanted;                /* a reader has come to it */
    uint64_t ahead_bytes;          /* what it counts against the bound until then */
    struct fetch *earlier, *later; /* in the queue */
};

void downloads_lock(void);
void downloads_unlock(void);
/* Until any download advances or ends. */
void downloads_wait(void);

void download_enqueue(struct fetch *fetch);
/* Starts what the bounds allow. Until then, queued ranges can still be merged. */
void downloads_start(void);
/* Starts it now, whatever the bounds. */
void download_want(struct fetch *fetch);
/* Ends its downloads and gives up the user's reference. */
void object_abandon(struct object *object);
/* Call it without the lock, once every object has been abandoned. */
void downloads_join(void);

const char *store_scratch(void);
