/* A thread that keeps asking the scheduler, so that the screen answers keys even if that does not.
 * It makes a new connection whenever one is lost. */
#pragma once

#include "common/json.h"

#include <copse.h>

struct feed;

/* What is to be done on the scheduler that started at `started_ms`, and no other. */
struct order {
    enum { ORDER_CANCEL, ORDER_PAUSE, ORDER_RESUME, ORDER_DRAIN } kind;
    int64_t started_ms;
    copse_job job;
    char worker[256];
};

/* The taker frees the JSON. Each member may be NULL or empty. */
struct news {
    json_t *status;
    bool is_new; /* false if there has been none since it was last taken */
    copse_job job;
    json_t *course;    /* of that job; NULL if it is as before */
    char outcome[256]; /* of an order */
    char trouble[256]; /* with the connection */
};

/* Takes the client. `address` and `key_file` are as for copse_connect. */
struct feed *feed_start(copse_client *client, const char *address, const char *key_file,
                        uint64_t interval_ms);
/* Becomes readable when there is news. */
int feed_doorbell(const struct feed *feed);
struct news feed_take(struct feed *feed);
/* Whose course is wanted; 0 for none. */
void feed_follow(struct feed *feed, copse_job job);
void feed_order(struct feed *feed, const struct order *order);
/* A thread that is held up by a silent scheduler is left to end with the process. */
void feed_stop(struct feed *feed);
