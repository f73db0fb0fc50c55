/* What the job wants of the ranks between two rounds. Only the first rank hears of it, and all
 * agree.
 */
#pragma once

#include "executor/task.h"

struct round_orders {
    bool must_stop; /* to hand over or give way */
    struct round_verdict verdict;
};

/* `orders` starts zeroed, and is the same one before each round. A steered job waits here for its
 * client. With no round done there is nothing to hand over, so it waits even if it must stop. */
bool round_orders_agree(struct task *task, int rounds_done, bool has_boosted,
                        struct round_orders *orders, struct error *error);
