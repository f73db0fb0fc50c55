/* The frames that clients offer, and the partitions that jobs want of them. A frame lasts until it
 * is withdrawn, or its client goes. */
#pragma once

#include "scheduler/daemon/scheduler.h"

/* These take the JSON of the request of that name. */
bool frames_offer(struct scheduler *scheduler, struct client *client, const json_t *request,
                  struct error *error);
void frames_supply(struct scheduler *scheduler, struct client *client, const json_t *request);
void frames_withdraw(struct scheduler *scheduler, const json_t *request);
/* What a job has left in the frame. Fails, giving 0, if there is nothing. */
blob_id frames_find_contents(struct scheduler *scheduler, const json_t *request,
                             struct error *error);

/* Tells clients what jobs have come to want. Call it once in each turn. */
void frames_flush(struct scheduler *scheduler);
void frames_on_client_gone(struct scheduler *scheduler, struct client *client);

/* For jobs_host. */
bool frames_find(void *scheduler, const char *name, struct frame_facts *out);
void frames_want(void *scheduler, const char *name, uint64_t index, uint64_t job, task_id task);
void frames_fill(void *scheduler, const char *name, blob_id blob);
