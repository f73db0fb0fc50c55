/* A job's own metric. It gets the rows of all ranks at once, on the first: a mean of the ranks' own
 * scores would be another number. */
#pragma once

#include "executor/boost/xgb.h"
#include "executor/function/process.h"

struct own_metric {
    struct user_function *function; /* NULL but on the first rank */
    bool takes_margins, is_maximised;
    uint64_t room_bytes;      /* of the first rank's memory */
    json_t *higher_is_better; /* an object, for metric_is_maximised, which gets each score's key */
};

/* As metrics_evaluate. Unless `has_rows`, this rank's matrix holds only a stand-in. */
bool own_metric_evaluate(const struct own_metric *metric, BoosterHandle booster,
                         DMatrixHandle matrix, bool has_rows, const char *set, json_t *out,
                         struct error *error);
