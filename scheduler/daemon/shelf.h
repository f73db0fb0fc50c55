/* Where finished jobs lie once they have left memory: in the journal, or without one in a database
 * in scratch. All reading and writing is on the thread pool. */
#pragma once

#include "scheduler/daemon/scheduler.h"

/* `state` is the folder of --state, or NULL. */
void shelf_open(struct scheduler *scheduler, const char *state);
/* For jobs_host. */
void shelf_store(void *scheduler, uint64_t job);
void shelf_recall(void *scheduler, uint64_t job);
/* Whether shelf_read_blob can answer. If not, the blob's file is being read. */
bool shelf_has_blob_at_hand(struct scheduler *scheduler, blob_id blob);
/* The bytes last until the loop's turn ends. */
bool shelf_read_blob(struct scheduler *scheduler, blob_id blob, struct bytes *out,
                     struct error *error);
/* Starts on what has been asked for, unless it is busy. */
void shelf_flush(struct shelf *shelf);
/* Accepts NULL. */
void shelf_close(struct shelf *shelf);
