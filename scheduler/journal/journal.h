/* The scheduler's --state folder: jobs in SQLite, and the blobs that they name as files.
 *
 * Changes are written in batches on the thread pool. A blob is on the disk before a record names
 * it, and stays until no record does. A blob that cannot be saved costs its job, or only
 * its survival of a restart. If the database cannot be written, that is tried again, and meanwhile
 * nothing new is acknowledged or shown. */
#pragma once

#include "scheduler/daemon/scheduler.h"

/* Locks the folder, and restores the scheduler's identity and jobs from it. */
bool journal_open(struct scheduler *scheduler, const char *folder, struct error *error);
/* For jobs_host.changed. */
void journal_note_change(void *scheduler, uint64_t job);
/* Starts writing what has changed, unless a write is under way. */
void journal_flush(struct journal *journal);
/* A ticket is honoured once all that had changed when it was taken is on the disk. Both accept a
 * NULL journal, which honours every ticket. */
uint64_t journal_ticket(const struct journal *journal);
bool journal_honours(const struct journal *journal, uint64_t ticket);
/* Fails once writing has failed for some seconds, until it works again. Accepts NULL. */
bool journal_check(const struct journal *journal, struct error *error);
/* Writes what is left, or sets the scheduler's failure. From then on, releasing a blob leaves its
 * saved file. Accepts NULL. */
void journal_close(struct journal *journal);
