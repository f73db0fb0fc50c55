#include "executor/store/download.h"

#include "common/text.h"

#include <fcntl.h>
#include <unistd.h>

/* "Ahead" is what was started before its reader came to it. A queue that has nothing ahead may
 * start one range whatever its size. */
enum {
    QUEUE_REQUESTS_MAX = 32,
    QUEUE_AHEAD_BYTES_MAX = 128 << 20,
    QUEUE_AHEAD_FETCHES_MAX = 128,

    PROCESS_REQUESTS_MAX = 128,
    /* The other requests are kept for ranges that a reader is waiting for. */
    PROCESS_AHEAD_REQUESTS_MAX = 96,
    PROCESS_AHEAD_BYTES_MAX = 1 << 30,
    /* Each of these may hold a descriptor. */
    PROCESS_AHEAD_FETCHES_MAX = 512,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t startable = PTHREAD_COND_INITIALIZER;
static struct list line; /* queues with fetches to start, the one served longest ago first */
static uint64_t ahead_bytes, ahead_fetches;
static ARRAY(pthread_t) threads;
static size_t running;
static bool stopping;

void downloads_lock(void) {
    pthread_mutex_lock(&lock);
}

void downloads_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void downloads_wait(struct download_queue *queue) {
    pthread_cond_wait(&queue->advanced, &lock);
}

struct download_queue *download_queue_new(void) {
    struct download_queue *queue = NEW(struct download_queue);
    pthread_cond_init(&queue->advanced, NULL);
    return queue;
}

void download_queue_free(struct download_queue *queue) {
    downloads_start(queue); /* Other queues may use the room that this one had. */
    while (queue->running > 0)
        downloads_wait(queue);
    pthread_cond_destroy(&queue->advanced);
    free(queue);
}

void download_enqueue(struct fetch *fetch) {
    list_append(&fetch->object->queue->fetches, &fetch->queued);
}

static void dequeue(struct fetch *fetch) {
    struct download_queue *queue = fetch->object->queue;
    list_remove(&queue->fetches, &fetch->queued);
    if (queue->fetches.first == NULL)
        list_include(&line, &queue->in_line, false);
}

static void object_release(struct object *object) {
    if (--object->references > 0)
        return;
    array_each (fetch, &object->fetches) {
        free((*fetch)->kept_path);
        free(*fetch);
    }
    if (object->fd >= 0) {
        close(object->fd);
        unlink(object->scratch_path);
    }
    array_free(&object->fetches);
    location_free(&object->location);
    free(object->scratch_path);
    free(object->version);
    free(object->failure);
    free(object);
}

static uint64_t weight(const struct fetch *fetch) {
    return fetch->end == SIZE_UNKNOWN ? QUEUE_AHEAD_BYTES_MAX / QUEUE_REQUESTS_MAX
                                      : fetch->end - fetch->start;
}

static bool may_run_ahead(const struct fetch *fetch) {
    const struct download_queue *queue = fetch->object->queue;
    if (running >= PROCESS_AHEAD_REQUESTS_MAX || ahead_fetches >= PROCESS_AHEAD_FETCHES_MAX)
        return false;
    return queue->ahead_fetches == 0 ||
           (queue->ahead_fetches < QUEUE_AHEAD_FETCHES_MAX &&
            queue->ahead_bytes + weight(fetch) <= QUEUE_AHEAD_BYTES_MAX &&
            ahead_bytes + weight(fetch) <= PROCESS_AHEAD_BYTES_MAX);
}

/* NULL if the bounds allow none. */
static struct fetch *next_to_start(void) {
    struct fetch *ahead = NULL;
    list_each (queue, &line, struct download_queue, in_line) {
        struct fetch *first = LIST_ITEM(queue->fetches.first, struct fetch, queued);
        if (queue->running >= QUEUE_REQUESTS_MAX)
            continue;
        if (first->is_wanted)
            return first;
        if (ahead == NULL && may_run_ahead(first))
            ahead = first;
    }
    return ahead;
}

static void set_ahead(struct fetch *fetch, uint64_t bytes) {
    struct download_queue *queue = fetch->object->queue;
    uint64_t more_fetches = (uint64_t)(bytes > 0) - (fetch->ahead_bytes > 0);
    uint64_t more_bytes = bytes - fetch->ahead_bytes;
    queue->ahead_fetches += more_fetches;
    queue->ahead_bytes += more_bytes;
    ahead_fetches += more_fetches;
    ahead_bytes += more_bytes;
    fetch->ahead_bytes = bytes;
}

static bool make_scratch_file(struct object *object, struct error *error) {
    if (object->fd >= 0)
        return true;
    free(object->scratch_path);
    object->scratch_path = xasprintf("%s/download-XXXXXX", store_scratch());
    object->fd = mkostemp(object->scratch_path, O_CLOEXEC);
    return object->fd >= 0 ||
           fail_errno(error, "cannot write to the scratch folder %s", store_scratch());
}

static void wake_a_thread(void);

static void run(struct fetch *fetch) {
    struct object *object = fetch->object;
    struct download_queue *queue = object->queue;
    dequeue(fetch);
    list_include(&line, &queue->in_line, false);
    list_include(&line, &queue->in_line, queue->fetches.first != NULL);
    fetch->state = FETCH_RUNNING;
    set_ahead(fetch, fetch->is_wanted ? 0 : weight(fetch));
    object->references++;
    queue->running++;
    running++;
    wake_a_thread();

    struct error error;
    bool ok = make_scratch_file(object, &error);
    downloads_unlock();
    ok = ok && fetch_perform(fetch, &error);
    downloads_lock();
    if (!ok && object->failure == NULL)
        object->failure = xmemdup(&error, sizeof(error));
    fetch->state = FETCH_ENDED;
    queue->running--;
    running--;
    pthread_cond_broadcast(&queue->advanced);
    object_release(object);
}

static void *serve_queues(void *unused) {
    (void)unused;
    downloads_lock();
    while (!stopping) {
        struct fetch *fetch = next_to_start();
        if (fetch != NULL)
            run(fetch);
        else
            pthread_cond_wait(&startable, &lock);
    }
    downloads_unlock();
    return NULL;
}

/* Each thread that takes a fetch calls this again, so threads are added one by one as needed. */
static void wake_a_thread(void) {
    const struct fetch *fetch = running < PROCESS_REQUESTS_MAX ? next_to_start() : NULL;
    pthread_t thread;
    if (fetch == NULL)
        return;
    if (threads.count > running) {
        pthread_cond_signal(&startable);
    } else if (pthread_create(&thread, NULL, serve_queues, NULL) == 0) {
        array_push(&threads, thread);
    } else if (threads.count == 0 && fetch->object->failure == NULL) {
        fetch->object->failure = NEW(struct error);
        error_set(fetch->object->failure, ERROR_FAILED, "cannot start a thread to download");
    }
}

void downloads_start(struct download_queue *queue) {
    list_include(&line, &queue->in_line, queue->fetches.first != NULL);
    wake_a_thread();
}

void download_want(struct fetch *fetch) {
    struct download_queue *queue = fetch->object->queue;
    if (fetch->is_wanted)
        return;
    fetch->is_wanted = true;
    set_ahead(fetch, 0);
    if (fetch->state == FETCH_QUEUED) {
        list_remove(&queue->fetches, &fetch->queued);
        list_prepend(&queue->fetches, &fetch->queued);
    }
    downloads_start(queue);
}

void object_abandon(struct object *object) {
    object->cancelled = true;
    array_each (fetch, &object->fetches) {
        set_ahead(*fetch, 0);
        if ((*fetch)->state == FETCH_QUEUED)
            dequeue(*fetch);
    }
    object_release(object);
}

void downloads_join(void) {
    downloads_lock();
    stopping = true;
    pthread_cond_broadcast(&startable);
    downloads_unlock();
    array_each (thread, &threads)
        pthread_join(*thread, NULL);
    array_free(&threads);
    stopping = false;
}
