#include "executor/boost/collective.h"

#include "executor/boost/links.h"
#include "executor/boost/port_choice.h"
#include "proto/address.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define JOIN_TIMEOUT_S 120

/* Takes the reference. The caller frees the buffer. */
static struct buffer config_text(json_t *config) {
    struct buffer text = {0};
    json_object_set_new(config, "dmlc_communicator", json_string("rabit"));
    json_write(&text, config);
    json_decref(config);
    return text;
}

static const char *any_host_like(const char *host) {
    return host != NULL && strchr(host, ':') != NULL ? "::" : "0.0.0.0";
}

static json_t *tracker_address(TrackerHandle tracker, const char *host, struct error *error) {
    /* XGBoost sleeps for 100 ms if the tracker's thread has not run yet. */
    usleep(2000);
    const char *text;
    json_t *address = xgb_ok(XGTrackerWorkerArgs(tracker, &text), error)
                          ? json_from_bytes(bytes_of_text(text), error)
                          : NULL;
    json_object_set_new(address, "dmlc_tracker_uri", json_string(host));
    return address;
}

json_t *tracker_start(const char *host, struct ports ports, uint32_t ranks, TrackerHandle *out,
                      struct error *error) {
    enum { SORT_BY_TASK = 1 };
    struct address advertised = {0};
    snprintf(advertised.host, sizeof(advertised.host), "%s", host);
    bool ok = address_resolve(&advertised, error);
    const char *bound =
        host_is_local(advertised.host) ? advertised.host : any_host_like(advertised.host);
    if (ok && (ok = ports_find_free(ports, bound, 0, &advertised.port, error))) {
        struct buffer config = config_text(
            json_pack("{ss si si si si}", "host", bound, "port", advertised.port, "n_workers",
                      (int)ranks, "sortby", SORT_BY_TASK, "timeout", JOIN_TIMEOUT_S));
        ok = xgb_ok(XGTrackerCreate(buffer_text(&config), out), error) &&
             xgb_ok(XGTrackerRun(*out, "{}"), error);
        buffer_free(&config);
    }
    if (!ok)
        error_prefix(error, "start the tracker on %s, advertised as %s", bound, host);
    return ok ? tracker_address(*out, advertised.host, error) : NULL;
}

void tracker_finish(TrackerHandle tracker) {
    if (tracker == NULL)
        return;
    XGTrackerWaitFor(tracker, "{\"timeout\":10}");
    XGTrackerFree(tracker);
}

bool collective_join(const json_t *address, struct ports ports, uint32_t rank, uint32_t ranks,
                     int timeout_s, struct error *error) {
    char id[16]; /* Ranks follow the order of these as text. */
    snprintf(id, sizeof(id), "%010u", rank);
    const char *host = json_get_text(address, "dmlc_tracker_uri");
    int port = (int)json_get_int(address, "dmlc_tracker_port", 0);
    /* Ranks on one machine look for a port at the same moment, so each starts elsewhere. */
    uint16_t first_tried;
    if (!ports_find_free(ports, any_host_like(host), (rank + 0.5) / ranks, &first_tried, error))
        return false;
    struct buffer config = config_text(json_pack("{ss? si ss si si}", "dmlc_tracker_uri", host,
                                                 "dmlc_tracker_port", port, "dmlc_task_id", id,
                                                 "dmlc_timeout", timeout_s, "dmlc_retry", 2));
    links_expect();
    port_choice_begin(ports, first_tried);
    bool ok = xgb_ok(XGCommunicatorInit(buffer_text(&config)), error);
    port_choice_end();
    links_note(rank == 0 ? (uint16_t)port : 0);
    xgb_set_lost_a_peer(!ok);
    buffer_free(&config);
    return ok || fail_in(error, "reach the other workers through the tracker at %s:%d",
                         host ? host : "?", port);
}

void collective_leave(void) {
    links_forget();
    if (XGCommunicatorIsDistributed())
        XGCommunicatorFinalize();
}

bool sum_over_ranks(double *values, size_t count, struct error *error) {
    enum { TYPE_F64 = 2, OPERATION_SUM = 2 };
    return count == 0 || !XGCommunicatorIsDistributed() ||
           xgb_ok(XGCommunicatorAllreduce(values, count, TYPE_F64, OPERATION_SUM), error);
}

bool send_from_rank(size_t rank, void *bytes, size_t size, struct error *error) {
    return !XGCommunicatorIsDistributed() ||
           xgb_ok(XGCommunicatorBroadcast(bytes, size, (int)rank), error);
}
