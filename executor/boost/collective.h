/* XGBoost's tracker and communicator. Without a communicator, a process is a group of one. */
#pragma once

#include "executor/boost/xgb.h"
#include "proto/ports.h"

/* `host` is where the other ranks will dial. Returns what collective_join needs, or NULL. */
json_t *tracker_start(const char *host, struct ports ports, uint32_t ranks, TrackerHandle *out,
                      struct error *error);
/* Waits for all ranks to leave. Accepts NULL. */
void tracker_finish(TrackerHandle tracker);

/* Returns when all ranks have joined. From then on, making any matrix involves them all, and a rank
 * waits `timeout_s` at most for the others. */
bool collective_join(const json_t *address, struct ports ports, uint32_t rank, uint32_t ranks,
                     int timeout_s, struct error *error);
void collective_leave(void);

bool sum_over_ranks(double *values, size_t count, struct error *error);
/* All other ranks get the bytes that this one has. */
bool send_from_rank(size_t rank, void *bytes, size_t size, struct error *error);
