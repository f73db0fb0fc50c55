/* Brings one range of an object into its scratch file, resuming when a reply breaks off. */
#include "executor/store/download.h"

#include "common/url.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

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
    pthread_cond_broadcast(&progress->fetch->object->queue->advanced);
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
        pthread_cond_broadcast(&fetch->object->queue->advanced);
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

bool fetch_perform(struct fetch *fetch, struct error *error) {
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
