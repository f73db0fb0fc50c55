#include "executor/parallel.h"

#include "common/alloc.h"
#include "executor/store/store.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

struct team {
    size_t count, threads;
    parallel_function *function;
    void *context;
    atomic_size_t next;
    atomic_bool has_failed;
    struct error *error;
};

static _Thread_local struct team *own_team;

static void work(struct team *team) {
    struct error error;
    own_team = team;
    for (size_t index; !team->has_failed && (index = team->next++) < team->count;)
        if (!team->function(team->context, index, &error) &&
            !atomic_exchange(&team->has_failed, true))
            *team->error = error;
    own_team = NULL;
}

static void *run_thread(void *team) {
    work(team);
    store_finish_thread();
    return NULL;
}

bool parallel_for(size_t count, size_t threads, parallel_function *function, void *context,
                  struct error *error) {
    struct team team = {count, MAX(MIN(threads, count), 1), function, context, .error = error};
    pthread_t *others = xcalloc(team.threads, sizeof(*others));
    size_t started = 0;
    /* If the system refuses a thread, those that there are do its part. */
    while (started + 1 < team.threads &&
           pthread_create(&others[started], NULL, run_thread, &team) == 0)
        started++;
    work(&team);
    for (size_t i = 0; i < started; i++)
        pthread_join(others[i], NULL);
    free(others);
    return !team.has_failed;
}

bool parallel_may_go_on(struct error *error) {
    return own_team == NULL || !own_team->has_failed ||
           fail_as(error, ERROR_CANCELLED, "another thread has failed");
}
