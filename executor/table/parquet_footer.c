#include "executor/table/parquet_footer.h"

#include "common/text.h"
#include "executor/memory_budget.h"
#include "executor/table/thrift.h"

#include <pthread.h>
#include <sys/param.h>

/* A file ends with its footer, the footer's size and "PAR1". */
#define MAGIC_BYTES 4
#define TRAILER_BYTES 8
/* Most footers lie within this much of the end, which a store then sends for one request. */
#define TAIL_BYTES (64U << 10)
/* What Arrow makes of each column of each row group, besides copies of its text. */
#define COLUMN_CHUNK_BYTES 900
/* The chunks are a list within each element of the list of row groups. */
#define COLUMN_CHUNK_DEPTH 2

struct shared_footer {
    struct parquet_footer footer; /* not parsed yet while its first user is at it */
    char *path, *version;
    uint64_t file_size;
    size_t users;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_changed;
    ARRAY(struct shared_footer *) all;
    uint64_t memory_bytes;
} footers = {.lock = PTHREAD_MUTEX_INITIALIZER, .has_changed = PTHREAD_COND_INITIALIZER};

void parquet_footer_announce(const struct store_entry *entry) {
    store_announce(entry, entry->size - MIN(entry->size, TAIL_BYTES), STORE_TO_END);
}

static bool read_end(struct store_file *file, size_t size, struct buffer *out,
                     struct error *error) {
    out->size = 0;
    bool ok = store_read(file, store_size(file) - size, size, buffer_reserve(out, size), error);
    out->size = size;
    return ok;
}

/* `out` points into `tail`. */
static bool read_footer(struct store_file *file, struct buffer *tail, struct bytes *out,
                        struct error *error) {
    uint64_t file_size = store_size(file);
    uint32_t size;
    if (!read_end(file, MIN(file_size, TAIL_BYTES), tail, error))
        return false;
    if (file_size < MAGIC_BYTES + TRAILER_BYTES ||
        memcmp(tail->data + tail->size - MAGIC_BYTES, "PAR1", MAGIC_BYTES) != 0)
        return fail(error, "the Parquet file is truncated: it has no footer");
    memcpy(&size, tail->data + tail->size - TRAILER_BYTES, sizeof(size));
    if (size > file_size - TRAILER_BYTES)
        return fail(error, "the Parquet file is damaged: its footer would be longer than the file");
    size_t wanted = (size_t)size + TRAILER_BYTES;
    if (wanted > tail->size) {
        if (!memory_check(2 * wanted, error, "its footer"))
            return false;
        memory_claim_wait(wanted);
        if (!read_end(file, wanted, tail, error))
            return false;
    }
    *out = (struct bytes){tail->data + tail->size - wanted, size};
    return true;
}

/* Footers may fill half of the room, so that those who have one can still read. */
static bool admit_now(struct shared_footer *shared, uint64_t bytes) {
    if (footers.memory_bytes > 0 && footers.memory_bytes + bytes > memory_room() / 2)
        return false;
    footers.memory_bytes += shared->footer.memory_bytes = bytes;
    return true;
}

/* While it waits, it has neither a claim nor the footer's bytes. */
static bool admit(struct shared_footer *shared, uint64_t bytes, struct store_file *file,
                  struct buffer *tail, struct bytes *raw, struct error *error) {
    pthread_mutex_lock(&footers.lock);
    bool is_admitted = admit_now(shared, bytes);
    pthread_mutex_unlock(&footers.lock);
    if (is_admitted && memory_claim_try(bytes + raw->size))
        return true;
    buffer_free(tail);
    memory_claim_release();
    pthread_mutex_lock(&footers.lock);
    while (!is_admitted && !admit_now(shared, bytes))
        pthread_cond_wait(&footers.has_changed, &footers.lock);
    pthread_mutex_unlock(&footers.lock);
    memory_claim_wait(bytes + raw->size);
    return read_end(file, raw->size + TRAILER_BYTES, tail, error) &&
           (raw->data = tail->data) != NULL;
}

static bool parse(struct shared_footer *shared, struct store_file *file, struct arrow_footer **out,
                  struct error *error) {
    struct buffer tail = {0};
    struct bytes raw = {0};
    bool ok = read_footer(file, &tail, &raw, error);
    uint64_t chunks = thrift_count_listed(raw, COLUMN_CHUNK_DEPTH);
    uint64_t bytes = raw.size + chunks * COLUMN_CHUNK_BYTES;
    ok = ok &&
         memory_check(bytes + raw.size, error,
                      "its footer, which lists %s column chunks in its row groups,",
                      format_count(chunks).text) &&
         admit(shared, bytes, file, &tail, &raw, error) && arrow_footer_parse(raw, out, error);
    buffer_free(&tail);
    memory_hold((int64_t)shared->footer.memory_bytes);
    memory_claim_release();
    return ok;
}

/* The footers must be locked. */
static struct shared_footer *find(const struct store_entry *entry, uint64_t file_size) {
    array_each (shared, &footers.all)
        if ((*shared)->file_size == file_size && strcmp((*shared)->path, entry->path) == 0 &&
            strcmp((*shared)->version, entry->version) == 0)
            return *shared;
    return NULL;
}

bool parquet_footer_open(const struct store_entry *entry, struct store_file *file,
                         const struct parquet_footer **out, struct error *error) {
    struct shared_footer *shared;
    pthread_mutex_lock(&footers.lock);
    while ((shared = find(entry, store_size(file))) != NULL && shared->footer.parsed == NULL)
        pthread_cond_wait(&footers.has_changed, &footers.lock);
    bool is_first = shared == NULL;
    if (is_first) {
        shared = NEW(struct shared_footer);
        *shared = (struct shared_footer){.path = xstrdup(entry->path),
                                         .version = xstrdup(entry->version),
                                         .file_size = store_size(file)};
        array_push(&footers.all, shared);
    }
    shared->users++;
    pthread_mutex_unlock(&footers.lock);
    *out = &shared->footer;
    if (!is_first)
        return true;
    struct arrow_footer *parsed = NULL;
    if (!parse(shared, file, &parsed, error)) {
        parquet_footer_close(*out);
        *out = NULL;
        return false;
    }
    pthread_mutex_lock(&footers.lock);
    shared->footer.parsed = parsed;
    pthread_cond_broadcast(&footers.has_changed);
    pthread_mutex_unlock(&footers.lock);
    return true;
}

void parquet_footer_close(const struct parquet_footer *footer) {
    struct shared_footer *shared = (struct shared_footer *)footer;
    if (shared == NULL)
        return;
    pthread_mutex_lock(&footers.lock);
    if (--shared->users == 0) {
        size_t index = 0;
        while (footers.all.items[index] != shared)
            index++;
        array_remove_unordered(&footers.all, index);
        arrow_footer_free(footer->parsed);
        memory_hold(-(int64_t)footer->memory_bytes);
        footers.memory_bytes -= footer->memory_bytes;
        free(shared->path);
        free(shared->version);
        free(shared);
        pthread_cond_broadcast(&footers.has_changed);
    }
    pthread_mutex_unlock(&footers.lock);
}
