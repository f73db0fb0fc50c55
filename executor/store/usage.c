#include "executor/store/usage.h"

#include "common/clock.h"

#include <pthread.h>

/* US dollars per million requests: standard or hot tier, one US region. See docs/storage.md. */
static const double prices[SERVICE_COUNT][CLASS_DELETE + 1] = {
    [SERVICE_S3] = {[CLASS_LIST] = 5.0, [CLASS_READ] = 0.4, [CLASS_WRITE] = 5.0},
    [SERVICE_GCS] = {[CLASS_LIST] = 5.0, [CLASS_READ] = 0.4, [CLASS_WRITE] = 5.0},
    [SERVICE_AZURE] = {[CLASS_LIST] = 5.5, [CLASS_READ] = 0.44, [CLASS_WRITE] = 5.5},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct counts {
    json_int_t requests[CLASS_DELETE + 1], all, retries, bytes_read, bytes_written;
    double seconds, cost_usd;
} counts;
static unsigned under_way;
static uint64_t busy_since_ns;

void usage_begin(enum service service, enum request_class class, bool is_retry) {
    if (class == CLASS_CREDENTIALS)
        return;
    pthread_mutex_lock(&lock);
    counts.all++;
    counts.requests[class]++;
    counts.retries += is_retry;
    counts.cost_usd += prices[service][class] / 1e6;
    if (under_way++ == 0)
        busy_since_ns = clock_ns();
    pthread_mutex_unlock(&lock);
}

void usage_end(enum request_class class, uint64_t bytes_read, uint64_t bytes_written) {
    if (class == CLASS_CREDENTIALS)
        return;
    pthread_mutex_lock(&lock);
    counts.bytes_read += class == CLASS_READ ? (json_int_t)bytes_read : 0;
    counts.bytes_written += (json_int_t)bytes_written;
    if (--under_way == 0)
        counts.seconds += (double)(clock_ns() - busy_since_ns) / 1e9;
    pthread_mutex_unlock(&lock);
}

json_t *usage_take(void) {
    pthread_mutex_lock(&lock);
    struct counts taken = counts;
    counts = (struct counts){0};
    pthread_mutex_unlock(&lock);
    if (taken.all == 0)
        return NULL;
    json_t *requests = json_pack("{s:I, s:I, s:I, s:I}", "list", taken.requests[CLASS_LIST], "read",
                                 taken.requests[CLASS_READ], "write", taken.requests[CLASS_WRITE],
                                 "delete", taken.requests[CLASS_DELETE]);
    return json_pack("{s:o, s:I, s:I, s:I, s:f, s:f}", "requests", requests, "retries",
                     taken.retries, "bytes_read", taken.bytes_read, "bytes_written",
                     taken.bytes_written, "seconds", taken.seconds, "cost_usd", taken.cost_usd);
}
