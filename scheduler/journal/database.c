#include "scheduler/journal/database.h"

#include "common/alloc.h"

#include <sqlite3.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

/* SQLite has no checksums, so each record and event starts with one of the text that follows. */
#define CHECKSUM_START "{\"crc32\":\""
#define CHECKSUM_FORMAT CHECKSUM_START "%08lx\","

enum {
    CHECKSUM_BYTES = sizeof(CHECKSUM_START) - 1 + 10,
    /* Ends the search for jobs behind a damaged page. */
    UNREADABLE_JOBS_MAX = 1 << 18,
};

struct database {
    sqlite3 *sqlite;
    char *path;
    uint64_t format;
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

bool job_rows_lack_events(const struct job_rows *rows) {
    return rows->lacks_events || json_get_bool(rows->record, "lacks_events");
}

/* Appends the text of a JSON object that has members, with its checksum. */
static void append_checksummed(struct buffer *out, const char *object) {
    buffer_printf(out, CHECKSUM_FORMAT "%s",
                  crc32_z(0, (const Bytef *)object + 1, strlen(object + 1)), object + 1);
}

/* The object's text without its checksum, or NULL if that is wrong. Format 1 wrote none. */
static char *read_checksummed(sqlite3_stmt *query, int column) {
    const char *text = (const char *)sqlite3_column_text(query, column);
    if (text == NULL || strncmp(text, CHECKSUM_START, strlen(CHECKSUM_START)) != 0)
        return text ? xstrdup(text) : NULL;
    char *object = xasprintf("{%s", text + strnlen(text, CHECKSUM_BYTES));
    struct buffer expected = {0};
    append_checksummed(&expected, object);
    bool is_whole = strcmp(buffer_text(&expected), text) == 0;
    buffer_free(&expected);
    if (is_whole)
        return object;
    free(object);
    return NULL;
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

/* Within a transaction. */
static bool stamp_format(struct database *database, struct error *error) {
    char *stamp = xasprintf("PRAGMA user_version = %d", JOURNAL_FORMAT);
    bool ok = database->format == JOURNAL_FORMAT || run_script(database, stamp, error);
    free(stamp);
    return ok;
}

static bool commit(struct database *database, struct error *error) {
    if (!stamp_format(database, error) || !run_script(database, "COMMIT", error))
        return false;
    database->format = JOURNAL_FORMAT;
    return true;
}

static bool create(struct database *database, const struct database_facts *facts,
                   struct error *error) {
    return run_script(database, "PRAGMA journal_mode = WAL; BEGIN", error) &&
           run_script(database, schema, error) &&
           run(database, "INSERT INTO scheduler VALUES (?2, ?1)",
               (struct values){.job = facts->last_job, .number = facts->identity}, NULL, error) &&
           commit(database, error);
}

static bool read_facts(struct database *database, struct database_facts *facts,
                       struct error *error) {
    struct database_facts found;
    bool ok =
        run(database, "SELECT identity FROM scheduler", (struct values){0}, &found.identity,
            error) &&
        run(database, "SELECT last_job FROM scheduler", (struct values){0}, &found.last_job, error);
    if (ok)
        *facts = found;
    return ok;
}

static bool set_up(struct database *database, struct database_facts *facts, struct error *error) {
    if (!check(database, sqlite3_open(database->path, &database->sqlite), error) ||
        !run(database, "PRAGMA user_version", (struct values){0}, &database->format, error))
        return false;
    if (database->format > JOURNAL_FORMAT)
        return fail(error,
                    "the journal %s has format %d, from a later release; this one reads format %d",
                    database->path, (int)database->format, JOURNAL_FORMAT);
    /* A short log stops growing early, so a disk that fills later leaves it room. */
    return run_script(database, "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 64",
                      error) &&
           (database->format > 0 || create(database, facts, error)) &&
           read_facts(database, facts, error);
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

static void read_event(sqlite3_stmt *query, struct job_rows *rows) {
    char *text = read_checksummed(query, 1);
    json_t *event = json_from_bytes(bytes_of_text(text), &(struct error){0});
    if (json_get_text(event, "event") != NULL)
        json_array_append_new(rows->events,
                              json_pack("[Is]", (json_int_t)sqlite3_column_int64(query, 0), text));
    else
        rows->lacks_events = true;
    json_decref(event);
    free(text);
}

void database_read_events(struct database *database, struct job_rows *rows) {
    sqlite3_stmt *query =
        prepare(database, "SELECT number, event FROM events WHERE job = ?1 ORDER BY number",
                (struct values){rows->id}, &(struct error){0});
    int code = SQLITE_ERROR;
    while (query != NULL && (code = sqlite3_step(query)) == SQLITE_ROW)
        read_event(query, rows);
    rows->lacks_events |= code != SQLITE_DONE;
    sqlite3_finalize(query);
}

/* Reads the first job after `*last`, and moves that on. It stays if there is none. */
static bool read_next_job(struct database *database, uint64_t *last, job_rows_taker *take,
                          void *context, struct error *error) {
    sqlite3_stmt *query =
        prepare(database, "SELECT id, record, sealed FROM jobs WHERE id > ?1 ORDER BY id LIMIT 1",
                (struct values){*last}, error);
    int code = query ? sqlite3_step(query) : SQLITE_ERROR;
    bool ok = query != NULL && check(database, code, error);
    if (code == SQLITE_ROW && sqlite3_column_int64(query, 0) > (int64_t)*last) {
        char *text = read_checksummed(query, 1);
        *last = (uint64_t)sqlite3_column_int64(query, 0);
        struct job_rows rows = {*last, json_from_bytes(bytes_of_text(text), &(struct error){0}),
                                .events = json_array()};
        const void *sealed = sqlite3_column_blob(query, 2);
        buffer_append(&rows.sealed, sealed, (size_t)sqlite3_column_bytes(query, 2));
        take(context, &rows);
        free(text);
    }
    sqlite3_finalize(query);
    return ok;
}

bool database_read(struct database *database, job_rows_taker *take, void *context,
                   struct error *error) {
    for (uint64_t last = 0, before = UINT64_MAX; last != before;) {
        before = last;
        if (!read_next_job(database, &last, take, context, error))
            return false;
    }
    return true;
}

static void take_if_wanted(void *wanted, struct job_rows *rows) {
    if (rows->id == ((struct job_rows *)wanted)->id)
        *(struct job_rows *)wanted = *rows;
    else
        job_rows_free(rows);
}

bool database_read_job(struct database *database, struct job_rows *rows, struct error *error) {
    if (!read_next_job(database, &(uint64_t){rows->id - 1}, take_if_wanted, rows, error))
        return false;
    if (rows->record != NULL)
        database_read_events(database, rows);
    return true;
}

bool database_is_damaged(const char *path, struct error *damage) {
    struct database database = {.path = (char *)path};
    sqlite3_open_v2(path, &database.sqlite, SQLITE_OPEN_READWRITE, NULL);
    sqlite3_stmt *query = prepare(&database, "PRAGMA quick_check(1)", (struct values){0}, damage);
    bool is_damaged;
    if (query != NULL && sqlite3_step(query) == SQLITE_ROW) {
        is_damaged = strcmp((const char *)sqlite3_column_text(query, 0), "ok") != 0;
        error_set(damage, ERROR_FAILED, "%s", sqlite3_column_text(query, 0));
    } else {
        is_damaged = sqlite3_errcode(database.sqlite) == SQLITE_CORRUPT;
        error_set(damage, ERROR_FAILED, "%s", sqlite3_errmsg(database.sqlite));
    }
    sqlite3_finalize(query);
    sqlite3_close(database.sqlite);
    return is_damaged;
}

struct salvager {
    struct database *database;
    job_rows_taker *take;
    void *context;
};

static void take_with_events(void *context, struct job_rows *rows) {
    const struct salvager *salvager = context;
    database_read_events(salvager->database, rows);
    salvager->take(salvager->context, rows);
}

void database_read_remains(const char *path, struct database_facts *facts, job_rows_taker *take,
                           void *context) {
    struct database database = {.path = (char *)path};
    struct error error;
    sqlite3_open_v2(path, &database.sqlite, SQLITE_OPEN_READWRITE, NULL);
    /* With this, SQLite also reads a file that is shorter than its header says. */
    run_script(&database, "PRAGMA writable_schema = ON", &error);
    uint64_t end = read_facts(&database, facts, &error) ? facts->last_job : UINT64_MAX;
    for (uint64_t last = 0, before = UINT64_MAX, failures = 0; last != before;) {
        before = last;
        if (read_next_job(&database, &last, take_with_events,
                          &(struct salvager){&database, take, context}, &error))
            facts->last_job = MAX(facts->last_job, last == before ? 0 : last);
        else if (last < end && ++failures < UNREADABLE_JOBS_MAX)
            last++;
    }
    sqlite3_close(database.sqlite);
}

static bool write_job(struct database *database, const struct job_rows *rows, struct error *error) {
    struct buffer record = {0}, text = {0};
    struct values values = {rows->id, .bytes = buffer_bytes(&rows->sealed)};
    bool ok = (rows->events != NULL && !rows->replaces_events) ||
              run(database, "DELETE FROM events WHERE job = ?1", values, NULL, error);
    if (ok && rows->events == NULL)
        ok = run(database, "DELETE FROM jobs WHERE id = ?1", values, NULL, error);
    if (ok && rows->record != NULL) {
        json_write(&record, rows->record);
        append_checksummed(&text, buffer_text(&record));
        values.text = buffer_text(&text);
        ok =
            run(database, "INSERT OR REPLACE INTO jobs VALUES (?1, ?3, ?4)", values, NULL, error) &&
            run(database, "UPDATE scheduler SET last_job = ?1 WHERE last_job < ?1", values, NULL,
                error);
    }
    for (size_t i = 0; ok && i < json_array_size(rows->events); i++) {
        text.size = 0;
        const json_t *event = json_array_get(rows->events, i);
        uint64_t number = (uint64_t)json_integer_value(json_array_get(event, 0));
        append_checksummed(&text, json_string_value(json_array_get(event, 1)));
        ok = run(database, "INSERT OR REPLACE INTO events VALUES (?1, ?2, ?3)",
                 (struct values){rows->id, number, buffer_text(&text)}, NULL, error);
    }
    buffer_free(&text);
    buffer_free(&record);
    return ok;
}

bool database_write(struct database *database, const struct job_rows *jobs, size_t count,
                    struct error *error) {
    bool ok = run_script(database, "BEGIN", error);
    for (size_t i = 0; ok && i < count; i++)
        ok = write_job(database, &jobs[i], error);
    if (ok && commit(database, error))
        return true;
    /* SQLite may have rolled back already. Emptying the log can make room for the next try. */
    run_script(database, "ROLLBACK", &(struct error){0});
    sqlite3_wal_checkpoint(database->sqlite, NULL);
    return false;
}
