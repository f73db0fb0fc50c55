#include "executor/steps/ranks.h"

#include "executor/boost/collective.h"

#include <signal.h>

#define TRACKER_WAIT_MS 120000
/* How long a rank that lost a peer keeps quiet, so that the job hears of the cause first. */
#define CAUSE_WAIT_MS 3000

static json_t *await_tracker(struct task *task) {
    struct decoded heard = task_hear(task, TRACKER_WAIT_MS);
    const struct rank_order *order = heard.record;
    json_t *address = order ? json_incref(order->tracker) : NULL;
    decoded_free(&heard);
    return address;
}

bool ranks_join(struct task *task, int timeout_s, TrackerHandle *tracker, struct error *error) {
    if (task_gang_size(task) == 1)
        return true;
    signal(SIGPIPE, SIG_IGN);
    /* Otherwise NCCL keeps the cause of a fault out of the worker's log. */
    setenv("NCCL_DEBUG", "WARN", false);
    json_t *address;
    if (task_rank(task) == 0) {
        if ((address = tracker_start(task_host(task), task_ports(task), task_gang_size(task),
                                     tracker, error)) == NULL)
            return false;
        task_note(task, &(struct note){NOTE_TRACKER, .tracker = {address}});
    } else if ((address = await_tracker(task)) == NULL) {
        return fail_as(error, ERROR_TIMEOUT, "the first rank did not start its tracker");
    }
    bool ok = collective_join(address, task_ports(task), task_rank(task), task_gang_size(task),
                              timeout_s, error);
    json_decref(address);
    return ok;
}

void ranks_leave(TrackerHandle tracker) {
    collective_leave();
    tracker_finish(tracker);
}

void ranks_abandon(struct task *task, struct error *error) {
    if (!xgb_lost_a_peer())
        return;
    struct decoded heard = task_hear(task, CAUSE_WAIT_MS);
    decoded_free(&heard);
    error_prefix(error, "worker %s lost touch with the others", task_worker_name(task));
    error->code = ERROR_WORKER_LOST;
}
