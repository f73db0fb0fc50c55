/* Keeps a model that is being trained within the workers' memory.
 *
 * How large trees become cannot be told beforehand, and the worst case is often a thousand times
 * too much. So the worst case only decides when the new trees are measured, which in most jobs is
 * never. All ranks make the same calls, and come to the same conclusion. */
#pragma once

#include "executor/boost/model_size.h"
#include "executor/boost/xgb.h"
#include "executor/table/dataset.h"

struct rank_memory {
    double budget_bytes;  /* of its worker */
    double planned_bytes; /* of that, for all but the model */
    double worker_ranks;
};

struct model_growth {
    ARRAY(struct rank_memory) ranks;
    /* How many models of one size each rank trains, and has as copies. The first rank also has
     * more copies, and some that a checkpoint carries as text. */
    double boosters, copies, first_copies, carried;
    bool is_json, has_twins;
    struct model_size size; /* of `measured_rounds`, with names and categories */
    int measured_rounds;
    bool has_earlier_rounds; /* that are yet to be measured, and may be of any size */
    struct model_size worst_round, recent_round;
};

struct growth_setting {
    const struct dataset *dataset;
    const json_t *params;
    struct bytes starting_model; /* may be empty */
    uint64_t rows;               /* of all ranks */
    uint64_t planned_bytes;
    bool only_folds;
};

/* Fails if there is no room to load the starting model. Free it also after a failure. */
bool model_growth_start(struct model_growth *growth, const struct growth_setting *setting,
                        struct error *error);
/* After a round. `booster` has `rounds`, and its trees are like those of all the boosters. */
bool model_growth_check(struct model_growth *growth, BoosterHandle booster, int rounds,
                        bool *fits_another_round, struct error *error);
/* Whether the model can be saved as it is. Only a leap in its growth makes that false. */
bool model_growth_can_save(const struct model_growth *growth);
/* Says what `wanted_rounds` would need, if the trees go on as lately. Returns false. */
bool model_growth_refuse(const struct model_growth *growth, int wanted_rounds, struct error *error);
void model_growth_free(struct model_growth *growth);
