#include "scheduler/journal/database.h"

#include "common/alloc.h"

#include <sqlite3.h>

struct database {
    sqlite3 *sqlite;
    char *path;
};

static const char schema[] =
    "CREATE TABLE scheduler (identity INTEGER NOT NULL, last_job INTEGER NOT NULL);"
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, record TEXT NOT NULL, sealed BLOB);"
    "CREATE TABLE events (job INTEGER, number INTEGER, event TEXT NOT NULL, PRIMARY KEY (job, "
    "number)) WITHOUT ROWID;";

void job_rows_free(struct job_rows *rows) {
    json_decref(rows->record);
    json_decref(rows->events);
    buffer_free(&rows->sealed);
}

static bool check(const struct database *database, int code, struct error *error) {
    return code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE ||
           fail(error, "the journal %s: %s", database->path, sqlite3_errmsg(database->sqlite));
}

static bool run_script(struct database *database, const char *sql, struct error *error) {
    return check(database, sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL), error);
}

/* What a statement's ?1 to ?4 stand for. It need not use all. */
struct values {
    uint64_t job, number;
    const char *text;
    struct bytes bytes;
};

/* NULL on failure. */
static sqlite3_stmt *prepare(struct database *database, const char *sql, struct values values,
                             struct error *error) {
    sqlite3_stmt *statement = NULL;
    if (!check(database, sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL), error))
        return NULL;
    sqlite3_bind_int64(statement, 1, (int64_t)values.job);
    sqlite3_bind_int64(statement, 2, (int64_t)values.number);
    sqlite3_bind_text(statement, 3, values.text, -1, SQLITE_STATIC);
    sqlite3_bind_blob64(statement, 4, values.bytes.data, values.bytes.size, SQLITE_STATIC);
    return statement;
}

/* `first`, unless NULL, gets the first column of the first row. */
static bool run(struct database *database, const char *sql, struct values values, uint64_t *first,
                struct error *error) {
    sqlite3_stmt *statement = prepare(database, sql, values, error);
    bool ok = statement != NULL && check(database, sqlite3_step(statement), error);
    if (first != NULL)
        *first = ok ? (uint64_t)sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return ok;
}

static bool create(struct database *database, uint64_t identity, struct error *error) {
    char *stamp = xasprintf("PRAGMA user_version = %d; COMMIT", JOURNAL_FORMAT);
    bool ok = run_script(database, "PRAGMA journal_mode = WAL; BEGIN", error) &&
              run_script(database, schema, error) &&
              run(database, "INSERT INTO scheduler VALUES (?2, 0)",
                  (struct values){.number = identity}, NULL, error) &&
              run_script(database, stamp, error);
    free(stamp);
    return ok;
}

static bool set_up(struct database *database, struct database_facts *facts, struct error *error) {
    uint64_t format;
    if (!check(database, sqlite3_open(database->path, &database->sqlite), error) ||
        !run(database, "PRAGMA user_version", (struct values){0}, &format, error))
        return false;
    if (format > JOURNAL_FORMAT)
        return fail(error,
                    "the journal %s has format %d, from a later release; this one reads format %d",
                    database->path, (int)format, JOURNAL_FORMAT);
    return run_script(database, "PRAGMA synchronous = FULL", error) &&
           (format > 0 || create(database, facts->identity, error)) &&
           run(database, "SELECT identity FROM scheduler", (struct values){0}, &facts->identity,
               error) &&
           run(database, "SELECT last_job FROM scheduler", (struct values){0}, &facts->last_job,
               error);
}

struct database *database_open(const char *path, struct database_facts *facts,
                               struct error *error) {
    struct database *database = NEW(struct database);
    database->path = xstrdup(path);
    if (set_up(database, facts, error))
        return database;
    database_close(database);
    return NULL;
}

void database_close(struct database *database) {
    if (database == NULL)
        return;
    sqlite3_close(database->sqlite);
    free(database->path);
    free(database);
}

static bool read_events(struct database *database, struct job_rows *rows, struct error *error) {
    sqlite3_stmt *query =
        prepare(database, "SELECT number, event FROM events WHERE job = ?1 ORDER BY number",
                (struct values){rows->id}, error);
    int code = SQLITE_OK;
    while (query != NULL && (code = sqlite3_step(query)) == SQLITE_ROW) {
        if (json_array_size(rows->events) == 0)
            rows->first_event = (uint64_t)sqlite3_column_int64(query, 0);
        json_array_append_new(rows->events,
                              json_string((const char *)sqlite3_column_text(query, 1)));
    }
    bool ok = query != NULL && check(database, code, error);
    sqlite3_finalize(query);
    return ok;
}

bool database_read(struct database *database,
                   bool (*take)(void *context, const struct job_rows *rows, struct error *error),
                   void *context, struct error *error) {
    sqlite3_stmt *query = prepare(database, "SELECT id, record, sealed FROM jobs ORDER BY id",
                                  (struct values){0}, error);
    bool ok = query != NULL;
    for (int code;
         ok && (ok = check(database, code = sqlite3_step(query), error)) && code == SQLITE_ROW;) {
        struct job_rows rows = {
            (uint64_t)sqlite3_column_int64(query, 0),
            json_from_bytes(bytes_of_text((const char *)sqlite3_column_text(query, 1)), error),
            .events = json_array()};
        const void *sealed = sqlite3_column_blob(query, 2);
        buffer_append(&rows.sealed, sealed, (size_t)sqlite3_column_bytes(query, 2));
        ok = read_events(database, &rows, error) &&
             (take(context, &rows, error) || fail_in(error, "the journal %s", database->path));
        job_rows_free(&rows);
    }
    sqlite3_finalize(query);
    return ok;
}

static bool write_job(struct database *database, const struct job_rows *rows, struct error *error) {
    struct buffer record = {0};
    struct values values = {rows->id, rows->events ? rows->oldest_event : INT64_MAX,
                            .bytes = buffer_bytes(&rows->sealed)};
    bool ok =
        run(database, "DELETE FROM events WHERE job = ?1 AND number < ?2", values, NULL, error);
    if (ok && rows->events == NULL)
        ok = run(database, "DELETE FROM jobs WHERE id = ?1", values, NULL, error);
    if (ok && rows->record != NULL) {
        json_write(&record, rows->record);
        values.text = buffer_text(&record);
        ok =
            run(database, "INSERT OR REPLACE INTO jobs VALUES (?1, ?3, ?4)", values, NULL, error) &&
            run(database, "UPDATE scheduler SET last_job = ?1 WHERE last_job < ?1", values, NULL,
                error);
    }
    for (size_t i = 0; ok && i < json_array_size(rows->events); i++)
        ok = run(database, "INSERT OR REPLACE INTO events VALUES (?1, ?2, ?3)",
                 (struct values){rows->id, rows->first_event + i,
                                 json_string_value(json_array_get(rows->events, i))},
                 NULL, error);
    buffer_free(&record);
    return ok;
}

bool database_write(struct database *database, const struct job_rows *jobs, size_t count,
                    struct error *error) {
    bool ok = run_script(database, "BEGIN", error);
    for (size_t i = 0; ok && i < count; i++)
        ok = write_job(database, &jobs[i], error);
    return ok && run_script(database, "COMMIT", error);
}
