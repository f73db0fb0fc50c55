#include "scheduler/journal/journal.h"

#include "common/files.h"
#include "common/log.h"
#include "scheduler/journal/blob_files.h"
#include "scheduler/journal/restore.h"
#include "scheduler/journal/salvage.h"
#include "scheduler/journal/seal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    RETRY_MS = 500,
    /* Clients are not told of a shorter trouble. */
    PATIENCE_MS = 3000,
};

/* A blob that a job's record names, and that is not on the disk yet. */
struct saving {
    struct blob *blob;
    uint64_t job;
    bool is_vital; /* the record would be a lie without it */
    bool is_first; /* to name the blob in this batch */
    struct error *failure;
};

struct batch {
    uv_work_t work;
    ARRAY(struct job_rows) jobs;
    ARRAY(struct saving) savings;
    bool lacks_vital_blob; /* and so the database was left alone */
    bool is_written;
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
    uint64_t batches_begun, last_written;
    bool is_open;
    /* While the database cannot be written: */
    uint64_t failing_since_ms, retry_at_ms;
    struct error trouble;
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

static void pin(struct journal *journal, uint64_t job, json_t *blobs) {
    count_blobs(journal, blobs, true);
    replace_pins(journal, job, blobs);
}

void journal_note_change(void *scheduler, uint64_t job) {
    struct journal *journal = ((struct scheduler *)scheduler)->journal;
    if (journal != NULL && id_map_get(&journal->changed, job) == NULL)
        id_map_put(&journal->changed, job, xmemdup(&job, sizeof(job)));
}

static const struct saving *find_saving(const struct batch *batch, const struct blob *blob) {
    array_each (saving, &batch->savings)
        if (saving->blob == blob)
            return saving;
    return NULL;
}

static void add_blobs(struct journal *journal, struct batch *batch, uint64_t job, json_t *record) {
    const json_t *blobs = json_object_get(record, "blobs");
    json_t *sums = json_object();
    count_blobs(journal, blobs, true);
    for (size_t i = 0; i < json_array_size(blobs); i++) {
        struct blob *blob =
            keep_find(journal->scheduler, (blob_id)json_integer_value(json_array_get(blobs, i)));
        bool is_first = blob->saved_path == NULL;
        if (is_first)
            blob->saved_path = blob_file_path(journal->blob_folder, blob->id);
        if (is_first || find_saving(batch, blob) != NULL)
            array_push(&batch->savings,
                       (struct saving){blob, job,
                                       job_needs_blob(journal->scheduler->jobs, job, blob->id),
                                       is_first});
        json_object_set_new(sums, basename(blob->saved_path), blob_sum_to_json(blob));
    }
    json_object_set_new(record, "checksums", sums);
}

static void add_job(struct journal *journal, struct batch *batch, uint64_t id) {
    struct job_news news;
    jobs_take_news(journal->scheduler->jobs, id, &news);
    struct job_rows rows = {id,          news.record,     {0},
                            news.events, news.next_event, news.replaces_events};
    if (news.secret_spec != NULL)
        seal_json(&journal->scheduler->key, news.secret_spec, &rows.sealed);
    json_decref(news.secret_spec);
    if (news.record != NULL)
        add_blobs(journal, batch, id, news.record);
    array_push(&batch->jobs, rows);
}

static void write_batch(uv_work_t *work) {
    const struct journal *journal = work->data;
    struct batch *batch = (struct batch *)work;
    array_each (saving, &batch->savings) {
        if (saving->is_first && !blob_file_save(journal->blob_folder, saving->blob, &batch->error))
            saving->failure = xmemdup(&batch->error, sizeof(batch->error));
        batch->lacks_vital_blob |=
            saving->is_vital && find_saving(batch, saving->blob)->failure != NULL;
    }
    batch->is_written =
        !batch->lacks_vital_blob &&
        database_write(journal->database, batch->jobs.items, batch->jobs.count, &batch->error);
}

static void settle_savings(struct journal *journal, struct batch *batch) {
    array_each (saving, &batch->savings) {
        const struct error *failure = find_saving(batch, saving->blob)->failure;
        if (failure != NULL && saving->is_vital)
            jobs_on_unsaved(journal->scheduler->jobs, saving->job, failure);
        else if (failure != NULL)
            jobs_on_unkept(journal->scheduler->jobs, saving->job, failure);
    }
    array_each (saving, &batch->savings) {
        if (saving->failure == NULL)
            continue;
        free(saving->blob->saved_path);
        saving->blob->saved_path = NULL;
        free(saving->failure);
    }
}

static void settle_rows(struct journal *journal, const struct job_rows *rows, bool is_written) {
    struct scheduler *scheduler = journal->scheduler;
    json_t *blobs = json_object_get(rows->record, "blobs");
    if (!is_written) {
        count_blobs(journal, blobs, false);
        jobs_mark_unsaved(scheduler->jobs, rows->id, rows->replaces_events);
        journal_note_change(scheduler, rows->id);
        return;
    }
    if (rows->record != NULL || rows->events == NULL)
        replace_pins(journal, rows->id, blobs);
    jobs_mark_saved(scheduler->jobs, rows->id, rows->next_event);
}

static void note_outcome(struct journal *journal, const struct batch *batch) {
    uint64_t now_ms = scheduler_now_ms(journal->scheduler);
    if (batch->is_written) {
        if (journal->failing_since_ms != 0)
            log_info("the journal can be written again");
        journal->last_written = journal->batches_begun;
        journal->failing_since_ms = 0;
    } else if (!batch->lacks_vital_blob) {
        if (journal->failing_since_ms == 0) {
            log_error("%s; trying again", batch->error.message);
            journal->failing_since_ms = now_ms;
        }
        journal->trouble = batch->error;
        journal->retry_at_ms = now_ms + RETRY_MS;
    }
}

static void after_batch(uv_work_t *work, int status) {
    (void)status;
    struct journal *journal = work->data;
    struct batch *batch = journal->writing;
    note_outcome(journal, batch);
    settle_savings(journal, batch);
    array_each (rows, &batch->jobs) {
        settle_rows(journal, rows, batch->is_written);
        job_rows_free(rows);
    }
    journal->writing = NULL;
    journal->scheduler->has_news = true;
    array_free(&batch->savings);
    array_free(&batch->jobs);
    free(batch);
}

void journal_flush(struct journal *journal) {
    if (journal == NULL || !journal->is_open || journal->writing != NULL ||
        journal->changed.count == 0 || scheduler_now_ms(journal->scheduler) < journal->retry_at_ms)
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
    return journal == NULL || journal->last_written >= ticket;
}

bool journal_check(const struct journal *journal, struct error *error) {
    return journal == NULL || journal->failing_since_ms == 0 ||
           journal->retry_at_ms - journal->failing_since_ms < PATIENCE_MS ||
           fail(error, "the scheduler cannot write to its --state folder: %s",
                journal->trouble.message);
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
    char *path = xasprintf("%s/" DATABASE_NAME, folder);
    bool ok = folder_make_with_parents(journal->blob_folder, error) &&
              lock_folder(journal, folder, error) &&
              salvage_journal(path, facts, scheduler_now_ms(scheduler), error) &&
              (journal->database = database_open(path, &facts, error)) != NULL;
    free(path);
    scheduler->identity = facts.identity;

    jobs_skip_ids(scheduler->jobs, facts.last_job);
    journal->is_open =
        ok && restore_jobs(scheduler, journal->database, journal->blob_folder, pin, error);
    return journal->is_open;
}

void journal_close(struct journal *journal) {
    if (journal == NULL)
        return;
    struct scheduler *scheduler = journal->scheduler;
    journal->retry_at_ms = 0;
    for (journal_flush(journal); journal->writing != NULL; journal_flush(journal))
        uv_run(&scheduler->loop.uv, UV_RUN_ONCE);
    if (journal->failing_since_ms != 0)
        scheduler->failure = journal->trouble;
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
