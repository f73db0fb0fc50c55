/* The journal's SQLite file. Calls block, and only one may be under way at a time. */
#pragma once

#include "common/json.h"

/* SQLite's user_version. docs/operations.md describes the format. */
#define JOURNAL_FORMAT 1

struct database;

struct database_facts {
    uint64_t identity; /* drawn when the file is made */
    uint64_t last_job;
};

/* One job's rows. */
struct job_rows {
    uint64_t id;
    json_t *record;       /* to write: NULL if unchanged */
    struct buffer sealed; /* goes with the record */
    json_t *events;       /* texts, numbered from `first_event`; to write: NULL deletes the job */
    uint64_t first_event, oldest_event;
};
void job_rows_free(struct job_rows *rows);

/* A new file gets `facts->identity`. */
struct database *database_open(const char *path, struct database_facts *facts, struct error *error);
/* Calls `take` for each job, oldest first. */
bool database_read(struct database *database,
                   bool (*take)(void *context, const struct job_rows *rows, struct error *error),
                   void *context, struct error *error);
/* All or nothing; on the disk when it returns. */
bool database_write(struct database *database, const struct job_rows *jobs, size_t count,
                    struct error *error);
/* Accepts NULL. */
void database_close(struct database *database);
