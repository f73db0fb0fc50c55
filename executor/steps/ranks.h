/* How the steps of a gang meet in XGBoost's collective, and part. */
#pragma once

#include "executor/boost/xgb.h"
#include "executor/task.h"

/* The first rank starts a tracker, and the job tells the others where it is. */
bool ranks_join(struct task *task, int timeout_s, TrackerHandle *tracker, struct error *error);
void ranks_leave(TrackerHandle tracker);
/* After a failure the links stay open: the others are about to be killed, and their errors would
 * only hide this one. If a link was broken, the error becomes ERROR_WORKER_LOST. */
void ranks_abandon(struct task *task, struct error *error);
