/* The journal's SQLite file. Calls block, and only one may be under way at a time. */
#pragma once

#include "common/json.h"

/* SQLite's user_version. docs/operations.md describes the format. */
#define JOURNAL_FORMAT 2
#define DATABASE_NAME "journal.sqlite"

struct database;

struct database_facts {
    uint64_t identity; /* drawn when the file is made */
    uint64_t last_job;
};

/* One job's rows. */
struct job_rows {
    uint64_t id;
    json_t *record;       /* NULL: to write, if unchanged; as read, if damaged */
    struct buffer sealed; /* goes with the record */
    json_t *events;       /* each as [number, text]; to write: NULL deletes the job */
    uint64_t next_event;  /* for the writer's own use */
    bool replaces_events; /* to write: those that are there are deleted first */
    bool lacks_events;    /* as read: some were damaged, and are left out */
};
void job_rows_free(struct job_rows *rows);
/* Also if they were left out when the file was salvaged. */
bool job_rows_lack_events(const struct job_rows *rows);

/* A new file gets `facts`. */
struct database *database_open(const char *path, struct database_facts *facts, struct error *error);
/* Gets the rows, which it must free. */
typedef void job_rows_taker(void *context, struct job_rows *rows);
/* Calls `take` for each job, oldest first, and without its events. */
bool database_read(struct database *database, job_rows_taker *take, void *context,
                   struct error *error);
void database_read_events(struct database *database, struct job_rows *rows);
/* Fills in the rows of the job that they name. */
bool database_read_job(struct database *database, struct job_rows *rows, struct error *error);
/* All or nothing; on the disk when it returns. */
bool database_write(struct database *database, const struct job_rows *jobs, size_t count,
                    struct error *error);
/* Accepts NULL. */
void database_close(struct database *database);

/* Whether SQLite finds the file's structure damaged, and how. */
bool database_is_damaged(const char *path, struct error *damage);
/* Reads what can be read of a damaged file, and leaves `facts` alone where they cannot. */
void database_read_remains(const char *path, struct database_facts *facts, job_rows_taker *take,
                           void *context);
