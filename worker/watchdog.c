/* Two faults would stall a gang for as long as XGBoost waits, with all workers alive and heard by
 * the scheduler: a rank that is stopped, and a network cut between two workers. A slow round is
 * neither. */
#include "worker/worker.h"

#include <sys/wait.h>

enum { PATIENCE_SECONDS = 10, PATIENCE_TICKS = PATIENCE_SECONDS * 1000 / TICK_MS };

static bool is_stopped(const struct executor *executor) {
    siginfo_t news = {0};
    return waitid(P_PID, (id_t)executor->process.pid, &news, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           news.si_pid != 0;
}

static void watch_neighbour(struct worker *worker, struct run *run) {
    struct bytes address = run->terms.hosts;
    run->cut_off_ticks =
        address.size == 0 || holdings_hear_from(worker, address) ? 0 : run->cut_off_ticks + 1;
    if (run->cut_off_ticks <= PATIENCE_TICKS)
        return;
    struct error verdict;
    error_set(&verdict, ERROR_WORKER_LOST,
              "worker %s has heard nothing from the next rank's worker, at %.*s, for %d s",
              worker->settings.name, BYTES_ARG(address), PATIENCE_SECONDS);
    dispatch_interrupt(worker, run->terms.run, &verdict);
}

void watchdog_tick(struct worker *worker) {
    list_each (executor, &worker->executors, struct executor, link) {
        /* A client's task may be in a debugger, and can have a time limit. */
        if (executor->dying || executor->tenant->id >= OWNER_FIRST_CLIENT)
            continue;
        executor->frozen_ticks = is_stopped(executor) ? executor->frozen_ticks + 1 : 0;
        if (executor->frozen_ticks > PATIENCE_TICKS) {
            struct error verdict;
            error_set(&verdict, ERROR_CRASHED, "its process was stopped for %d s",
                      PATIENCE_SECONDS);
            executor_kill(executor, &verdict);
        } else if (executor->run_count > 0) {
            watch_neighbour(worker, LIST_ITEM(executor->runs.first, struct run, link));
        }
    }
}
