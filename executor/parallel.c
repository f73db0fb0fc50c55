#include "executor/parallel.h"

#include "common/alloc.h"
#include "executor/store/store.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

struct loop {
    size_t count;
    parallel_function *function;
    void *context;
    atomic_size_t next;
    atomic_bool has_failed;
    struct error *error;
};

static _Thread_local struct loop *own_loop;

static void work(struct loop *loop) {
    struct error error;
    own_loop = loop;
    for (size_t index; !loop->has_failed && (index = loop->next++) < loop->count;)
        if (!loop->function(loop->context, index, &error) &&
            !atomic_exchange(&loop->has_failed, true))
            *loop->error = error;
    own_loop = NULL;
}

static void *run_thread(void *loop) {
    work(loop);
    store_finish_thread();
    return NULL;
}

bool parallel_for(size_t count, size_t threads, parallel_function *function, void *context,
                  struct error *error) {
    struct loop loop = {count, function, context, .error = error};
    threads = MAX(MIN(threads, count), 1);
    pthread_t *others = xcalloc(threads, sizeof(*others));
    size_t started = 0;
    /* If the system refuses a thread, those that there are do its part. */
    while (started + 1 < threads && pthread_create(&others[started], NULL, run_thread, &loop) == 0)
        started++;
    work(&loop);
    for (size_t i = 0; i < started; i++)
        pthread_join(others[i], NULL);
    free(others);
    return !loop.has_failed;
}

bool parallel_may_go_on(struct error *error) {
    return own_loop == NULL || !own_loop->has_failed ||
           fail_as(error, ERROR_CANCELLED, "another thread has failed");
}
