/* What clients ask of the scheduler besides running tasks. */
#pragma once

#include "scheduler/daemon/scheduler.h"

void request_answer(struct scheduler *scheduler, struct client *client,
                    const struct msg_request *request);
/* Sends the answers that had to wait: for events, or for the journal. */
void requests_catch_up(struct scheduler *scheduler);
