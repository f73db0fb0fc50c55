#include "scheduler/journal/journal.h"

#include "common/files.h"
#include "common/text.h"
#include "scheduler/journal/database.h"
#include "scheduler/journal/seal.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLOB_FILE_PREFIX "blob-"
#define BLOB_FILE "%s/" BLOB_FILE_PREFIX "%" PRIu64

struct batch {
    uv_work_t work;
    ARRAY(struct job_rows) jobs;
    ARRAY(const struct blob *) blobs; /* to be saved first */
    bool ok;
    struct error error;
};

struct journal {
    struct scheduler *scheduler;
    struct database *database;
    char *blob_folder;
    int lock;
    struct id_map changed; /* jobs, each mapped to its id */
    struct id_map pinned;  /* by job: the JSON array of the blobs that its saved record names */
    struct batch *writing;
    uint64_t batches_begun, batches_written;
    bool has_failed;
};

static void count_blobs(struct journal *journal, const json_t *blobs, bool retain) {
    for (size_t i = 0; i < json_array_size(blobs); i++) {
        blob_id blob = (blob_id)json_integer_value(json_array_get(blobs, i));
        if (retain)
            keep_retain(journal->scheduler, blob);
        else
            keep_release(journal->scheduler, blob);
    }
}

/* `blobs` have been retained, and may be NULL. */
static void replace_pins(struct journal *journal, uint64_t job, json_t *blobs) {
    json_t *before = id_map_take(&journal->pinned, job);
    count_blobs(journal, before, false);
    json_decref(before);
    if (blobs != NULL)
        id_map_put(&journal->pinned, job, json_incref(blobs));
}

void journal_note_change(void *scheduler, uint64_t job) {
    struct journal *journal = ((struct scheduler *)scheduler)->journal;
    if (journal != NULL && id_map_get(&journal->changed, job) == NULL)
        id_map_put(&journal->changed, job, xmemdup(&job, sizeof(job)));
}

static void add_job(struct journal *journal, struct batch *batch, uint64_t id) {
    struct job_news news;
    jobs_take_news(journal->scheduler->jobs, id, &news);
    struct job_rows rows = {id, news.record, {0}, news.events, news.first_event, news.oldest_event};
    if (news.secret_spec != NULL)
        seal_json(&journal->scheduler->key, news.secret_spec, &rows.sealed);
    json_decref(news.secret_spec);
    const json_t *blobs = json_object_get(news.record, "blobs");
    count_blobs(journal, blobs, true);
    for (size_t i = 0; i < json_array_size(blobs); i++) {
        struct blob *blob =
            keep_find(journal->scheduler, (blob_id)json_integer_value(json_array_get(blobs, i)));
        if (blob->saved_path == NULL) {
            blob->saved_path = xasprintf(BLOB_FILE, journal->blob_folder, blob->id);
            array_push(&batch->blobs, blob);
        }
    }
    array_push(&batch->jobs, rows);
}

/* `blob` NULL syncs the folder at `path`. */
static bool save(const struct blob *blob, const char *path, struct error *error) {
    int fd = blob ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
                  : open(path, O_RDONLY | O_CLOEXEC);
    int source = blob && blob->path ? open(blob->path, O_RDONLY | O_CLOEXEC) : -1;
    bool ok = fd >= 0 &&
              (blob == NULL || blob->path != NULL || fd_write_all(fd, blob->memory, blob->size));
    for (off_t copied = 0;
         ok && blob != NULL && blob->path != NULL && (uint64_t)copied < blob->size;)
        ok = sendfile(fd, source, &copied, blob->size - (uint64_t)copied) > 0;
    ok = (ok && fsync(fd) == 0) || fail_errno(error, "cannot save %s", path);
    if (fd >= 0)
        close(fd);
    if (source >= 0)
        close(source);
    return ok;
}

static void write_batch(uv_work_t *work) {
    const struct journal *journal = work->data;
    struct batch *batch = (struct batch *)work;
    batch->ok = true;
    array_each (blob, &batch->blobs)
        batch->ok = batch->ok && save(*blob, (*blob)->saved_path, &batch->error);
    batch->ok =
        batch->ok && (batch->blobs.count == 0 || save(NULL, journal->blob_folder, &batch->error)) &&
        database_write(journal->database, batch->jobs.items, batch->jobs.count, &batch->error);
}

static void after_batch(uv_work_t *work, int status) {
    (void)status;
    struct journal *journal = work->data;
    struct scheduler *scheduler = journal->scheduler;
    struct batch *batch = journal->writing;
    if ((journal->has_failed = !batch->ok)) {
        scheduler->store.leaves_saved_files = true;
        scheduler_fail(scheduler, &batch->error);
    }
    array_each (rows, &batch->jobs) {
        if (rows->record != NULL || rows->events == NULL)
            replace_pins(journal, rows->id, json_object_get(rows->record, "blobs"));
        if (batch->ok)
            jobs_mark_saved(scheduler->jobs, rows->id,
                            rows->first_event + json_array_size(rows->events));
        job_rows_free(rows);
    }

    journal->batches_written += batch->ok;
    journal->writing = NULL;
    scheduler->has_news = true;
    array_free(&batch->blobs);
    array_free(&batch->jobs);
    free(batch);
}

void journal_flush(struct journal *journal) {
    if (journal == NULL || journal->writing != NULL || journal->changed.count == 0 ||
        journal->has_failed)
        return;
    struct batch *batch = journal->writing = NEW(struct batch);
    id_map_each (job, &journal->changed, uint64_t) {
        add_job(journal, batch, *job);
        free(job);
    }
    id_map_free(&journal->changed);
    journal->batches_begun++;
    batch->work.data = journal;
    uv_queue_work(&journal->scheduler->loop.uv, &batch->work, write_batch, after_batch);
}

uint64_t journal_ticket(const struct journal *journal) {
    return journal ? journal->batches_begun + (journal->changed.count > 0) : 0;
}

bool journal_honours(const struct journal *journal, uint64_t ticket) {
    return journal == NULL || journal->batches_written >= ticket;
}

static bool restore_job(void *context, const struct job_rows *rows, struct error *error) {
    struct journal *journal = context;
    struct scheduler *scheduler = journal->scheduler;
    json_t *blobs = json_object_get(rows->record, "blobs");
    for (size_t i = 0; i < json_array_size(blobs); i++) {
        blob_id blob = (blob_id)json_integer_value(json_array_get(blobs, i));
        if (keep_find(scheduler, blob) == NULL)
            return fail(error, "job %" PRIu64 " needs the file " BLOB_FILE ", which is missing",
                        rows->id, journal->blob_folder, blob);
    }
    count_blobs(journal, blobs, true);
    replace_pins(journal, rows->id, blobs);
    struct job_news saved = {rows->record,
                             unseal_json(&scheduler->key, buffer_bytes(&rows->sealed)),
                             rows->events, rows->first_event};
    bool ok = jobs_restore(scheduler->jobs, rows->id, &saved, scheduler_now_ms(scheduler), error);
    json_decref(saved.secret_spec);
    return ok;
}

/* Every file is taken in, and then let go: those that no job has retained meanwhile are removed. */
static bool restore(struct journal *journal, struct error *error) {
    struct scheduler *scheduler = journal->scheduler;
    DIR *folder = opendir(journal->blob_folder);
    if (folder == NULL)
        return fail_errno(error, "cannot read %s", journal->blob_folder);
    ARRAY(blob_id) found = {0};
    for (struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        int64_t id;
        struct stat status;
        if (!text_starts_with(entry->d_name, BLOB_FILE_PREFIX) ||
            !text_to_integer(entry->d_name + strlen(BLOB_FILE_PREFIX), &id) || id <= 0 ||
            keep_find(scheduler, (blob_id)id) != NULL ||
            fstatat(dirfd(folder), entry->d_name, &status, 0) != 0)
            continue;
        char *path = xasprintf("%s/%s", journal->blob_folder, entry->d_name);
        keep_adopt(scheduler, (blob_id)id, path, (uint64_t)status.st_size);
        free(path);
        array_push(&found, (blob_id)id);
    }
    closedir(folder);
    journal->has_failed = !database_read(journal->database, restore_job, journal, error);
    scheduler->store.leaves_saved_files = journal->has_failed;
    array_each (blob, &found)
        keep_release(scheduler, *blob);
    array_free(&found);
    return !journal->has_failed;
}

static bool lock_folder(struct journal *journal, const char *folder, struct error *error) {
    if ((journal->lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0 &&
        flock(journal->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    return errno == EWOULDBLOCK ? fail(error, "--state %s is in use by another scheduler", folder)
                                : fail_errno(error, "cannot lock %s", folder);
}

bool journal_open(struct scheduler *scheduler, const char *folder, struct error *error) {
    struct journal *journal = scheduler->journal = NEW(struct journal);
    *journal =
        (struct journal){scheduler, .blob_folder = xasprintf("%s/blobs", folder), .lock = -1};
    struct database_facts facts = {scheduler->identity};
    char *path = xasprintf("%s/journal.sqlite", folder);
    bool ok = folder_make_with_parents(journal->blob_folder, error) &&
              lock_folder(journal, folder, error) &&
              (journal->database = database_open(path, &facts, error)) != NULL;
    free(path);
    scheduler->identity = facts.identity;

    jobs_skip_ids(scheduler->jobs, facts.last_job);
    return ok && restore(journal, error);
}

void journal_close(struct journal *journal) {
    if (journal == NULL)
        return;
    struct scheduler *scheduler = journal->scheduler;
    for (journal_flush(journal); journal->writing != NULL; journal_flush(journal))
        uv_run(&scheduler->loop.uv, UV_RUN_ONCE);
    scheduler->store.leaves_saved_files = true;

    scheduler->journal = NULL;
    id_map_each (blobs, &journal->pinned, json_t) {
        count_blobs(journal, blobs, false);
        json_decref(blobs);
    }
    id_map_each (job, &journal->changed, uint64_t)
        free(job);
    id_map_free(&journal->pinned);
    id_map_free(&journal->changed);
    database_close(journal->database);
    if (journal->lock >= 0)
        close(journal->lock);
    free(journal->blob_folder);
    free(journal);
}
