/* libgomp reads its settings once, when it is loaded, and an executor starts long before it knows
 * its gang. But libgomp also spins only 100 times whenever the process has more OpenMP threads than
 * CPUs, as its manual says under GOMP_SPINCOUNT. So a team of sleeping threads turns spinning off
 * for as long as it exists. */
#include "executor/boost/spinning.h"

#include "common/alloc.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>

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

struct spin_limit *spin_limit_new(void) {
    if (getenv("OMP_WAIT_POLICY") != NULL || getenv("GOMP_SPINCOUNT") != NULL)
        return NULL;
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

void spin_limit_free(struct spin_limit *limit) {
    if (limit == NULL)
        return;
    sem_post(&limit->may_end);
    pthread_join(limit->leader, NULL);
    free(limit);
}
