#include "executor/steps/round_orders.h"

#include "executor/boost/collective.h"

#include <math.h>
#include <string.h>

/* The other ranks wait in the collective, which would give up if a callback took very long. */
enum { LISTENING_MS = 5000 };

/* Returns whether a verdict has come. */
static bool hear_order(struct task *task, uint32_t timeout_ms, struct round_orders *orders) {
    struct decoded heard = task_hear(task, timeout_ms);
    const struct rank_order *order = heard.record;
    bool has_verdict = order != NULL && order->has_verdict;
    orders->must_stop |= order != NULL && order->stop;
    if (has_verdict)
        orders->verdict = order->verdict;
    decoded_free(&heard);
    return has_verdict;
}

bool round_orders_agree(struct task *task, int rounds_done, bool has_boosted,
                        struct round_orders *orders, struct error *error) {
    bool is_steered = json_get_bool(task_spec(task), "steered"), is_first = task_rank(task) == 0;
    struct {
        double is_settled, must_stop, finishes, learning_rate;
    } said = {0};
    orders->verdict = (struct round_verdict){.learning_rate = NAN};
    if (!is_steered && !has_boosted)
        return true;
    if (is_steered && is_first)
        task_note(task, &(struct note){NOTE_WAITING, .waiting = {rounds_done}});
    while (said.is_settled == 0) {
        memset(&said, 0, sizeof(said));
        if (is_first) {
            bool has_verdict = hear_order(task, is_steered ? LISTENING_MS : 0, orders);
            said.is_settled = !is_steered || has_verdict || (orders->must_stop && rounds_done > 0);
            said.must_stop = orders->must_stop;
            said.finishes = orders->verdict.finishes;
            said.learning_rate = orders->verdict.learning_rate;
        }
        if (!sum_over_ranks(&said.is_settled, sizeof(said) / sizeof(double), error))
            return false;
    }
    *orders = (struct round_orders){said.must_stop > 0, {said.finishes > 0, said.learning_rate}};
    return true;
}
