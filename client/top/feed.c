#include "client/top/feed.h"

#include "common/alloc.h"
#include "common/clock.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { ANSWER_MS_MAX = 10000, CONNECT_MS_MAX = 3000, STOP_MS_MAX = 500 };

struct wishes {
    copse_job job;
    struct order order;
    bool stop;
};

struct feed {
    pthread_t thread;
    int doorbell, alarm;  /* for the screen, and for the thread */
    pthread_mutex_t lock; /* over these two: */
    struct wishes wishes;
    struct news news;

    /* The thread's own. */
    copse_client *client;
    char *address, *key_file;
    uint64_t interval_ms;
    int64_t started_ms;
    copse_job job;
    bool has_whole_course; /* of that job, which has ended */
    copse_error error;
};

static json_t *ask(struct feed *feed, const char *path) {
    const char *text;
    return copse_cluster_view(feed->client, path, ANSWER_MS_MAX, &text, &feed->error) == COPSE_OK
               ? json_loads(text, 0, NULL)
               : NULL;
}

static json_t *ask_status(struct feed *feed) {
    if (feed->client == NULL && copse_connect(feed->address, feed->key_file, CONNECT_MS_MAX,
                                              &feed->client, &feed->error) != COPSE_OK)
        return NULL;
    json_t *status = ask(feed, "status");
    if (status == NULL) {
        copse_close(feed->client);
        feed->client = NULL;
    } else if (feed->started_ms != json_get_int(status, "started_ms", 0)) {
        feed->started_ms = json_get_int(status, "started_ms", 0);
        feed->job = 0;
    }
    return status;
}

static void ask_course(struct feed *feed, copse_job job, struct news *news) {
    char path[48];
    bool is_known = job == feed->job && feed->has_whole_course;
    news->job = feed->job = job;
    if (job == 0 || is_known)
        return;
    snprintf(path, sizeof(path), "jobs/%" PRIu64 "/course", job);
    news->course = ask(feed, path);
    feed->has_whole_course = json_object_get(news->course, "end") != NULL;
}

static copse_status give(struct feed *feed, const struct order *order) {
    switch (order->kind) {
    case ORDER_CANCEL: return copse_job_cancel(feed->client, order->job, &feed->error);
    case ORDER_PAUSE: return copse_job_pause(feed->client, order->job, &feed->error);
    case ORDER_RESUME: return copse_job_resume(feed->client, order->job, &feed->error);
    default: return copse_worker_drain(feed->client, order->worker, &feed->error);
    }
}

static void carry_out(struct feed *feed, const struct order *order, struct news *news) {
    static const char *const effects[] = {[ORDER_CANCEL] = "was told to stop",
                                          [ORDER_PAUSE] = "pauses at the end of its round",
                                          [ORDER_RESUME] = "goes on"};
    char *out = news->outcome;
    if (news->status == NULL || order->started_ms != feed->started_ms)
        snprintf(out, sizeof(news->outcome), "Nothing was done: the scheduler was lost meanwhile");
    else if (give(feed, order) != COPSE_OK)
        snprintf(out, sizeof(news->outcome), "That failed: %.200s", feed->error.message);
    else if (order->kind != ORDER_DRAIN)
        snprintf(out, sizeof(news->outcome), "Job %" PRIu64 " %s", order->job,
                 effects[order->kind]);
    else
        snprintf(out, sizeof(news->outcome), "Worker %.200s is handing over, and will leave",
                 order->worker);
}

static void news_free(struct news *news) {
    json_decref(news->status);
    json_decref(news->course);
}

/* Asks nothing more until the last news has been taken, so none piles up. Returns false to end. */
static bool take_round(struct feed *feed) {
    pthread_mutex_lock(&feed->lock);
    struct wishes wishes = feed->wishes;
    bool is_unread = feed->news.is_new;
    if (!is_unread)
        feed->wishes.order = (struct order){0};
    pthread_mutex_unlock(&feed->lock);
    if (wishes.stop || is_unread)
        return !wishes.stop;
    struct news news = {ask_status(feed), true};
    if (wishes.order.started_ms != 0) {
        carry_out(feed, &wishes.order, &news);
        json_decref(news.status);
        news.status = ask_status(feed);
    }
    if (news.status != NULL)
        ask_course(feed, wishes.job, &news);
    else
        snprintf(news.trouble, sizeof(news.trouble), "%.250s", feed->error.message);
    pthread_mutex_lock(&feed->lock);
    feed->news = news;
    pthread_mutex_unlock(&feed->lock);
    eventfd_write(feed->doorbell, 1);
    return true;
}

static void *run(void *context) {
    struct feed *feed = context;
    for (uint64_t began_ms = clock_ms(); take_round(feed); began_ms = clock_ms()) {
        uint64_t spent_ms = clock_ms() - began_ms;
        poll(&(struct pollfd){feed->alarm, POLLIN}, 1,
             spent_ms < feed->interval_ms ? (int)(feed->interval_ms - spent_ms) : 0);
        eventfd_read(feed->alarm, &(eventfd_t){0});
    }
    copse_close(feed->client);
    return NULL;
}

struct feed *feed_start(copse_client *client, const char *address, const char *key_file,
                        uint64_t interval_ms) {
    struct feed *feed = NEW(struct feed);
    *feed = (struct feed){.doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
                          .alarm = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .client = client,
                          .address = address ? xstrdup(address) : NULL,
                          .key_file = key_file ? xstrdup(key_file) : NULL,
                          .interval_ms = interval_ms};
    /* Signals are for the thread that has the terminal. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (pthread_create(&feed->thread, NULL, run, feed) != 0)
        abort();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return feed;
}

int feed_doorbell(const struct feed *feed) {
    return feed->doorbell;
}

struct news feed_take(struct feed *feed) {
    eventfd_read(feed->doorbell, &(eventfd_t){0});
    pthread_mutex_lock(&feed->lock);
    struct news news = feed->news;
    feed->news = (struct news){0};
    pthread_mutex_unlock(&feed->lock);
    return news;
}

void feed_follow(struct feed *feed, copse_job job) {
    pthread_mutex_lock(&feed->lock);
    bool is_other = feed->wishes.job != job;
    feed->wishes.job = job;
    pthread_mutex_unlock(&feed->lock);
    if (is_other)
        eventfd_write(feed->alarm, 1);
}

void feed_order(struct feed *feed, const struct order *order) {
    pthread_mutex_lock(&feed->lock);
    feed->wishes.order = *order;
    pthread_mutex_unlock(&feed->lock);
    eventfd_write(feed->alarm, 1);
}

void feed_stop(struct feed *feed) {
    pthread_mutex_lock(&feed->lock);
    feed->wishes.stop = true;
    pthread_mutex_unlock(&feed->lock);
    eventfd_write(feed->alarm, 1);
    for (uint64_t deadline_ms = clock_ms() + STOP_MS_MAX;
         pthread_tryjoin_np(feed->thread, NULL) != 0; usleep(1000)) {
        if (clock_ms() >= deadline_ms) {
            pthread_detach(feed->thread);
            return;
        }
    }
    news_free(&feed->news);
    close(feed->doorbell);
    close(feed->alarm);
    free(feed->address);
    free(feed->key_file);
    free(feed);
}
