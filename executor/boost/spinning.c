/* libgomp reads its settings once, when it is loaded, and an executor starts long before it knows
 * its gang. But libgomp also spins only 100 times whenever the process has more OpenMP threads than
 * CPUs, as its manual says under GOMP_SPINCOUNT. So a team of sleeping threads turns spinning off
 * for as long as it exists. */
#include "executor/boost/spinning.h"

#include "common/alloc.h"
#include "common/machine.h"
#include "executor/boost/collective.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>

/* What a double holds exactly. */
#define ID_BITS 52

struct spin_limit {
    /* What compilers call for `#pragma omp parallel`. */
    void (*run_team)(void (*body)(void *), void *argument, unsigned threads, unsigned flags);
    int (*count_cpus)(void);
    pthread_t leader;
    sem_t has_team, may_end;
};

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) {
    }
}

static void do_nothing(void *unused) {
    (void)unused;
}

/* A team's threads stay until the thread that started it ends. */
static void *lead_idle_team(void *context) {
    struct spin_limit *limit = context;
    limit->run_team(do_nothing, NULL, (unsigned)limit->count_cpus() + 1, 0);
    sem_post(&limit->has_team);
    await(&limit->may_end);
    return NULL;
}

/* NULL if XGBoost has no OpenMP, or no thread can be started. */
static struct spin_limit *spin_limit_new(void) {
    struct spin_limit *limit = NEW(struct spin_limit);
    *(void **)&limit->run_team = dlsym(RTLD_DEFAULT, "GOMP_parallel");
    *(void **)&limit->count_cpus = dlsym(RTLD_DEFAULT, "omp_get_num_procs");
    sem_init(&limit->has_team, 0, 0);
    sem_init(&limit->may_end, 0, 0);
    if (limit->run_team == NULL || limit->count_cpus == NULL ||
        pthread_create(&limit->leader, NULL, lead_idle_team, limit) != 0) {
        free(limit);
        return NULL;
    }
    await(&limit->has_team);
    return limit;
}

/* The threads of all ranks that have the same CPUs as this one. */
static bool count_neighbours(size_t own_threads, double *threads, struct error *error) {
    struct rank_cpus {
        double id, threads;
    };
    size_t ranks = XGCommunicatorGetWorldSize();
    struct rank_cpus *all = xcalloc(ranks, sizeof(*all)), *own = all + XGCommunicatorGetRank();
    *own = (struct rank_cpus){.id = (double)(machine_processors_id() >> (64 - ID_BITS)),
                              .threads = (double)own_threads};
    bool ok = sum_over_ranks((double *)all, 2 * ranks, error);
    *threads = 0;
    for (size_t i = 0; i < ranks; i++)
        *threads += all[i].id == own->id ? all[i].threads : 0;
    free(all);
    return ok;
}

bool spin_limit_agree(size_t threads, struct spin_limit **out, struct error *error) {
    double all_threads;
    *out = NULL;
    if (!count_neighbours(threads, &all_threads, error))
        return false;
    bool is_users_choice = getenv("OMP_WAIT_POLICY") != NULL || getenv("GOMP_SPINCOUNT") != NULL;
    /* A single thread waits for no other. */
    if (threads > 1 && all_threads > (double)machine_threads() && !is_users_choice)
        *out = spin_limit_new();
    return true;
}

void spin_limit_free(struct spin_limit *limit) {
    if (limit == NULL)
        return;
    sem_post(&limit->may_end);
    pthread_join(limit->leader, NULL);
    free(limit);
}
