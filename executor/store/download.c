#include "executor/store/download.h"

#include "common/text.h"
#include "common/url.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

#define REQUESTS_MAX 32
/* On what is started before the reader comes to it. One range is allowed whatever its size. */
#define AHEAD_BYTES_MAX (128 << 20)
#define AHEAD_FETCHES_MAX 128

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t advanced = PTHREAD_COND_INITIALIZER, startable = PTHREAD_COND_INITIALIZER;
static struct fetch *queue_first, *queue_last;
static uint64_t ahead_bytes, ahead_fetches;
static ARRAY(pthread_t) threads;
static size_t idle_threads;
static bool stopping;

void downloads_lock(void) {
    pthread_mutex_lock(&lock);
}

void downloads_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void downloads_wait(void) {
    pthread_cond_wait(&advanced, &lock);
}

static void link_before(struct fetch *fetch, struct fetch *later) {
    fetch->later = later;
    fetch->earlier = later != NULL ? later->earlier : queue_last;
    *(fetch->earlier != NULL ? &fetch->earlier->later : &queue_first) = fetch;
    *(later != NULL ? &later->earlier : &queue_last) = fetch;
}

static void unlink_queued(struct fetch *fetch) {
    *(fetch->earlier != NULL ? &fetch->earlier->later : &queue_first) = fetch->later;
    *(fetch->later != NULL ? &fetch->later->earlier : &queue_last) = fetch->earlier;
}

void download_enqueue(struct fetch *fetch) {
    link_before(fetch, NULL);
}

static void object_release(struct object *object) {
    if (--object->references > 0)
        return;
    array_each (fetch, &object->fetches) {
        if ((*fetch)->kept_fd >= 0)
            close((*fetch)->kept_fd);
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

/* One request */

struct progress {
    struct fetch *fetch;
    uint64_t
        position; /* of the reply's next byte, which lies before `arrived` if Range is ignored */
    bool holds_last_byte; /* it is written, but readers get it only if the body ends there */
    char range[64], version[320];
};

static void prepare(struct request *request) {
    struct progress *progress = request->context;
    const struct fetch *fetch = progress->fetch;
    downloads_lock();
    snprintf(progress->version, sizeof(progress->version), "%s", fetch->object->version);
    bool to_the_end = fetch->end >= fetch->object->base.size;
    downloads_unlock();
    snprintf(progress->range, sizeof(progress->range),
             to_the_end ? "bytes=%" PRIu64 "-" : "bytes=%" PRIu64 "-%" PRIu64, fetch->arrived,
             fetch->end - 1);
    bool is_whole = to_the_end && fetch->arrived == 0;
    request->headers[0] = (struct pair){"Range", is_whole ? NULL : progress->range};
    char *generation = progress->version;
    const char *etag = strsep(&generation, " ");
    request->etag = *etag != '\0' ? etag : NULL;
    request->generation = generation;
}

static bool check_same_object(const struct request *request, struct object *object,
                              struct error *error) {
    const struct reply *reply = &request->reply;
    if (*object->version == '\0') {
        free(object->version);
        object->version = version_of(reply->etag, reply->generation);
    }
    if (object->base.size == SIZE_UNKNOWN)
        object->base.size = reply->object_size;
    if (reply->object_size != SIZE_UNKNOWN && reply->object_size != object->base.size)
        return fail(error,
                    "it has %" PRIu64 " bytes but was listed with %" PRIu64 ": it was replaced",
                    reply->object_size, object->base.size);
    /* A web server may ignore If-Match or have only weak ETags, so its ETags are compared here. */
    char *version = version_of(reply->etag, reply->generation);
    bool same = object->location.service != SERVICE_HTTP || *version == '\0' ||
                strcmp(version, object->version) == 0;
    free(version);
    return same || fail(error, "it was replaced after it was listed");
}

static bool begin(struct request *request, struct error *error) {
    struct progress *progress = request->context;
    progress->position = request->reply.first_byte;
    progress->holds_last_byte = false;
    if (request->reply.status != 200 && request->reply.status != 206)
        return fail(error, "status %ld: the reply does not hold the file", request->reply.status);
    if (progress->position > progress->fetch->arrived)
        return fail(error, "the server sent another range than was asked for");
    downloads_lock();
    bool ok = check_same_object(request, progress->fetch->object, error);
    pthread_cond_broadcast(&advanced);
    downloads_unlock();
    return ok;
}

static bool consume(struct request *request, struct bytes bytes, struct error *error) {
    struct progress *progress = request->context;
    struct fetch *fetch = progress->fetch;
    uint64_t first = progress->position, arrived = fetch->arrived;
    progress->position += bytes.size;
    uint64_t end = progress->position < fetch->end ? progress->position : fetch->end;
    while (arrived < end) {
        ssize_t written = pwrite(fetch->object->fd, bytes.data + (arrived - first), end - arrived,
                                 (off_t)arrived);
        if (written < 0 && errno != EINTR)
            return fail_errno(error, "cannot write to the scratch folder %s", store_scratch());
        arrived += written > 0 ? (uint64_t)written : 0;
    }
    downloads_lock();
    uint64_t size = fetch->object->base.size;
    if (progress->position <= size) {
        progress->holds_last_byte = arrived == size && request->reply.object_size == SIZE_UNKNOWN;
        arrived -= progress->holds_last_byte;
        request->advanced |= arrived > fetch->arrived;
        request->satisfied = arrived == fetch->end || arrived == size;
        fetch->arrived = arrived;
    }
    if (fetch->is_wanted)
        pthread_cond_broadcast(&advanced);
    downloads_unlock();
    return progress->position <= size ||
           fail(error,
                "it runs past the %" PRIu64 " bytes that it was listed with: it was replaced, or "
                "the server unpacks it on the way",
                size);
}

/* Sends the request once more. `*is_over` says that no further one would bring anything. */
static bool continue_download(struct request *request, bool *is_over, struct error *error) {
    struct progress *progress = request->context;
    const struct fetch *fetch = progress->fetch;
    const struct reply *reply = &request->reply;
    bool ok = request_send(request, error);
    *is_over = !ok || request->satisfied || progress->holds_last_byte || !request->advanced;
    if (fetch->object->base.size != SIZE_UNKNOWN)
        return ok;
    /* With no size to go by, it is whole if the reply says so, or if asking for more brings none.
     */
    *is_over |= reply->status == 200 && reply->marks_its_end;
    if (!ok)
        return reply->status == 416 && fetch->arrived > 0;
    return progress->position >= fetch->arrived ||
           fail(error, "cannot read %s: it ends at another place each time",
                url_shown(fetch->object->location.url).text);
}

static bool download(struct fetch *fetch, struct error *error) {
    static const struct stream stream = {prepare, begin, consume};
    struct object *object = fetch->object;
    struct progress progress = {.fetch = fetch};
    struct request request = {.location = &object->location,
                              .class = CLASS_READ,
                              .stream = &stream,
                              .context = &progress,
                              .cancelled = &object->cancelled};
    /* A reply may also end in good order before the range does. */
    bool ok = true;
    for (bool is_over = false; !is_over;)
        ok = continue_download(&request, &is_over, error);
    reply_free(&request.reply);
    downloads_lock();
    fetch->arrived += ok && progress.holds_last_byte;
    if (ok && object->base.size == SIZE_UNKNOWN)
        object->base.size = fetch->arrived;
    if (ok && fetch->arrived < fetch->end && fetch->arrived < object->base.size)
        ok = fail(error, "cannot read %s: it ends early", url_shown(object->location.url).text);
    downloads_unlock();
    return ok;
}

/* The threads */

static uint64_t weight(const struct fetch *fetch) {
    return fetch->end == SIZE_UNKNOWN ? AHEAD_BYTES_MAX / REQUESTS_MAX : fetch->end - fetch->start;
}

static bool can_start(void) {
    return queue_first != NULL && (queue_first->is_wanted || ahead_fetches == 0 ||
                                   (ahead_fetches < AHEAD_FETCHES_MAX &&
                                    ahead_bytes + weight(queue_first) <= AHEAD_BYTES_MAX));
}

static void leave_bound(struct fetch *fetch) {
    ahead_fetches -= fetch->ahead_bytes > 0;
    ahead_bytes -= fetch->ahead_bytes;
    fetch->ahead_bytes = 0;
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

static void run_first(void) {
    struct fetch *fetch = queue_first;
    struct object *object = fetch->object;
    unlink_queued(fetch);
    fetch->state = FETCH_RUNNING;
    fetch->ahead_bytes = fetch->is_wanted ? 0 : weight(fetch);
    ahead_bytes += fetch->ahead_bytes;
    ahead_fetches += fetch->ahead_bytes > 0;
    object->references++;
    downloads_start();

    struct error error;
    bool ok = make_scratch_file(object, &error);
    downloads_unlock();
    ok = ok && download(fetch, &error);
    downloads_lock();
    if (!ok && object->failure == NULL)
        object->failure = xmemdup(&error, sizeof(error));
    fetch->state = FETCH_ENDED;
    pthread_cond_broadcast(&advanced);
    object_release(object);
}

static void *serve_queue(void *unused) {
    (void)unused;
    downloads_lock();
    while (!stopping) {
        if (can_start()) {
            idle_threads--;
            run_first();
            idle_threads++;
        } else {
            pthread_cond_wait(&startable, &lock);
        }
    }
    downloads_unlock();
    return NULL;
}

/* Each thread that takes a fetch calls this again, so threads are added one by one as needed. */
void downloads_start(void) {
    if (!can_start())
        return;
    pthread_t thread;
    if (idle_threads > 0) {
        pthread_cond_signal(&startable);
    } else if (threads.count < REQUESTS_MAX &&
               pthread_create(&thread, NULL, serve_queue, NULL) == 0) {
        array_push(&threads, thread);
        idle_threads++;
    } else if (threads.count == 0 && queue_first->object->failure == NULL) {
        queue_first->object->failure = NEW(struct error);
        error_set(queue_first->object->failure, ERROR_FAILED, "cannot start a thread to download");
    }
}

void download_want(struct fetch *fetch) {
    if (fetch->is_wanted)
        return;
    fetch->is_wanted = true;
    leave_bound(fetch);
    if (fetch->state == FETCH_QUEUED) {
        unlink_queued(fetch);
        link_before(fetch, queue_first);
    }
    downloads_start();
}

void object_abandon(struct object *object) {
    object->cancelled = true;
    array_each (fetch, &object->fetches) {
        leave_bound(*fetch);
        if ((*fetch)->state == FETCH_QUEUED)
            unlink_queued(*fetch);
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
    idle_threads = 0;
    stopping = false;
}
