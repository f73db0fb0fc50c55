#include "scheduler/journal/restore.h"

#include "common/log.h"
#include "common/text.h"
#include "scheduler/journal/blob_files.h"
#include "scheduler/journal/seal.h"

#include <dirent.h>
#include <inttypes.h>

enum { STRAYS_NAMED = 20 };
/* Past so many, a finished job's files are checked by their size alone, so that the scheduler
 * starts soon. A client checks the model that it collects. */
#define CHECKED_BYTES_MAX ((uint64_t)1 << 30)
/* No scheduler counts this far, and skipping to such a number would use up its ids. */
#define BLOB_ID_MAX ((uint64_t)1 << 56)

struct restoring {
    struct scheduler *scheduler;
    struct database *database;
    const char *folder;
    void (*pin)(struct journal *journal, uint64_t job, json_t *blobs);
    ARRAY(blob_id) adopted;
    struct id_map damaged; /* by blob: what is wrong with it, as text */
    uint64_t checked_bytes;
};

static void reserve_id(const struct restoring *restoring, blob_id blob) {
    if (blob < BLOB_ID_MAX)
        graph_skip_ids(restoring->scheduler->graph, blob);
}

static bool take_blob(struct restoring *restoring, const struct job_rows *rows, blob_id blob) {
    if (keep_find(restoring->scheduler, blob) != NULL ||
        id_map_get(&restoring->damaged, blob) != NULL)
        return keep_find(restoring->scheduler, blob) != NULL;
    char *path = blob_file_path(restoring->folder, blob);
    const json_t *expected =
        json_object_get(json_object_get(rows->record, "checksums"), basename(path));
    struct blob_sum sum;
    struct error error;
    bool is_trusted = restoring->checked_bytes > CHECKED_BYTES_MAX &&
                      json_object_get(rows->record, "entry") != NULL &&
                      blob_file_has_size(path, expected, &sum);
    bool is_whole = is_trusted || blob_file_check(path, expected, &sum, &error);
    if (is_whole) {
        restoring->checked_bytes += sum.size;
        keep_adopt(restoring->scheduler, blob, path, sum.size, sum.crc);
        array_push(&restoring->adopted, blob);
    } else {
        log_about(LOG_WARNING, (struct log_subject){.job = rows->id}, "%s", error.message);
        id_map_put(&restoring->damaged, blob, xstrdup(error.message));
    }
    reserve_id(restoring, blob);
    free(path);
    return is_whole;
}

static void restore_in_full(struct restoring *restoring, struct job_rows *rows) {
    struct scheduler *scheduler = restoring->scheduler;
    database_read_events(restoring->database, rows);
    struct job_news saved = {
        rows->record, unseal_json(&scheduler->key, buffer_bytes(&rows->sealed)), rows->events};
    struct job_damage damage = {&restoring->damaged, job_rows_lack_events(rows)};
    jobs_restore(scheduler->jobs, rows->id, &saved, &damage, scheduler_now_ms(scheduler));
    json_decref(saved.secret_spec);
}

static void restore_job(struct restoring *restoring, struct job_rows *rows) {
    struct scheduler *scheduler = restoring->scheduler;
    json_t *named = job_snapshot_blobs(rows->record), *whole = json_array();
    for (size_t i = 0; i < json_array_size(named); i++)
        if (take_blob(restoring, rows, (blob_id)json_integer_value(json_array_get(named, i))))
            json_array_append(whole, json_array_get(named, i));
    restoring->pin(scheduler->journal, rows->id, whole);
    if (!json_equal(named, whole) || !jobs_restore_card(scheduler->jobs, rows->id, rows->record))
        restore_in_full(restoring, rows);
    json_decref(named);
    json_decref(whole);
}

static void take_rows(void *context, struct job_rows *rows) {
    struct restoring *restoring = context;
    if (job_snapshot_is_sound(rows->record)) {
        restore_job(restoring, rows);
    } else {
        log_warning("the journal's record of job %" PRIu64 " is damaged, and the job is left out",
                    rows->id);
        jobs_skip_damaged(restoring->scheduler->jobs, rows->id);
    }
    job_rows_free(rows);
}

/* One may be a model whose record is lost, so neither it nor its name is touched. */
static bool report_strays(const struct restoring *restoring, struct error *error) {
    DIR *folder = opendir(restoring->folder);
    if (folder == NULL)
        return fail_errno(error, "cannot read %s", restoring->folder);
    struct buffer names = {0};
    size_t count = 0;
    for (struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        blob_id blob = blob_file_id(entry->d_name);
        if (blob == 0 || keep_find(restoring->scheduler, blob) != NULL ||
            id_map_get(&restoring->damaged, blob) != NULL)
            continue;
        reserve_id(restoring, blob);
        if (++count <= STRAYS_NAMED)
            buffer_printf(&names, "%s%s", count > 1 ? ", " : "", entry->d_name);
    }
    if (count > 0)
        log_warning("the journal does not account for %zu file%s in %s, left there: %s%s", count,
                    plural(count), restoring->folder, buffer_text(&names),
                    count > STRAYS_NAMED ? ", ..." : "");
    buffer_free(&names);
    closedir(folder);
    return true;
}

bool restore_jobs(struct scheduler *scheduler, struct database *database, const char *blob_folder,
                  void (*pin)(struct journal *journal, uint64_t job, json_t *blobs),
                  struct error *error) {
    struct restoring restoring = {scheduler, database, blob_folder, pin};
    blob_files_remove_draft(blob_folder);
    bool ok =
        database_read(database, take_rows, &restoring, error) && report_strays(&restoring, error);
    array_each (blob, &restoring.adopted)
        keep_release(scheduler, *blob);
    id_map_each (why, &restoring.damaged, char)
        free(why);
    id_map_free(&restoring.damaged);
    array_free(&restoring.adopted);
    return ok;
}
