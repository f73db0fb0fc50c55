#include "worker/boost/collective.h"

#include <stdio.h>
#include <unistd.h>

#define JOIN_TIMEOUT_S 120
/* The longest that a rank waits for the others. Dead workers are noticed by the scheduler, much
 * sooner; this only has to outlast the slowest rank's matrix. */
#define PEER_TIMEOUT_S 1800

/* Takes the reference. The caller frees the buffer. */
static struct buffer config_text(json_t *config) {
    struct buffer text = {0};
    json_object_set_new(config, "dmlc_communicator", json_string("rabit"));
    json_write(&text, config);
    json_decref(config);
    return text;
}

bool tracker_start(const char *host, uint32_t ranks, TrackerHandle *out, struct error *error) {
    enum { SORT_BY_TASK = 1 };
    struct buffer config =
        config_text(json_pack("{ss si si si si}", "host", host, "port", 0, "n_workers", (int)ranks,
                              "sortby", SORT_BY_TASK, "timeout", JOIN_TIMEOUT_S));
    bool ok = xgb_ok(XGTrackerCreate(buffer_text(&config), out), error) &&
              xgb_ok(XGTrackerRun(*out, "{}"), error);
    buffer_free(&config);
    return ok || fail_in(error, "start the tracker on %s", host);
}

json_t *tracker_address(TrackerHandle tracker, struct error *error) {
    /* XGBoost sleeps for 100 ms if the tracker's thread has not run yet. */
    usleep(2000);
    const char *text;
    return xgb_ok(XGTrackerWorkerArgs(tracker, &text), error)
               ? json_from_bytes(bytes_of_text(text), error)
               : NULL;
}

void tracker_finish(TrackerHandle tracker) {
    if (tracker == NULL)
        return;
    XGTrackerWaitFor(tracker, "{\"timeout\":10}");
    XGTrackerFree(tracker);
}

bool collective_join(const json_t *address, uint32_t rank, struct error *error) {
    char id[16]; /* Ranks follow the order of these as text. */
    snprintf(id, sizeof(id), "%010u", rank);
    const char *host = json_get_text(address, "dmlc_tracker_uri");
    int port = (int)json_get_int(address, "dmlc_tracker_port", 0);
    struct buffer config = config_text(json_pack("{ss? si ss si si}", "dmlc_tracker_uri", host,
                                                 "dmlc_tracker_port", port, "dmlc_task_id", id,
                                                 "dmlc_timeout", PEER_TIMEOUT_S, "dmlc_retry", 2));
    bool ok = xgb_ok(XGCommunicatorInit(buffer_text(&config)), error);
    buffer_free(&config);
    return ok || fail_in(error, "reach the other workers through the tracker at %s:%d",
                         host ? host : "?", port);
}

void collective_leave(void) {
    if (XGCommunicatorIsDistributed())
        XGCommunicatorFinalize();
}

bool sum_over_ranks(double *values, size_t count, struct error *error) {
    enum { TYPE_F64 = 2, OPERATION_SUM = 2 };
    return count == 0 || !XGCommunicatorIsDistributed() ||
           xgb_ok(XGCommunicatorAllreduce(values, count, TYPE_F64, OPERATION_SUM), error);
}
