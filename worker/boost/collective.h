/* XGBoost's tracker and communicator. Without a communicator, a process is a group of one. */
#pragma once

#include "worker/boost/xgb.h"

bool tracker_start(const char *host, uint32_t ranks, TrackerHandle *out, struct error *error);
/* What collective_join needs. NULL on failure. */
json_t *tracker_address(TrackerHandle tracker, struct error *error);
/* Waits for all ranks to leave. Accepts NULL. */
void tracker_finish(TrackerHandle tracker);

/* Returns when all ranks have joined. From then on, making any matrix involves them all. */
bool collective_join(const json_t *address, uint32_t rank, struct error *error);
void collective_leave(void);

bool sum_over_ranks(double *values, size_t count, struct error *error);
