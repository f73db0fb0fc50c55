#pragma once

#include "scheduler/daemon/scheduler.h"

#define TYPE_METRICS "text/plain; version=0.0.4; charset=utf-8"

/* Appends the cluster's figures in Prometheus's text format. */
void metrics_write(struct scheduler *scheduler, struct buffer *out);
