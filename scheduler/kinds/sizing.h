/* How many workers a run takes, and when it takes in more. docs/sharing.md has the rules. */
#pragma once

#include "scheduler/data/cost_model.h"
#include "scheduler/kinds/training.h"

/* A change of workers has to save this many times what it costs. */
#define SAVING_PER_COST_MIN 2

/* The `placement` of the kinds that train. */
enum placement sizing_placement(struct job *job);
/* Whether the number of workers is Copse's to choose. */
bool sizing_is_free(struct job *job);
/* How many of `rounds` a run is counted on to train, as early stopping may end it sooner. */
double sizing_expect_rounds(const struct training *run, int64_t rounds);

/* For a run that has its schema and has built nothing. Sets the job's wish, and returns whether
 * that has changed its workers. */
bool sizing_choose(struct job *job, double rounds_left);

/* Whether it is time for a look at growing: the ranks are boosting, and the last look is a while
 * ago. The calls below need that. */
bool sizing_may_grow(struct job *job);
struct crew sizing_present_crew(const struct job *job, const struct workload *workload);
/* A round's time as measured, over the model's. */
double sizing_pace(struct job *job, const struct workload *workload);
/* What it costs to get a crew going that has none of the rows. */
double sizing_change_seconds(const struct crew *crew, const struct workload *workload);
/* Takes in more workers at the end of the round, if that is worth it. */
void sizing_grow(struct job *job, double rounds_left);
