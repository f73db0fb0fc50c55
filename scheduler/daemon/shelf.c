#include "scheduler/daemon/shelf.h"

#include "common/files.h"
#include "common/log.h"
#include "scheduler/journal/database.h"
#include "scheduler/web/server.h"

enum {
    /* Jobs that one batch reads or writes, so that neither end of it holds up the loop. */
    RECALLS_MAX = 4,
    STORES_MAX = 256,
    RETRY_MS = 10000,
    COPY_KEPT_MS = 2000,
};

struct recall {
    struct job_rows rows;
    struct error error;
};

/* A blob's file, read for a view. */
struct blob_copy {
    struct blob *blob;
    struct buffer bytes;
    struct error error;
    uint64_t read_ms; /* 0 until then */
};

struct batch {
    uv_work_t work;
    ARRAY(struct job_rows) stores;
    ARRAY(struct recall) recalls;
    ARRAY(struct blob_copy *) copies;
    struct error error; /* of the stores */
};

struct shelf {
    struct scheduler *scheduler;
    char *path;
    struct database *database; /* opened by the first batch that needs it */
    struct id_map to_store;    /* jobs, each mapped to its id */
    ARRAY(uint64_t) to_recall;
    struct id_map copies; /* by blob */
    struct batch *batch;
    uint64_t retry_at_ms;
};

void shelf_open(struct scheduler *scheduler, const char *state) {
    scheduler->shelf = NEW(struct shelf);
    *scheduler->shelf = (struct shelf){
        scheduler, xasprintf("%s/" DATABASE_NAME, state ? state : scheduler->scratch.path)};
}

void shelf_store(void *context, uint64_t job) {
    struct scheduler *scheduler = context;
    struct shelf *shelf = scheduler->shelf;
    if (scheduler->journal == NULL && id_map_get(&shelf->to_store, job) == NULL)
        id_map_put(&shelf->to_store, job, xmemdup(&job, sizeof(job)));
}

void shelf_recall(void *scheduler, uint64_t job) {
    struct shelf *shelf = ((struct scheduler *)scheduler)->shelf;
    array_push(&shelf->to_recall, job);
    shelf_flush(shelf);
}

bool shelf_has_blob_at_hand(struct scheduler *scheduler, blob_id id) {
    struct shelf *shelf = scheduler->shelf;
    struct blob *blob = keep_find(scheduler, id);
    struct blob_copy *copy = id_map_get(&shelf->copies, id);
    if (blob->path != NULL && copy == NULL) {
        copy = NEW(struct blob_copy);
        copy->blob = blob_retain(blob);
        id_map_put(&shelf->copies, id, copy);
        shelf_flush(shelf);
    }
    return blob->path == NULL || copy->read_ms != 0;
}

bool shelf_read_blob(struct scheduler *scheduler, blob_id id, struct bytes *out,
                     struct error *error) {
    const struct blob *blob = keep_find(scheduler, id);
    const struct blob_copy *copy = id_map_get(&scheduler->shelf->copies, id);
    *out = copy ? buffer_bytes(&copy->bytes) : (struct bytes){blob->memory, blob->size};
    if (copy != NULL)
        *error = copy->error;
    return copy == NULL || error->code == ERROR_NONE;
}

static bool open_database(struct shelf *shelf, struct error *error) {
    if (shelf->database == NULL)
        shelf->database = database_open(shelf->path, &(struct database_facts){0}, error);
    return shelf->database != NULL;
}

static void run_batch(uv_work_t *work) {
    struct shelf *shelf = work->data;
    struct batch *batch = (struct batch *)work;
    if (batch->stores.count > 0 && open_database(shelf, &batch->error))
        database_write(shelf->database, batch->stores.items, batch->stores.count, &batch->error);
    array_each (recall, &batch->recalls)
        if (open_database(shelf, &recall->error))
            database_read_job(shelf->database, &recall->rows, &recall->error);
    array_each (copy, &batch->copies)
        file_read((*copy)->blob->path, (*copy)->blob->size, &(*copy)->bytes, &(*copy)->error);
}

static void settle_stores(struct shelf *shelf, struct batch *batch) {
    struct scheduler *scheduler = shelf->scheduler;
    if (batch->error.code != ERROR_NONE) {
        log_warning("finished jobs stay in memory for now: %s", batch->error.message);
        shelf->retry_at_ms = scheduler_now_ms(scheduler) + RETRY_MS;
    }
    array_each (rows, &batch->stores) {
        if (batch->error.code == ERROR_NONE) {
            jobs_mark_saved(scheduler->jobs, rows->id, rows->next_event);
        } else {
            jobs_mark_unsaved(scheduler->jobs, rows->id, rows->replaces_events);
            shelf_store(scheduler, rows->id);
        }
        job_rows_free(rows);
    }
}

static void settle_recall(struct jobs *jobs, struct recall *recall) {
    struct job_rows *rows = &recall->rows;
    if (recall->error.code == ERROR_NONE && !job_snapshot_is_sound(rows->record))
        error_set(&recall->error, ERROR_FAILED, "its record in the journal is damaged");
    if (recall->error.code != ERROR_NONE)
        jobs_on_recall_failed(jobs, rows->id, &recall->error);
    else
        jobs_on_recalled(jobs, rows->id, &(struct job_news){rows->record, .events = rows->events},
                         job_rows_lack_events(rows));
    job_rows_free(rows);
}

static void after_batch(uv_work_t *work, int status) {
    (void)status;
    struct shelf *shelf = work->data;
    struct scheduler *scheduler = shelf->scheduler;
    struct batch *batch = shelf->batch;
    settle_stores(shelf, batch);
    array_each (recall, &batch->recalls)
        settle_recall(scheduler->jobs, recall);
    array_each (copy, &batch->copies)
        (*copy)->read_ms = scheduler_now_ms(scheduler);
    array_free(&batch->stores);
    array_free(&batch->recalls);
    array_free(&batch->copies);
    free(batch);
    shelf->batch = NULL;
    scheduler->has_news = true;
    server_resume_viewers(scheduler->server);
}

static void gather_stores(struct shelf *shelf, struct batch *batch) {
    if (shelf->to_store.count == 0 || scheduler_now_ms(shelf->scheduler) < shelf->retry_at_ms)
        return;
    id_map_each (id, &shelf->to_store, uint64_t) {
        if (batch->stores.count == STORES_MAX)
            continue;
        struct job_news news;
        jobs_take_news(shelf->scheduler->jobs, *id, &news);
        json_decref(news.secret_spec);
        array_push(&batch->stores, (struct job_rows){*id, news.record, .events = news.events,
                                                     news.next_event, news.replaces_events});
        free(id_map_take(&shelf->to_store, *id));
    }
}

static void drop_copy(struct shelf *shelf, struct blob_copy *copy) {
    id_map_take(&shelf->copies, copy->blob->id);
    blob_release(copy->blob);
    buffer_free(&copy->bytes);
    free(copy);
}

static void gather_copies(struct shelf *shelf, struct batch *batch) {
    if (shelf->copies.count == 0)
        return;
    id_map_each (copy, &shelf->copies, struct blob_copy) {
        if (copy->read_ms == 0)
            array_push(&batch->copies, copy);
        else if (scheduler_now_ms(shelf->scheduler) > copy->read_ms + COPY_KEPT_MS)
            drop_copy(shelf, copy);
    }
}

void shelf_flush(struct shelf *shelf) {
    if (shelf->batch != NULL ||
        shelf->to_store.count + shelf->to_recall.count + shelf->copies.count == 0)
        return;
    struct batch batch = {.work.data = shelf};
    gather_stores(shelf, &batch);
    gather_copies(shelf, &batch);
    while (shelf->to_recall.count > 0 && batch.recalls.count < RECALLS_MAX) {
        uint64_t job = array_pop(&shelf->to_recall);
        array_push(&batch.recalls, (struct recall){{job}});
    }
    if (batch.stores.count + batch.recalls.count + batch.copies.count == 0)
        return;
    shelf->batch = xmemdup(&batch, sizeof(batch));
    uv_queue_work(&shelf->scheduler->loop.uv, &shelf->batch->work, run_batch, after_batch);
}

void shelf_close(struct shelf *shelf) {
    if (shelf == NULL)
        return;
    while (shelf->batch != NULL)
        uv_run(&shelf->scheduler->loop.uv, UV_RUN_ONCE);
    id_map_each (copy, &shelf->copies, struct blob_copy)
        drop_copy(shelf, copy);
    id_map_each (id, &shelf->to_store, uint64_t)
        free(id);
    id_map_free(&shelf->copies);
    id_map_free(&shelf->to_store);
    array_free(&shelf->to_recall);
    database_close(shelf->database);
    free(shelf->path);
    free(shelf);
}
