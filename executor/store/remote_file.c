/* Turns announcements and reads into the fewest fetches that cover them. */
#include "common/hash.h"
#include "executor/store/download.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <sys/stat.h>
#include <unistd.h>

/* Fetching this much for nothing is quicker than another request. */
#define MERGED_GAP_BYTES (1 << 20)
/* For reads that nobody announced. */
#define SMALL_OBJECT_BYTES (4 << 20)
#define FETCH_BYTES_MIN (256 << 10)

/* NULL until this thread announces or opens an object. */
static _Thread_local struct download_queue *own_queue;

static int compare_objects(const void *a, const void *b) {
    const struct object *left = a, *right = b;
    return strcmp(left->location.url, right->location.url);
}

/* The index of the first fetch that ends after `offset`. */
static size_t fetch_index(const struct object *object, uint64_t offset) {
    size_t low = 0, high = object->fetches.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (object->fetches.items[middle]->end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct fetch *insert_fetch(struct object *object, size_t index, uint64_t start,
                                  uint64_t end) {
    struct fetch *fetch = NEW(struct fetch);
    *fetch = (struct fetch){object, start, end, .arrived = start};
    array_push(&object->fetches, fetch);
    struct fetch **slot = object->fetches.items + index;
    memmove(slot + 1, slot, (object->fetches.count - 1 - index) * sizeof(*slot));
    return *slot = fetch;
}

/* Calls `fill` for each part of the range that no fetch covers. */
static void fill_gaps(struct object *object, uint64_t start, uint64_t end,
                      void (*fill)(struct object *, size_t index, uint64_t, uint64_t, void *),
                      void *context) {
    while (start < end) {
        size_t index = fetch_index(object, start);
        const struct fetch *next =
            index < object->fetches.count ? object->fetches.items[index] : NULL;
        if (next != NULL && next->start <= start) {
            start = next->end;
            continue;
        }
        uint64_t gap_end = next != NULL && next->start < end ? next->start : end;
        fill(object, index, start, gap_end, context);
        start = gap_end;
    }
}

static void fill_by_download(struct object *object, size_t index, uint64_t start, uint64_t end,
                             void *unused) {
    (void)unused;
    struct fetch *before = index > 0 ? object->fetches.items[index - 1] : NULL;
    struct fetch *after = index < object->fetches.count ? object->fetches.items[index] : NULL;
    if (before != NULL && before->state == FETCH_QUEUED && start - before->end <= MERGED_GAP_BYTES)
        before->end = end;
    else if (after != NULL && after->state == FETCH_QUEUED &&
             after->start - end <= MERGED_GAP_BYTES)
        after->start = after->arrived = start;
    else
        download_enqueue(insert_fetch(object, index, start, end));
}

/* Kept ranges are links to the scratch file, named START-END-SIZE, in a folder for the object. */
static char *kept_folder(const struct object *object) {
    return xasprintf("%s/kept-%016" PRIx64 "-%zu", store_scratch(),
                     hash_bytes(bytes_of_text(object->location.url)), strlen(object->location.url));
}

static void fill_from_kept(struct object *object, size_t index, uint64_t start, uint64_t end,
                           void *path) {
    struct fetch *fetch = insert_fetch(object, index, start, end);
    fetch->arrived = end;
    fetch->state = FETCH_ENDED;
    fetch->kept_path = xstrdup(path);
}

static void adopt_kept(struct object *object) {
    char *folder = kept_folder(object);
    DIR *names = opendir(folder);
    for (struct dirent *name; names != NULL && (name = readdir(names)) != NULL;) {
        uint64_t start, end, size;
        if (sscanf(name->d_name, "%" SCNu64 "-%" SCNu64 "-%" SCNu64, &start, &end, &size) != 3)
            continue;
        char *path = xasprintf("%s/%s", folder, name->d_name);
        object->base.size = size;
        fill_gaps(object, start, end, fill_from_kept, path);
        free(path);
    }
    if (names != NULL)
        closedir(names);
    free(folder);
}

static void link_kept(struct object *object) {
    char *folder = kept_folder(object);
    mkdir(folder, 0700);
    array_each (item, &object->fetches) {
        const struct fetch *fetch = *item;
        if (fetch->kept_path != NULL || fetch->arrived == fetch->start)
            continue;
        char *path = xasprintf("%s/%" PRIu64 "-%" PRIu64 "-%" PRIu64, folder, fetch->start,
                               fetch->arrived, object->base.size);
        /* If this fails, the range is fetched again. */
        (void)!link(object->scratch_path, path);
        free(path);
    }
    free(folder);
}

static struct object *find_or_add(const struct store_entry *entry, struct error *error) {
    if (own_queue == NULL)
        own_queue = download_queue_new();
    struct object **found =
        tfind(&(struct object){.location.url = entry->path}, &own_queue->objects, compare_objects);
    if (found != NULL)
        return *found;
    struct object *object = NEW(struct object);
    if (!location_parse(entry->path, &object->location, error)) {
        free(object);
        return NULL;
    }
    object->base =
        (struct store_file){&remote_backend, entry->whole_only ? SIZE_UNKNOWN : entry->size};
    object->queue = own_queue;
    object->version = xstrdup(entry->version);
    object->fd = -1;
    object->references = 1;
    adopt_kept(object);
    tsearch(object, &own_queue->objects, compare_objects);
    if (entry->whole_only)
        fill_gaps(object, 0, object->base.size, fill_by_download, NULL);
    return object;
}

static void cover(struct object *object, uint64_t offset, uint64_t size) {
    uint64_t total = object->base.size;
    if (offset < total && total != SIZE_UNKNOWN)
        fill_gaps(object, offset, size < total - offset ? offset + size : total, fill_by_download,
                  NULL);
}

void remote_announce(const struct store_entry *entry, uint64_t offset, uint64_t size) {
    struct error reported_when_opened;
    downloads_lock();
    struct object *object = find_or_add(entry, &reported_when_opened);
    if (object != NULL)
        cover(object, offset, size);
    downloads_unlock();
}

static void drop(struct object *object) {
    struct download_queue *queue = object->queue;
    if (object->is_kept)
        link_kept(object);
    tdelete(object, &queue->objects, compare_objects);
    object_abandon(object);
    downloads_start(queue);
}

static bool report_failure(const struct object *object, struct error *error) {
    *error = *object->failure;
    return false;
}

bool remote_open(const struct store_entry *entry, struct store_file **out, struct error *error) {
    downloads_lock();
    struct object *object = find_or_add(entry, error);
    if (object != NULL && object->base.size == SIZE_UNKNOWN)
        download_want(object->fetches.items[0]);
    downloads_start(own_queue);
    while (object != NULL && object->base.size == SIZE_UNKNOWN && object->failure == NULL)
        downloads_wait(own_queue);
    bool ok = object != NULL && (object->failure == NULL || report_failure(object, error));
    if (ok) {
        object->open_count++;
        *out = &object->base;
    } else if (object != NULL && object->open_count == 0) {
        drop(object);
    }
    downloads_unlock();
    return ok;
}

/* The fetch that holds `offset`, made now if the bytes from there were not announced. */
static struct fetch *fetch_at(struct object *object, uint64_t offset, size_t size) {
    size_t index = fetch_index(object, offset);
    if (index < object->fetches.count && object->fetches.items[index]->start <= offset)
        return object->fetches.items[index];
    if (object->base.size <= SMALL_OBJECT_BYTES)
        cover(object, 0, STORE_TO_END);
    else if (object->base.size - offset < FETCH_BYTES_MIN)
        cover(object, object->base.size - FETCH_BYTES_MIN, STORE_TO_END);
    else
        cover(object, offset, size > FETCH_BYTES_MIN ? size : FETCH_BYTES_MIN);
    return object->fetches.items[fetch_index(object, offset)];
}

/* A kept range is opened for each read, since all threads may have left some of one object. */
static bool read_arrived(const struct fetch *fetch, uint64_t offset, size_t size, void *out) {
    if (fetch->kept_path == NULL)
        return fd_read_at(fetch->object->fd, offset, size, out);
    int fd = open(fetch->kept_path, O_RDONLY | O_CLOEXEC);
    bool ok = fd >= 0 && fd_read_at(fd, offset, size, out);
    if (fd >= 0)
        close(fd);
    return ok;
}

bool remote_read(struct store_file *file, uint64_t offset, size_t size, void *out,
                 struct error *error) {
    struct object *object = (struct object *)file;
    for (uint64_t at = offset, end = offset + size; at < end;) {
        downloads_lock();
        struct fetch *fetch = fetch_at(object, at, end - at);
        uint64_t stop = end < fetch->end ? end : fetch->end;
        download_want(fetch);
        while (fetch->arrived < stop && object->failure == NULL)
            downloads_wait(object->queue);
        bool ok = fetch->arrived >= stop || report_failure(object, error);
        downloads_unlock();
        if (!ok)
            return false;
        if (!read_arrived(fetch, at, stop - at, (char *)out + (at - offset)))
            return fail_errno(error, "cannot read from the scratch folder %s", store_scratch());
        at = stop;
    }
    return true;
}

void remote_keep(struct store_file *file) {
    ((struct object *)file)->is_kept = true;
}

void remote_close(struct store_file *file) {
    struct object *object = (struct object *)file;
    downloads_lock();
    if (--object->open_count == 0)
        drop(object);
    downloads_unlock();
}

static void abandon_node(void *object) {
    object_abandon(object);
}

void remote_finish_thread(void) {
    if (own_queue == NULL)
        return;
    downloads_lock();
    tdestroy(own_queue->objects, abandon_node);
    download_queue_free(own_queue);
    downloads_unlock();
    own_queue = NULL;
}
