/* The card index of all jobs that the scheduler remembers. A job that has ended, and that nobody
 * has asked after for a while, leaves memory for the host's shelf, and only its card stays. It is
 * recalled when someone asks, and forgotten as --keep says. */
#include "scheduler/jobs/internal.h"

#include "common/text.h"
#include "proto/release.h"
#include "scheduler/jobs/details.h"

#include <inttypes.h>

enum {
    /* So many finished jobs, with so many bytes of events, stay in memory. */
    AT_HAND_MAX = 64,
    AT_HAND_BYTES_MAX = 8 * MIB,
    /* A job counts as in use for so long after it has ended, or was asked for. */
    IN_USE_MS = 3000,
    WEEDING_MS = 1000,
};

static size_t index_of(const struct jobs *jobs, uint64_t id) {
    size_t low = 0, high = jobs->cards.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (jobs->cards.items[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct card *jobs_find_card(const struct jobs *jobs, uint64_t id) {
    size_t index = index_of(jobs, id);
    return index < jobs->cards.count && jobs->cards.items[index]->id == id
               ? jobs->cards.items[index]
               : NULL;
}

static char *copy_or_null(const char *text) {
    return text ? xstrdup(text) : NULL;
}

struct card *card_add(struct jobs *jobs, uint64_t id, const char *token, const json_t *spec) {
    struct card *card = NEW(struct card);
    *card = (struct card){id, .token = token ? xstrndup(token, NAME_BYTES_MAX) : NULL,
                          .key = copy_or_null(json_get_text(spec, "job-key"))};
    array_push(&jobs->cards, card);
    return card;
}

static void count_blobs(struct jobs *jobs, struct card *card, bool retain) {
    for (size_t i = 0; i < COUNT_OF(card->blobs); i++) {
        if (card->blobs[i] != 0 && retain)
            jobs->host.retain(jobs->host.context, card->blobs[i]);
        else if (card->blobs[i] != 0)
            jobs->host.release(jobs->host.context, card->blobs[i]);
    }
}

static void leave_shelf(struct jobs *jobs, struct card *card) {
    count_blobs(jobs, card, false);
    memset(card->blobs, 0, sizeof(card->blobs));
    free(card->entry);
    free(card->trouble);
    card->entry = card->trouble = NULL;
}

static void let_go_of_job(struct jobs *jobs, struct card *card) {
    if (card->job == NULL)
        return;
    list_remove(&jobs->finished, &card->job->link);
    jobs->finished_count--;
    card->job->card = NULL;
    job_free(card->job);
    card->job = NULL;
}

static void card_free(struct jobs *jobs, struct card *card) {
    let_go_of_job(jobs, card);
    leave_shelf(jobs, card);
    free(card->token);
    free(card->key);
    free(card);
}

void cards_free(struct jobs *jobs) {
    array_each (card, &jobs->cards)
        card_free(jobs, *card);
    array_free(&jobs->cards);
}

static uint64_t job_blob_bytes(const struct job *job, blob_id blob) {
    const struct jobs_host *host = &job->jobs->host;
    if (blob == 0)
        return 0;
    uint64_t bytes = host->retain(host->context, blob);
    host->release(host->context, blob);
    return bytes;
}

static uint64_t bytes_in_memory(const struct job *job) {
    return job->log.bytes + json_string_length(json_object_get(job->history, "timeline"));
}

void job_file_away(struct job *job) {
    struct jobs *jobs = job->jobs;
    struct card *card = job->card;
    list_append(&jobs->finished, &job->link);
    jobs->finished_count++;
    card->is_filed = true;
    card->used_ms = jobs->now_ms;
    card->kept_from_ms = card->kept_from_ms ? card->kept_from_ms : jobs->now_ms;
    /* Release 0.1 had no limit in bytes, and an upgrade must not cost what it kept. */
    card->bytes = spec_is_of_0_1(job->spec)
                      ? 0
                      : bytes_in_memory(job) + job_blob_bytes(job, job->model) +
                            job_blob_bytes(job, job->inputs) +
                            job_blob_bytes(job, job->inventory.files);
    job_note_change(job);
}

static void put_on_shelf(struct jobs *jobs, struct card *card, const json_t *entry) {
    struct buffer text = {0};
    json_write(&text, entry);
    card->entry = bytes_to_text(buffer_bytes(&text));
    card->submitted_ms = (uint64_t)json_get_int(entry, "submitted_ms", 0);
    card->stage = job_stage_named(json_get_text(entry, "state"));
    count_blobs(jobs, card, true);
    buffer_free(&text);
    if (card->stage != JOB_DONE || strcmp(json_get_text(entry, "kind"), "load") == 0) {
        free(card->key);
        card->key = NULL;
    }
}

static void shelve(struct job *job) {
    struct card *card = job->card;
    json_t *entry = job_describe(job);
    memcpy(card->blobs, (blob_id[]){job->model, job->inputs, job->inventory.files},
           sizeof(card->blobs));
    put_on_shelf(job->jobs, card, entry);
    let_go_of_job(job->jobs, card);
    json_decref(entry);
}

bool jobs_restore_card(struct jobs *jobs, uint64_t id, const json_t *record) {
    static const char *const blobs[] = {"model", "input_list", "inventory"};
    const json_t *entry = json_object_get(record, "entry");
    if (json_get_text(entry, "state") == NULL || json_get_text(entry, "kind") == NULL)
        return false;
    struct card *card =
        card_add(jobs, id, json_get_text(record, "token"), json_object_get(record, "spec"));
    card->is_filed = true;
    card->kept_from_ms = (uint64_t)json_get_int(record, "kept_from_ms", 0);
    card->bytes = (uint64_t)json_get_int(record, "kept_bytes", 0);
    for (size_t i = 0; i < COUNT_OF(blobs); i++)
        card->blobs[i] = (blob_id)json_get_int(record, blobs[i], 0);
    put_on_shelf(jobs, card, entry);
    jobs_skip_ids(jobs, id);
    return true;
}

bool jobs_have_at_hand(struct jobs *jobs, uint64_t id) {
    struct card *card = jobs_find_card(jobs, id);
    if (card == NULL || card->trouble != NULL)
        return true;
    card->used_ms = jobs->now_ms;
    if (card->job == NULL && !card->is_recalled) {
        card->is_recalled = true;
        jobs->host.recall(jobs->host.context, id);
    }
    return card->job != NULL;
}

void jobs_on_recalled(struct jobs *jobs, uint64_t id, const struct job_news *saved,
                      bool lacks_events) {
    struct card *card = jobs_find_card(jobs, id);
    card->is_recalled = false;
    jobs_restore(jobs, id, saved, &(struct job_damage){&(struct id_map){0}, lacks_events},
                 jobs->now_ms);
    leave_shelf(jobs, card);
    if (!lacks_events) {
        card->job->is_changed = false;
        card->job->is_stored = true;
    }
}

void jobs_on_recall_failed(struct jobs *jobs, uint64_t id, const struct error *error) {
    struct card *card = jobs_find_card(jobs, id);
    card->is_recalled = false;
    card->used_ms = jobs->now_ms;
    card->trouble = xstrdup(error->message);
}

static bool is_in_use(const struct jobs *jobs, const struct card *card) {
    return card->is_recalled || (card->used_ms != 0 && jobs->now_ms < card->used_ms + IN_USE_MS);
}

/* The jobs that came into memory first go first. */
static void make_room_in_memory(struct jobs *jobs) {
    uint64_t bytes = 0;
    size_t count = jobs->finished_count;
    list_each (job, &jobs->finished, struct job, link)
        bytes += bytes_in_memory(job);
    list_each (job, &jobs->finished, struct job, link) {
        if (count <= AT_HAND_MAX && bytes <= AT_HAND_BYTES_MAX)
            return;
        if (is_in_use(jobs, job->card))
            continue;
        count--;
        bytes -= bytes_in_memory(job);
        if (job->is_stored)
            shelve(job);
        else
            jobs->host.store(jobs->host.context, job->id);
    }
}

static int newest_first(const void *left, const void *right) {
    const struct card *a = *(struct card *const *)left, *b = *(struct card *const *)right;
    if (a->kept_from_ms != b->kept_from_ms)
        return a->kept_from_ms > b->kept_from_ms ? -1 : 1;
    return a->id > b->id ? -1 : 1;
}

/* The newest job is kept whatever its size, so that its model can be collected. */
static void mark_surplus(struct jobs *jobs) {
    ARRAY(struct card *) filed = {0};
    uint64_t bytes = 0;
    array_each (at, &jobs->cards) {
        struct card *card = *at;
        if (!card->is_filed)
            continue;
        array_push(&filed, card);
        bytes += card->bytes;
        card->is_surplus = jobs->now_ms > card->kept_from_ms + jobs->retention.age_ms;
    }
    if (bytes > jobs->retention.bytes || filed.count > JOBS_REMEMBERED_MAX) {
        array_sort(&filed, newest_first);
        bytes = filed.items[0]->bytes;
        for (size_t i = 1; i < filed.count; i++) {
            struct card *card = filed.items[i];
            bytes += card->bytes;
            card->is_surplus |=
                i >= JOBS_REMEMBERED_MAX || (card->bytes > 0 && bytes > jobs->retention.bytes);
        }
    }
    array_free(&filed);
}

static void forget(struct jobs *jobs, struct card *card) {
    if (jobs->host.changed != NULL)
        jobs->host.changed(jobs->host.context, card->id);
    else if (jobs->host.store != NULL && (card->job == NULL || card->job->events_saved > 0))
        jobs->host.store(jobs->host.context, card->id);
    card_free(jobs, card);
}

static void weed(struct jobs *jobs) {
    size_t kept = 0;
    mark_surplus(jobs);
    array_each (at, &jobs->cards) {
        struct card *card = *at;
        if (card->trouble != NULL && !is_in_use(jobs, card)) {
            free(card->trouble);
            card->trouble = NULL;
        }
        if (card->is_surplus && !is_in_use(jobs, card))
            forget(jobs, card);
        else
            jobs->cards.items[kept++] = card;
    }
    jobs->cards.count = kept;
}

void cards_tick(struct jobs *jobs) {
    if (jobs->host.recall != NULL)
        make_room_in_memory(jobs);
    if (jobs->now_ms < jobs->weeded_ms + WEEDING_MS)
        return;
    jobs->weeded_ms = jobs->now_ms;
    weed(jobs);
}

void jobs_set_retention(struct jobs *jobs, struct retention retention) {
    jobs->retention = retention;
}

struct job *jobs_find(const struct jobs *jobs, uint64_t id, struct error *error) {
    const struct card *card = jobs_find_card(jobs, id);
    if (card != NULL && card->job != NULL)
        return card->job;
    if (card != NULL)
        error_set(error, ERROR_FAILED, "job %" PRIu64 " cannot be read: %s", id,
                  card->trouble ? card->trouble : "it is not in memory");
    else if (id_map_get(&jobs->damaged, id) != NULL)
        error_set(error, ERROR_FAILED, "the record of job %" PRIu64 " in the journal is damaged",
                  id);
    else if (id > 0 && id <= jobs->last_id)
        error_set(error, ERROR_FAILED, "job %" PRIu64 " is forgotten: see the scheduler's --keep",
                  id);
    else
        error_set(error, ERROR_FAILED, "there is no job %" PRIu64, id);
    return NULL;
}
