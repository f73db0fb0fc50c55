/* Bringing a journal's jobs and blobs back into the scheduler, as far as they are whole. */
#pragma once

#include "scheduler/daemon/scheduler.h"
#include "scheduler/journal/database.h"

/* Logs what is damaged, and the files that no job names, which it leaves where they are. `pin` gets
 * each job with the blobs that its record names and that are whole. */
bool restore_jobs(struct scheduler *scheduler, struct database *database, const char *blob_folder,
                  void (*pin)(struct journal *journal, uint64_t job, json_t *blobs),
                  struct error *error);
