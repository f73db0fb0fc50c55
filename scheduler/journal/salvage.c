#include "scheduler/journal/salvage.h"

#include "common/array.h"
#include "common/files.h"
#include "common/log.h"
#include "common/text.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

typedef ARRAY(struct job_rows) job_list;

static bool set_aside(const char *path, const char *suffix, uint64_t stamp, struct error *error) {
    char *from = xasprintf("%s%s", path, suffix);
    char *to = xasprintf("%s.damaged-%" PRIu64 "%s", path, stamp, suffix);
    bool is_moved = rename(from, to) == 0;
    bool ok = is_moved || errno == ENOENT || fail_errno(error, "cannot set %s aside", from);
    if (is_moved)
        log_warning("%s is set aside as %s", from, to);
    free(from);
    free(to);
    return ok;
}

static void collect(void *jobs, struct job_rows *rows) {
    if (json_object_size(rows->record) == 0) {
        job_rows_free(rows);
        return;
    }
    if (rows->lacks_events)
        json_object_set_new(rows->record, "lacks_events", json_true());
    array_push((job_list *)jobs, *rows);
}

static bool rebuild(const char *path, struct database_facts facts, uint64_t stamp,
                    struct error *error) {
    job_list jobs = {0};
    database_read_remains(path, &facts, collect, &jobs);
    char *draft = xasprintf("%s.new-%" PRIu64, path, stamp);
    struct database *database = database_open(draft, &facts, error);
    bool ok = database != NULL && database_write(database, jobs.items, jobs.count, error);
    database_close(database);
    ok = ok && set_aside(path, "-wal", stamp, error) && set_aside(path, "", stamp, error) &&
         (rename(draft, path) == 0 || fail_errno(error, "cannot rename %s", draft));
    if (ok)
        log_warning("going on with the %zu job%s that could be read", jobs.count,
                    plural(jobs.count));
    else
        unlink(draft);
    array_each (rows, &jobs)
        job_rows_free(rows);
    array_free(&jobs);
    free(draft);
    return ok;
}

bool salvage_journal(const char *path, struct database_facts facts, uint64_t stamp,
                     struct error *error) {
    struct file_id file;
    struct error damage;
    bool exists = file_identify(path, &file);
    if (exists && file.size == 0)
        log_warning("the journal %s is empty: whatever jobs it had are lost", path);
    /* SQLite deletes a log that it finds without a database. */
    if (file.size == 0)
        return set_aside(path, "-wal", stamp, error);
    if (!database_is_damaged(path, &damage))
        return true;
    log_warning("the journal %s is damaged: %s", path, damage.message);
    return rebuild(path, facts, stamp, error);
}
